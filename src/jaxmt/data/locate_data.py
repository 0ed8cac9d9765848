"""Finds a run's data files in another folder, by their content."""

import hashlib
from collections.abc import Mapping
from functools import partial
from itertools import islice
from pathlib import Path

from jaxmt import limits
from jaxmt.config.data import FILE_KINDS, SPLITS, DataConfig, Source
from jaxmt.config.teachers import TranslatedBy
from jaxmt.data.files import open_bytes
from jaxmt.data.text import BOM
from jaxmt.errors import JaxmtError
from jaxmt.system.storage import COMPRESSIONS

BLOCK_BYTES = 2**20


def files_sha256(config: DataConfig) -> dict[str, str]:
    """Return the hash of each data file's content, by the file's name in the config."""
    return {name: _content_sha256(Path(name)) for name in _file_names(config)}


def found_in(folder: Path, config: DataConfig, recorded: Mapping[str, str]) -> DataConfig:
    """Return the config with each data file replaced by its copy in `folder`.

    `recorded` is what `files_sha256` returned when the run began.
    """
    finder = _FileFinder(folder)
    new_names = {name: str(finder.find(name, recorded.get(name))) for name in _file_names(config)}

    def relocated(split: str) -> tuple[Source, ...]:
        return tuple(_with_new_names(source, new_names) for source in config.splits[split])

    main_splits = {split: relocated(split) for split in SPLITS}
    tests = {name: relocated(name) for name in config.tests}
    return config.model_copy(update={**main_splits, "tests": tests})


def shared_ending(first: Path, second: Path) -> int:
    """Count the parts that two paths have in common at their ends."""
    shared = 0
    for first_part, second_part in zip(first.parts[::-1], second.parts[::-1], strict=False):
        if first_part != second_part:
            break
        shared += 1
    return shared


class _FileFinder:
    """Searches the files under a folder, and hashes each of them at most once."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise JaxmtError(
                f"{folder} is not a folder. "
                "Give `data` (--data) the one that holds the run's data files."
            )
        files = (path for path in folder.rglob("*") if path.is_file())
        self.folder = folder
        self.files = list(islice(files, limits.SEARCHED_FILES + 1))
        limits.require_within(
            limits.SEARCHED_FILES, len(self.files), f"The number of files in {folder}"
        )
        self._hashes: dict[Path, str | None] = {}

    def find(self, name: str, sha256: str | None) -> Path:
        """Return the file with this content, or else with this name, or else the original file."""
        wanted = _without_compression(Path(name))

        def rank(path: Path) -> tuple[int, Path]:
            return -shared_ending(_without_compression(path), wanted), path

        # Similar paths come first, so that few files have to be hashed.
        candidates = sorted(self.files, key=rank)
        if sha256 is not None:
            for path in candidates:
                if self._sha256(path) == sha256:
                    return path
        for path in candidates:
            if _without_compression(path).name == wanted.name:
                return path
        if Path(name).is_file():
            return Path(name)
        raise JaxmtError(
            f"No file in {self.folder} has the content or the name of {name}. Put a copy there."
        )

    def _sha256(self, path: Path) -> str | None:
        """Return the hash of a file's content, or None if it can't be read."""
        if path not in self._hashes:
            try:
                self._hashes[path] = _content_sha256(path)
            except JaxmtError:
                self._hashes[path] = None
        return self._hashes[path]


def _file_names(config: DataConfig) -> list[str]:
    """Return the name of each file that the config reads, once."""
    names = []
    for sources in config.splits.values():
        for source in sources:
            names += source.files
    return list(dict.fromkeys(names))


def _content_sha256(path: Path) -> str:
    """Hash a file without what copying it can change: its compression, BOM and line endings."""
    digest = hashlib.sha256()
    bom = BOM.encode()
    ends_in_newline = True
    with open_bytes(path) as file:
        if file.peek(len(bom)).startswith(bom):
            file.read(len(bom))
        for block in iter(partial(file.read, BLOCK_BYTES), b""):
            text = block.replace(b"\r", b"")
            digest.update(text)
            ends_in_newline = text.endswith(b"\n")
    if not ends_in_newline:
        digest.update(b"\n")
    return digest.hexdigest()


def _without_compression(path: Path) -> Path:
    """Return the path without a suffix such as `.gz`."""
    return path.with_suffix("") if path.suffix in COMPRESSIONS else path


def _with_new_names(source: Source, new_names: Mapping[str, str]) -> Source:
    """Return a copy of the source that reads the renamed files."""
    update: dict[str, object] = {}
    if source.kind in FILE_KINDS:
        update[source.kind] = new_names[getattr(source, source.kind)]
    if source.kind == "text":
        update["more_targets"] = tuple(new_names[str(name)] for name in source.more_targets)
    for key, side in (("source", source.source), ("target", source.target)):
        if isinstance(side, TranslatedBy):
            update[key] = side.model_copy(update={"file": new_names.get(side.file or "")})
        elif source.kind == "text":
            update[key] = new_names[str(side)]
    return source.model_copy(update=update)
