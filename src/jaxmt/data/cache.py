"""Work on a corpus that is done once, and found again by its content."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jaxmt.config.data import Source
from jaxmt.data import tfds
from jaxmt.errors import JaxmtError
from jaxmt.system import storage
from jaxmt.system.locks import locked

WORTH_REMEMBERING = 4_000_000
"""Bytes of files. Less is quick to read again."""


@cache
def _code_sha256() -> str:
    """Hash this package's code, so that nothing is reused that other code made."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return storage.json_sha256([storage.file_sha256(path) for path in files])


def cached(kind: str, key: Any, build: Callable[[Path], object]) -> Path:
    """The folder that `build` fills for this key. It is rebuilt if missing or damaged."""
    folder = (
        storage.cache_folder() / kind / storage.json_sha256([_code_sha256(), key])[:32] / "content"
    )
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise JaxmtError(
            f"Cannot create {folder}: {error.strerror}. Point JAXMT_CACHE elsewhere."
        ) from None
    with locked(folder.parent / "lock"):
        if storage.damage(folder):
            for leftover in folder.parent.glob(storage.PARTIAL + "*"):
                storage.remove(leftover)
            with storage.staged(folder) as scratch:
                scratch.mkdir()
                build(scratch)
                storage.seal(scratch)
    return folder


class Readings:
    """What passes over these sources have found. Hashing their bytes is far quicker than reading their pairs."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources, self.key = sources, _content_key(sources)

    def once(self, question: Any, read: Callable[[], Any]) -> Any:
        """`read` returns JSON that depends only on the sources and on `question`."""

        def build(folder: Path) -> None:
            storage.write_json(folder / "answer.json", read())
            if _content_key(self.sources) != self.key:
                raise JaxmtError(
                    "data.train changed while it was being read. Use files that stay as they are."
                )

        return (
            storage.read_json(cached("readings", [self.key, question], build) / "answer.json")
            if self.key
            else read()
        )


def _content_key(sources: Sequence[Source]) -> str | None:
    if any(source.sacrebleu for source in sources):  # its files are not ours to know
        return None
    files = [Path(name) for source in sources for name in source.files]
    shards = [
        path
        for each in sources
        if each.tfds
        for path in tfds.shards(each.tfds, each.split or "train")
    ]
    try:
        if not shards and sum(path.stat().st_size for path in files) < WORTH_REMEMBERING:
            return None
        hashes = [storage.file_sha256(path) for path in (*files, *shards)]
    except OSError:  # its reader says what is wrong
        return None
    return storage.json_sha256([[source.model_dump(mode="json") for source in sources], hashes])
