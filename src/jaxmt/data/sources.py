"""Sentence pairs from each kind of source."""

import json
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

from jaxmt.config.data import Source
from jaxmt.data import generated, multi30k, tfds
from jaxmt.data.text import clean, has_surrogates, raw_lines, stream_lines, unequal_lengths
from jaxmt.errors import JaxmtError, suggest

Pair = tuple[str, str]


def read_pairs(sources: Iterable[Source], split: str) -> Iterator[Pair]:
    """Streams the pairs of one split, with nothing left out."""
    for source in sources:
        sides = str(source.source), str(source.target)
        if source.tsv:
            yield from _tsv_pairs(source, source.tsv)
        elif source.jsonl:
            yield from _jsonl_pairs(source, source.jsonl)
        elif source.tfds:
            yield from tfds.pairs(source.tfds, source.split or split, *sides)
        elif source.corpus == "generated":
            yield from generated.pairs(source.split or split, *sides)
        elif source.corpus == "multi30k":
            yield from _file_pairs(*map(str, multi30k.files(source.split or split, sides)))
        else:
            yield from _file_pairs(*sides, encoding=source.encoding)


def has_split(source: Source, split: str) -> bool:
    """Whether a named source brings its own validation or test set."""
    return bool(source.corpus) or bool(source.tfds and tfds.has_split(source.tfds, split))


def _file_pairs(*paths: str, encoding: str = "utf-8") -> Iterator[Pair]:
    pairs = zip_longest(*(stream_lines(path, encoding) for path in paths))
    for shared, (source, target) in enumerate(pairs):
        if source is None or target is None:
            longer = shared + 1 + sum(1 for _ in pairs)
            counts = (shared, longer) if source is None else (longer, shared)
            raise unequal_lengths(dict(zip(paths, counts, strict=True)))
        yield source, target


def _rows(path: str, encoding: str) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(raw_lines(path, encoding), 1) if line.strip())


def _tsv_pairs(source: Source, path: str) -> Iterator[Pair]:
    rows = ((number, line.split("\t")) for number, line in _rows(path, source.encoding))
    names = [clean(name) for name in next(rows, (0, []))[1]] if source.header else []

    def index(column: str | int) -> int:
        if isinstance(column, int):
            return column - 1
        if names.count(name := clean(column)) != 1:
            problem = "twice. Give its number." if name in names else f"nowhere. {suggest(name, names)}"
            raise JaxmtError(f"The tab-separated header of {path} has '{name}' {problem}")
        return names.index(name)

    first, second = index(source.source), index(source.target)
    width = len(names)
    for number, cells in rows:
        if len(cells) <= max(first, second):
            raise JaxmtError(
                f"{path}, line {number}, has no column {max(first, second) + 1}. "
                "Columns are separated by tabs, and a sentence cannot span lines."
            )
        width = width or len(cells)
        if any(cell.strip() for cell in cells[width:]):
            raise JaxmtError(
                f"{path}, line {number}, has {len(cells)} columns, but the first row has {width}. "
                "A tab inside a sentence shifts the columns: replace it with a space."
            )
        yield clean(cells[first]), clean(cells[second])


def _jsonl_pairs(source: Source, path: str) -> Iterator[Pair]:
    for number, line in _rows(path, source.encoding):
        place = f"{path}, line {number},"
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            raise JaxmtError(f"{place} is not JSON ({error.msg}). Each line must be one object.") from None
        yield _field(record, str(source.source), place), _field(record, str(source.target), place)


def _field(record: Any, key: str, place: str) -> str:
    for part in [key] if isinstance(record, dict) and key in record else key.split("."):
        if not isinstance(record, dict) or part not in record:
            hint = suggest(part, record) if isinstance(record, dict) else "Each line must be one object."
            raise JaxmtError(f"{place} has no key '{key}'. {hint}")
        record = record[part]
    if not isinstance(record, str | None):
        raise JaxmtError(f"{place} holds {record!r} under '{key}', where a string belongs.")
    text = clean(record or "")
    if has_surrogates(text):
        raise JaxmtError(f"{place} holds half of a surrogate pair under '{key}'. Remove the escape.")
    return text
