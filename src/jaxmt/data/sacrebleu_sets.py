"""Fetches the test sets that sacreBLEU knows by name, through sacreBLEU's downloader."""

import os
from contextlib import nullcontext
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from jaxmt.config.data import Source
from jaxmt.data.cache import cached
from jaxmt.errors import JaxmtError, suggest
from jaxmt.system import hashing, storage
from jaxmt.system.locks import locked

if TYPE_CHECKING:
    from sacrebleu.dataset.base import Dataset


def as_files(source: Source) -> list[Source]:
    """Return a source of two text files for each reference that sacreBLEU's command would use."""
    from sacrebleu.dataset import DATASETS

    name = source.sacrebleu or ""
    languages = f"{source.source}-{source.target}"
    if name not in DATASETS:
        raise JaxmtError(f"sacreBLEU has no test set '{name}'. {suggest(name, DATASETS)}")
    dataset = DATASETS[name]
    if languages not in dataset.langpairs:
        raise JaxmtError(
            f"sacreBLEU's {name} has no {languages}. It has {', '.join(dataset.langpairs)}."
        )
    source_file, references = _fetch(dataset, languages)
    reference_files = [_cached_file(lines) for lines in _without_gaps(references)]
    return [Source(source=source_file, target=str(path)) for path in reference_files]


def _fetch(dataset: "Dataset", languages: str) -> tuple[str, list[list[bytes]]]:
    """Return the source's file and each reference's lines. One process fetches, and others wait."""
    from sacrebleu.utils import SACREBLEU_DIR

    name = dataset.name
    home = Path(SACREBLEU_DIR)
    with storage.writing(home):
        home.mkdir(parents=True, exist_ok=True)
    folder = home / name
    remedy = (
        f"Remove {folder} and try again with a network, or copy it from a machine that has one."
    )

    # sacreBLEU's own lock gives up after a minute, and does not cover the text files it writes.
    lock_file = home / f".{name.replace('/', '_')}.lock"
    lock = locked(lock_file) if os.access(home, os.W_OK) else nullcontext()
    with lock:
        try:
            with storage.writing(folder):
                source_file = dataset.get_source_file(languages)
                # sacreBLEU lists them in the order of a set, which differs between processes.
                reference_files = sorted(dataset.get_reference_files(languages))
        except (OSError, SystemExit) as error:  # sacreBLEU exits on a wrong checksum.
            raise JaxmtError(f"sacreBLEU could not fetch {name} ({error}). {remedy}") from None
    if not reference_files:
        raise JaxmtError(
            f"sacreBLEU's {name} has no reference for {languages}. Choose another set."
        )

    references = [Path(file).read_bytes().splitlines() for file in reference_files]
    source_lines = Path(source_file).read_bytes().splitlines()
    if any(len(lines) != len(source_lines) for lines in references):
        raise JaxmtError(
            f"sacreBLEU's files of {name} differ in length, as they do if the process that wrote "
            f"them was killed. {remedy}"
        )
    return source_file, references


def _without_gaps(references: list[list[bytes]]) -> list[tuple[bytes, ...]]:
    """Move each segment's references to the front, and drop any file that this leaves blank.

    sacreBLEU writes a file for each translator, with blank lines for the documents that were not
    theirs. In wmt21/dev, the references of reverse-translated documents are originals, and have
    a file of their own. So neither file is whole, and together they are one reference.
    """
    by_segment = []
    for versions in zip(*references, strict=True):
        present = [line for line in versions if line.strip()]
        by_segment.append(present or [b""])
    return list(zip_longest(*by_segment, fillvalue=b""))


def _cached_file(lines: tuple[bytes, ...]) -> Path:
    """Return a file in the cache that holds these lines."""
    text = b"".join(line + b"\n" for line in lines)

    def write(folder: Path) -> None:
        (folder / "reference.txt").write_bytes(text)

    return cached("references", hashing.bytes_sha256(text), write) / "reference.txt"
