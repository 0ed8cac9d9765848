"""WMT's test sets since 2021: one file with the source, the references and any systems' outputs."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from jaxmt.config.data import Source
from jaxmt.data.files import open_bytes
from jaxmt.data.formats.segments import Role, Segment
from jaxmt.data.formats.xml import elements, text_of
from jaxmt.errors import JaxmtError, suggest

_ROLES = {"src": "source", "ref": "reference", "hyp": "system"}


class Column(NamedTuple):
    role: str
    language: str
    author: str


Row = tuple[str, dict[Column, str]]
"""A segment's place, and its texts."""


def _read(binary: Any, name: str) -> tuple[list[Column], list[Row]]:
    """As sacreBLEU does, this leaves out test suites, and segments that were given no reference."""
    rows: list[Row] = []
    for document in elements(binary, name, "doc"):
        by_number: dict[str, dict[Column, str]] = {}
        for part in (part for part in document if part.tag in _ROLES and "testsuite" not in document.attrib):
            column = Column(_ROLES[part.tag], part.get("lang", ""), part.get("translator") or part.get("system", ""))
            repeats = Counter[str]()
            for segment in part.iter("seg"):
                repeats[number := segment.get("id", "")] += 1
                place = number if repeats[number] == 1 else f"{number} ({repeats[number]})"
                by_number.setdefault(place, {})[column] = text_of(segment)
        rows += [(f"segment {number} of document {document.get('id')}", row) for number, row in by_number.items()]
    referenced = [row for row in rows if any(text for column, text in row[1].items() if column.role == "reference")]
    rows = referenced or rows
    return sorted({column for _, texts in rows for column in texts}), rows


def segments(binary: Any, name: str, role: Role) -> Iterator[Segment]:
    columns, rows = _read(binary, name)
    columns = [column for column in columns if column.role == role]
    if len(languages := sorted({column.language for column in columns})) != 1:
        found = f"{role}s in {', '.join(languages)}" if languages else f"no {role}"
        raise JaxmtError(f"{name} holds {found}. Give a file with the {role} in one language.")
    for column in columns:
        yield from (Segment(texts.get(column, ""), place, column.author) for place, texts in rows)


def pairs(source: Source) -> Iterator[tuple[str, str]]:
    with open_bytes(source.xml) as binary:
        columns, rows = _read(binary, str(source.xml))
    labels = {f"{each.language}:{each.author}".rstrip(":"): each for each in columns if each.role != "system"}

    def choose(wanted: str) -> Column:
        fitting = [label for label, column in labels.items() if wanted in (label, column.language)]
        if len(fitting) != 1:
            problem = "several texts" if fitting else "no text"
            raise JaxmtError(f"{source.xml} has {problem} in '{wanted}'. {suggest('', fitting or labels)}")
        return labels[fitting[0]]

    first, second = choose(str(source.source)), choose(str(source.target))
    return ((texts.get(first, ""), texts.get(second, "")) for _, texts in rows)
