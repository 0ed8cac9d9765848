"""WMT's test sets since 2021: one file with the source, the references and any systems' outputs."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from jaxmt.config.data import Source
from jaxmt.data.files import open_bytes
from jaxmt.data.formats.detection import refuse_other_markup
from jaxmt.data.formats.segments import Role, Segment
from jaxmt.data.formats.xml import elements, text_of
from jaxmt.errors import JaxmtError, suggest

_ROLES = {"src": "source", "ref": "reference", "hyp": "system"}
_COMMON = "\0"
"""The author of a text that belongs to every version. No name in XML can hold this character."""


class Column(NamedTuple):
    role: str
    language: str
    author: str


Row = tuple[str, dict[Column, str]]
"""A segment's place, and its texts."""


def _read(binary: Any, name: str) -> tuple[list[Column], list[Row]]:
    """Return a file's columns and rows.

    As in sacreBLEU, test suites are left out, and so are segments that were given no reference.
    """
    refuse_other_markup(binary, name, "xml")
    rows: list[Row] = []
    for document in elements(binary, name, "doc"):
        if "testsuite" not in document.attrib:
            rows += _rows_of(document)
    if not rows:
        raise JaxmtError(
            f"{name} has no segments in WMT's layout, which is <seg> within the <src> or <ref> of "
            "a <doc> that is no test suite. Save other XML as one sentence on each line."
        )
    referenced = [row for row in rows if _has_reference(row)]
    return _fill_in_common_texts(referenced or rows)


def _has_reference(row: Row) -> bool:
    _, texts = row
    return any(text for column, text in texts.items() if column.role == "reference")


def _rows_of(document: Any) -> list[Row]:
    by_number: dict[str, dict[Column, str]] = {}
    for part in document.iterchildren(*_ROLES):
        column = Column(_ROLES[part.tag], part.get("lang", ""), _author_of(part, document))
        repeats = Counter[str]()
        for segment in part.iter("seg"):
            number = segment.get("id", "")
            repeats[number] += 1
            if repeats[number] > 1:
                number = f"{number} ({repeats[number]})"
            by_number.setdefault(number, {})[column] = text_of(segment)
    place = f"of document {document.get('id')}"
    return [(f"segment {number} {place}", texts) for number, texts in by_number.items()]


def _author_of(part: Any, document: Any) -> str:
    """Return the name that tells this part from the other versions of its text.

    A document's only source goes with every version, whoever translated it. So does the original
    of a reverse-translated document, which is a bare <ref> beside a <src> with a translator.
    """
    sources = document.findall("src")
    author = part.get("translator") or part.get("system", "")
    is_only_source = part.tag == "src" and len(sources) == 1
    is_reversed = any(source.get("translator") for source in sources)
    is_original = part.tag == "ref" and is_reversed and not author
    return _COMMON if is_only_source or is_original else author


def _fill_in_common_texts(rows: list[Row]) -> tuple[list[Column], list[Row]]:
    """Copy each common text into every column of its role and language that lacks one."""
    found = {column for _, texts in rows for column in texts}
    columns = {column for column in found if column.author != _COMMON}
    for common in found - columns:
        alike = [column for column in columns if column._replace(author=_COMMON) == common]
        alike = alike or [common._replace(author="")]
        columns.update(alike)
        for _, texts in rows:
            if common in texts:
                for column in alike:
                    texts.setdefault(column, texts[common])
    return sorted(columns), rows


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
    labels = {
        f"{each.language}:{each.author}".rstrip(":"): each
        for each in columns
        if each.role != "system"
    }

    def choose(wanted: str) -> Column:
        fitting = [label for label, column in labels.items() if wanted in (label, column.language)]
        if len(fitting) != 1:
            problem = "several texts" if fitting else "no text"
            raise JaxmtError(
                f"{source.xml} has {problem} in '{wanted}'. {suggest('', fitting or labels)}"
            )
        return labels[fitting[0]]

    first, second = choose(str(source.source)), choose(str(source.target))
    return ((texts.get(first, ""), texts.get(second, "")) for _, texts in rows)
