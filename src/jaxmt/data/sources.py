"""Sentence pairs from each kind of source."""

from collections.abc import Callable, Iterable, Iterator

from jaxmt.config.data import Source
from jaxmt.data import generated, multi30k, tfds
from jaxmt.data.files import require_file
from jaxmt.data.formats import lines, records, tables, tmx, wmt_xml
from jaxmt.data.text import clean
from jaxmt.errors import JaxmtError

Pair = tuple[str, str]

READERS: dict[str, Callable[[Source], Iterator[Pair]]] = {
    "text": lines.pairs,
    "tsv": tables.tsv_pairs,
    "csv": tables.csv_pairs,
    "jsonl": records.jsonl_pairs,
    "parquet": records.parquet_pairs,
    "tmx": tmx.pairs,
    "xml": wmt_xml.pairs,
}


def read_pairs(sources: Iterable[Source], split: str) -> Iterator[Pair]:
    """Streams the cleaned pairs of one split, with nothing left out."""
    return ((clean(source), clean(target)) for source, target in pairs_as_given(sources, split))


def pairs_as_given(sources: Iterable[Source], split: str) -> Iterator[Pair]:
    for source in sources:
        languages = str(source.source), str(source.target)
        if source.tfds:
            yield from tfds.pairs(source.tfds, source.split or split, *languages)
        elif source.corpus == "generated":
            yield from generated.pairs(source.split or split, *languages)
        elif source.corpus == "multi30k":
            first, second = multi30k.files(source.split or split, languages)
            yield from lines.pairs(Source(source=str(first), target=str(second)))
        else:
            yield from READERS[source.kind](source)


def has_split(source: Source, split: str) -> bool:
    """Whether a named source brings its own validation or test set."""
    return bool(source.corpus) or bool(source.tfds and tfds.has_split(source.tfds, split))


def require_files(sources: Iterable[Source]) -> None:
    for name in (name for source in sources for name in source.files):
        path = require_file(name)
        if path.is_dir():
            raise JaxmtError(f"{name} is a folder. Name the files in it.")
        if not path.is_file():
            raise JaxmtError(
                f"{name} is a pipe or a device, and training reads its data more than once. Save it first."
            )
