"""Finds a run's data files in another folder, by their content."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import islice, takewhile
from pathlib import Path

from jaxmt import limits
from jaxmt.config.data import SPLITS, DataConfig, Source
from jaxmt.data.files import open_bytes
from jaxmt.data.text import BOM
from jaxmt.errors import JaxmtError
from jaxmt.system.storage import COMPRESSIONS


def files_sha256(config: DataConfig) -> dict[str, str]:
    return {name: _content_sha256(Path(name)) for name in _files(config)}


def _files(config: DataConfig) -> list[str]:
    return list(
        {
            name: None
            for sources in config.splits.values()
            for source in sources
            for name in source.files
        }
    )


def _content_sha256(path: Path) -> str:
    """Without what copying a file can change: its compression, BOM and line endings."""
    digest, last = hashlib.sha256(), b"\n"
    with open_bytes(path) as file:
        if file.peek(3).startswith(BOM.encode()):
            file.read(3)
        for chunk in iter(partial(file.read, 2**20), b""):
            digest.update(last := chunk.replace(b"\r", b""))
    digest.update(b"" if last.endswith(b"\n") else b"\n")
    return digest.hexdigest()


def found_in(folder: Path, config: DataConfig, recorded: Mapping[str, str]) -> DataConfig:
    """Point the config at the files in the folder. Where no content matches, the name has to do."""
    if not folder.is_dir():
        raise JaxmtError(
            f"{folder} is not a folder. Give `data` (--data) the one that holds the run's data files."
        )
    files = list(
        islice((path for path in folder.rglob("*") if path.is_file()), limits.SEARCHED_FILES + 1)
    )
    limits.require_within(limits.SEARCHED_FILES, len(files), f"The number of files in {folder}")

    @cache
    def content(path: Path) -> str | None:
        with suppress(JaxmtError):
            return _content_sha256(path)
        return None

    def find(name: str) -> str:
        likeliest = sorted(
            files, key=lambda path: (-shared_ending(_uncompressed(path), _uncompressed(name)), path)
        )
        same = (path for path in likeliest if name in recorded and content(path) == recorded[name])
        namesakes = [
            path for path in likeliest if _uncompressed(path).name == _uncompressed(name).name
        ]
        if found := next(same, None) or next(filter(Path.is_file, [*namesakes, Path(name)]), None):
            return str(found)
        raise JaxmtError(
            f"No file in {folder} has the content or the name of {name}. Put a copy there."
        )

    places = {name: find(name) for name in _files(config)}
    splits = {
        split: tuple(_moved(each, places) for each in sources)
        for split, sources in config.splits.items()
    }
    tests = {name: splits[name] for name in config.tests}
    return config.model_copy(update={**{split: splits[split] for split in SPLITS}, "tests": tests})


def shared_ending(first: Path, second: Path) -> int:
    """How many of two paths' last parts are the same."""
    return sum(takewhile(bool, map(str.__eq__, first.parts[::-1], second.parts[::-1])))


def _uncompressed(name: Path | str) -> Path:
    return Path(name).with_suffix("") if Path(name).suffix in COMPRESSIONS else Path(name)


def _moved(source: Source, places: Mapping[str, str]) -> Source:
    files = [places[name] for name in source.files]
    if source.kind == "text":
        return source.model_copy(
            update={"source": files[0], "target": files[1], "more_targets": tuple(files[2:])}
        )
    return source.model_copy(update={source.kind: files[0]}) if files else source
