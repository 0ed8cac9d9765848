"""Reads sentence pairs from each kind of source that a config can name."""

from collections.abc import Callable, Iterable, Iterator

from jaxmt.config.data import Source
from jaxmt.data import downloads, generated, sacrebleu_sets, synthetic, tfds
from jaxmt.data.files import require_file
from jaxmt.data.formats import jsonl, lines, parquet, tables, tmx, wmt_xml
from jaxmt.data.text import Pair, clean
from jaxmt.errors import JaxmtError

READERS: dict[str, Callable[[Source], Iterator[Pair]]] = {
    "text": lines.pairs,
    "tsv": tables.tsv_pairs,
    "csv": tables.csv_pairs,
    "jsonl": jsonl.pairs,
    "parquet": parquet.pairs,
    "tmx": tmx.pairs,
    "xml": wmt_xml.pairs,
}


def read_pairs(origins: Iterable[Source], split: str) -> Iterator[Pair]:
    """Stream the cleaned pairs of one split, with none left out."""
    for origin in origins:
        for source, target in raw_pairs(origin, split):
            yield clean(source), clean(target)


def raw_pairs(origin: Source, split: str) -> Iterator[Pair]:
    """Stream one source's pairs as its files have them, before any cleaning.

    `split` matters only to a named corpus or TFDS dataset that names no split itself.
    """
    split = origin.split or split
    source_language = str(origin.source)
    target_language = str(origin.target)
    if origin.translated:
        yield from synthetic.pairs(origin, lines_to_translate(origin))
    elif origin.tfds:
        yield from tfds.pairs(origin.tfds, split, source_language, target_language)
    elif origin.corpus == "generated":
        yield from generated.pairs(split, source_language, target_language)
    elif origin.corpus:
        languages = [source_language, target_language]
        # The text for a teacher is one language on both sides, so only `languages` has the other.
        pair = [*languages, *(origin.languages or ())]
        paths = downloads.files(origin.corpus, split, languages, pair)
        yield from lines.pairs(Source(source=str(paths[0]), target=str(paths[1])))
    elif origin.sacrebleu:
        yield from lines.pairs(sacrebleu_sets.as_files(origin)[0])
    else:
        yield from READERS[origin.kind](origin)


def lines_to_translate(origin: Source) -> Iterator[str]:
    """Stream the cleaned lines that a training source's teacher translates, with none left out."""
    for line, _ in read_pairs([synthetic.given_side(origin)], "train"):
        yield line


def further_references(origin: Source) -> list[list[str]]:
    """Return the lines of each reference after the first, before any cleaning."""
    if origin.sacrebleu:
        others = sacrebleu_sets.as_files(origin)[1:]
    else:
        others = [origin.model_copy(update={"target": target}) for target in origin.more_targets]
    if not others:
        return []

    expected_sources = [source for source, _ in raw_pairs(origin, "test")]
    references = []
    for other in others:
        pairs = list(raw_pairs(other, "test"))
        if [source for source, _ in pairs] != expected_sources:
            raise JaxmtError(
                f"The reference {other.target} is of other sentences than {origin.target}. "
                "Leave it out."
            )
        references.append([target for _, target in pairs])
    return references


def has_split(origin: Source, split: str) -> bool:
    """Return whether a named source brings this validation or test split with it."""
    if origin.translated:
        return False
    if origin.tfds:
        return tfds.has_split(origin.tfds, split)
    return origin.corpus is not None


def require_files(origins: Iterable[Source]) -> None:
    """Refuse any file of these sources that is missing, or that can't be read twice."""
    for origin in origins:
        for name in origin.files:
            path = require_file(name)
            if path.is_dir():
                raise JaxmtError(f"{name} is a folder. Name the files in it.")
            if not path.is_file():
                raise JaxmtError(
                    f"{name} is a pipe or a device, and training reads its data more than once. "
                    "Save it first."
                )
