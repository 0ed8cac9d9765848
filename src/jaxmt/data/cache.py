"""Caches slow work on a corpus, so that it is done once and found again by its content."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

from jaxmt.config.data import Source
from jaxmt.data import tfds
from jaxmt.errors import JaxmtError
from jaxmt.system import hashing, storage
from jaxmt.system.locks import locked
from jaxmt.system.paths import cache_folder

MIN_CACHED_BYTES = 4_000_000
"""Files with fewer bytes in all are quick to read again, so `SourceCache` skips them."""

Result = TypeVar("Result")


@cache
def _code_sha256() -> str:
    """Hash this package's code, so that nothing is reused that other code made."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashing.json_sha256([hashing.file_sha256(path) for path in files])


def cached(kind: str, key: object, build: Callable[[Path], object]) -> Path:
    """Return the cache folder for a key, after building it if it is missing or damaged.

    Args:
        kind: The name under which the cache keeps all folders of this sort.
        key: Anything that can be written as JSON, and that covers all that the content depends on.
        build: Fills the empty folder that it is given. One process runs it while the others wait.

    Returns:
        The folder, whose files match their checksums.

    Raises:
        JaxmtError: The cache can't be written.
    """
    entry_name = hashing.json_sha256([_code_sha256(), key])[:32]
    entry = cache_folder() / kind / entry_name
    folder = entry / "content"
    try:
        entry.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise JaxmtError(
            f"Cannot create {folder}: {error.strerror}. Point JAXMT_CACHE elsewhere."
        ) from None
    with locked(entry / "lock"):
        if hashing.find_damage(folder):
            for leftover in entry.glob(storage.PARTIAL + "*"):
                storage.remove(leftover)
            with storage.staged(folder) as scratch:
                scratch.mkdir()
                build(scratch)
                hashing.write_checksums(scratch)
    return folder


class SourceCache:
    """Caches the results of passes over some sources, by the hash of their files' bytes.

    Hashing the bytes is far quicker than parsing the pairs.
    """

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        self.content_key = _content_key(sources)

    def get(self, key: object, compute: Callable[[], Result]) -> Result:
        """Return the result of `compute`, from the cache if it is there.

        The result must survive being written as JSON, and depend only on the sources and `key`.
        """
        if self.content_key is None:
            return compute()

        def build(folder: Path) -> None:
            storage.write_json(folder / "answer.json", compute())
            if _content_key(self.sources) != self.content_key:
                raise training_data_changed()

        folder = cached("readings", [self.content_key, key], build)
        return storage.read_json(folder / "answer.json")


def training_data_changed() -> JaxmtError:
    """Return the error for training files that differ between two passes."""
    return JaxmtError(
        "data.train changed while it was being read. Use files that stay as they are."
    )


def _content_key(sources: Sequence[Source]) -> str | None:
    """Hash the sources' settings and files, or return None if they should not be cached."""
    if any(source.sacrebleu for source in sources):
        return None  # Only sacreBLEU knows which files it reads.
    files = []
    shards = []
    for source in sources:
        files += [Path(name) for name in source.files]
        if source.tfds:
            shards += tfds.shards(source.tfds, source.split or "train")
    try:
        if not shards and sum(path.stat().st_size for path in files) < MIN_CACHED_BYTES:
            return None
        hashes = [hashing.file_sha256(path) for path in files + shards]
    except OSError:
        return None  # The file's reader will say what is wrong.
    settings = [source.model_dump(mode="json") for source in sources]
    return hashing.json_sha256([settings, hashes])
