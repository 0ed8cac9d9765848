"""Where a command may write: never inside a run, over a study's files, or over its own input."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import IO

from jaxmt.errors import JaxmtError
from jaxmt.system import storage
from jaxmt.system.paths import FilePath, local_path

CONFIG = "config.yaml"
MANIFEST = "manifest.json"
RESULTS = "results.json"
MARK = b'"jaxmt_format"'
"""This key tells a run's manifest from another program's."""
RESOLVED_STUDY = ".jaxmt-study.yaml"
"""This file holds a study with nothing left to look up. It marks the folder as a study's."""
EARLIER = "earlier"
"""This folder of a run or a study keeps the results that later ones have replaced."""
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
_STUDY_ENTRIES = (
    *REPORT_FILES,
    RESOLVED_STUDY,
    EARLIER,
    "runs",
    "translations",
    "parents",
    "jobs.json",
)


def is_run(folder: Path) -> bool:
    """Return whether `folder` holds a manifest that jaxmt wrote."""
    return _file_contains(folder / MANIFEST, MARK)


def is_study(folder: Path) -> bool:
    """Return whether `folder` holds a study that has been started, or a study's results."""
    # Unlike `Path.exists`, this does not raise for a folder that may not be read.
    if os.path.exists(folder / RESOLVED_STUDY):  # noqa: PTH110
        return True
    return _file_contains(folder / RESULTS, b'"jaxmt_results"')


def _file_contains(path: Path, mark: bytes) -> bool:
    """Look for `mark` in a file, because other programs write files of the same names."""
    with suppress(OSError):
        if path.is_file():
            return mark in path.read_bytes()
    return False


def outside_runs(path: FilePath) -> Path:
    """Return the absolute path for a run's folder, which may be in a study but not in a run."""
    absolute = local_path(path)
    # The path is also checked as typed, since a run's checkpoints may be a link to another disk.
    as_typed = Path(os.path.normpath(absolute))
    for parent in [*absolute.resolve().parents, *as_typed.parents]:
        if is_run(parent):
            raise JaxmtError(
                f"{path} is inside the run {parent}, which only training writes to. "
                "Choose a place outside it."
            )
    return absolute


def output_path(path: FilePath) -> Path:
    """Return the absolute path for any other output, which must harm no run and no study."""
    absolute = local_path(path)
    if storage.is_stream(absolute) and not absolute.is_dir():
        return absolute
    resolved = outside_runs(path).resolve()
    for parent in resolved.parents:
        if is_study(parent) and resolved.relative_to(parent).parts[0] in _STUDY_ENTRIES:
            raise JaxmtError(f"{path} belongs to the study in {parent}. Choose another place.")
    storage.require_unprotected(resolved)
    return absolute


def output_file(path: FilePath) -> Path:
    """Check a path as `output_path` does, and also refuse a folder."""
    absolute = output_path(path)
    if absolute.is_dir():
        raise JaxmtError(f"{path} is a folder. Name a file.")
    return absolute


def new_folder(path: FilePath) -> Path:
    """Check a path as `output_path` does, and require it to be absent or an empty folder."""
    folder = output_path(path).resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise JaxmtError(f"{folder} is not empty. Give `out` (--out) a new folder.")
    return folder


def require_apart(output: FilePath | IO, *inputs: FilePath | IO | None) -> None:
    """Refuse an output that is the same file as an input.

    Each may be a path or an open stream, so that the shell's `<` and `>>` are seen too.
    """
    output_id = _file_id(output)
    input_ids = [_file_id(file) for file in inputs if file is not None]
    if output_id is not None and output_id in input_ids:
        raise JaxmtError(
            "The output is also an input, so writing it would change what is being read. "
            "Choose another file."
        )


def _file_id(file: FilePath | IO) -> tuple[int, int] | None:
    """Return the device and inode of a regular file, or None for anything else."""
    try:
        if isinstance(file, str | os.PathLike):
            status = Path(file).stat()
        else:
            status = os.fstat(file.fileno())
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def next_earlier(folder: Path) -> Path:
    """Return the next free name for a run's or study's replaced results, such as `earlier/2`."""
    numbers = [int(path.name) for path in (folder / EARLIER).glob("*") if path.name.isdecimal()]
    return folder / EARLIER / str(max(numbers, default=0) + 1)
