"""Sentence pairs from each kind of source."""

from collections.abc import Callable, Iterable, Iterator

from jaxmt.config.data import Source
from jaxmt.data import downloads, generated, sacrebleu_sets, tfds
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
        elif source.corpus:
            first, second = downloads.files(source.corpus, source.split or split, languages)
            yield from lines.pairs(Source(source=str(first), target=str(second)))
        elif source.sacrebleu:
            yield from lines.pairs(sacrebleu_sets.as_files(source)[0])
        else:
            yield from READERS[source.kind](source)


def further_references(source: Source) -> list[list[str]]:
    """Those after the first, as given."""
    others = [source.model_copy(update={"target": target}) for target in source.more_targets]
    others = sacrebleu_sets.as_files(source)[1:] if source.sacrebleu else others
    references = [list(pairs_as_given([each], "test")) for each in others]
    first = [sentence for sentence, _ in pairs_as_given([source], "test")] if others else []
    for other, pairs in zip(others, references, strict=True):
        if [sentence for sentence, _ in pairs] != first:
            raise JaxmtError(
                f"The reference {other.target} is of other sentences than {source.target}. Leave it out."
            )
    return [[target for _, target in pairs] for pairs in references]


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
