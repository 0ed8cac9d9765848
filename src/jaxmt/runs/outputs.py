"""Where a command may write: never inside a run, over a study's files, or over its own input."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import IO

from jaxmt.errors import JaxmtError
from jaxmt.system import storage
from jaxmt.system.storage import FilePath

CONFIG, MANIFEST, RESULTS = "config.yaml", "manifest.json", "results.json"
MARK = b'"jaxmt_format"'
"""What tells a run's manifest from another program's."""
RESOLVED_STUDY = ".jaxmt-study.yaml"
"""The study with nothing left to look up. It marks the folder as a study's."""
EARLIER = "earlier"
"""In a run or a study: the results that later ones took the place of."""
REPORT_FILES = (
    RESULTS,
    "examples.json",
    "report.html",
    "table.csv",
    "table.md",
    "table.tex",
    "figures",
    "tests",
)


def _is_marked(path: Path, mark: bytes) -> bool:
    """Other programs write files of these names too."""
    with suppress(OSError):
        if path.is_file():
            return mark in path.read_bytes()
    return False


def is_run(folder: Path) -> bool:
    return _is_marked(folder / MANIFEST, MARK)


def is_study(folder: Path) -> bool:
    return os.path.exists(folder / RESOLVED_STUDY) or _is_marked(  # noqa: PTH110
        folder / RESULTS, b'"jaxmt_results"'
    )


def outside_runs(path: FilePath) -> Path:
    """A place for a run's own folder, which may be one of a study's."""
    located = storage.local_path(path)
    # As typed too, since a run's checkpoints may be a link to another disk.
    if run := next(
        filter(is_run, (*located.resolve().parents, *Path(os.path.normpath(located)).parents)), None
    ):
        raise JaxmtError(
            f"{path} is inside the run {run}, which only training writes to. Choose a place outside it."
        )
    return located


def output_path(path: FilePath) -> Path:
    """A place for any other file or folder that a user asks for."""
    located = storage.local_path(path)
    if storage.is_stream(located) and not located.is_dir():
        return located
    real = outside_runs(path).resolve()
    for study in filter(is_study, real.parents):
        if real.relative_to(study).parts[0] in (*REPORT_FILES, RESOLVED_STUDY, EARLIER, "runs"):
            raise JaxmtError(f"{path} belongs to the study in {study}. Choose another place.")
    storage.require_unprotected(real)
    return located


def output_file(path: FilePath) -> Path:
    if (located := output_path(path)).is_dir():
        raise JaxmtError(f"{path} is a folder. Name a file.")
    return located


def new_folder(path: FilePath) -> Path:
    if (folder := output_path(path).resolve()).exists() and (
        folder.is_file() or any(folder.iterdir())
    ):
        raise JaxmtError(f"{folder} is not empty. Give `out` (--out) a new folder.")
    return folder


def require_apart(output: FilePath | IO, *inputs: FilePath | IO | None) -> None:
    """Each is a path or an open stream, so that the shell's `<` and `>>` are seen too."""

    def identity(file: FilePath | IO | None) -> tuple[int, int] | None:
        with suppress(OSError, ValueError):
            if file is not None:
                found = os.stat(file if isinstance(file, str | os.PathLike) else file.fileno())  # noqa: PTH116
                return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None
        return None

    if identity(output) is not None and identity(output) in map(identity, inputs):
        raise JaxmtError(
            "The output is also an input, so it would replace the input or feed it. Choose another file."
        )


def next_earlier(folder: Path) -> Path:
    """The next free name among a run's or study's earlier results: `earlier/1`, `earlier/2`, and so on."""
    numbers = [int(path.name) for path in (folder / EARLIER).glob("*") if path.name.isdecimal()]
    return folder / EARLIER / str(max(numbers, default=0) + 1)
