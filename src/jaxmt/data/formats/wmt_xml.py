"""WMT's test sets since 2021: one XML file with the source, references and systems' outputs.

The file is read as a table, with a row for each segment and a column for each version of the text.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from io import BufferedReader
from typing import TYPE_CHECKING, NamedTuple

from jaxmt.config.data import Source
from jaxmt.data.files import open_bytes
from jaxmt.data.formats.detection import refuse_other_markup
from jaxmt.data.formats.segments import Role, Segment
from jaxmt.data.formats.xml import elements, text_of
from jaxmt.errors import JaxmtError, suggest

if TYPE_CHECKING:
    from lxml.etree import Element

_ROLE_OF_TAG: dict[str, Role] = {"src": "source", "ref": "reference", "hyp": "system"}
_COMMON = "\0"
"""A text that belongs to every version has this author. No name in XML can hold the character."""


class _Column(NamedTuple):
    role: Role
    language: str
    author: str
    """This names the translator or the system, and may be empty."""


class _Row(NamedTuple):
    place: str
    """This names the segment's number and document."""
    texts: dict[_Column, str]

    def text(self, column: _Column) -> str:
        """Return the segment in one version, or '' if that version lacks it."""
        return self.texts.get(column, "")

    @property
    def has_reference(self) -> bool:
        """Return whether any reference has text for this segment."""
        return any(text for column, text in self.texts.items() if column.role == "reference")


def segments(binary: BufferedReader, name: str, role: Role) -> Iterator[Segment]:
    """Yield the segments of a file's sources, references or systems, one version after another.

    Raises:
        JaxmtError: If the file has no text in this role, or has it in several languages.
    """
    all_columns, rows = _read_table(binary, name)
    columns = [column for column in all_columns if column.role == role]
    languages = sorted({column.language for column in columns})
    if len(languages) != 1:
        found = f"{role}s in {', '.join(languages)}" if languages else f"no {role}"
        raise JaxmtError(f"{name} holds {found}. Give a file with the {role} in one language.")
    for column in columns:
        for row in rows:
            yield Segment(row.text(column), row.place, column.author)


def pairs(source: Source) -> Iterator[tuple[str, str]]:
    """Return the pairs of the two languages that a config names, as in `en` and `de:A`.

    Raises:
        JaxmtError: If the file has no text in a language, or has several and none is chosen.
    """
    name = str(source.xml)
    with open_bytes(name) as binary:
        columns, rows = _read_table(binary, name)
    source_column = _find_column(str(source.source), columns, name)
    target_column = _find_column(str(source.target), columns, name)
    return ((row.text(source_column), row.text(target_column)) for row in rows)


def _find_column(wanted: str, columns: list[_Column], name: str) -> _Column:
    """Return the one source or reference that `LANGUAGE` or `LANGUAGE:AUTHOR` names."""
    by_label = {}
    for column in columns:
        if column.role != "system":
            label = f"{column.language}:{column.author}".rstrip(":")
            by_label[label] = column
    matches = [label for label, column in by_label.items() if wanted in (label, column.language)]
    if not matches:
        raise JaxmtError(f"{name} has no text in '{wanted}'. {suggest('', by_label)}")
    if len(matches) > 1:
        raise JaxmtError(f"{name} has several texts in '{wanted}'. {suggest('', matches)}")
    return by_label[matches[0]]


def _read_table(binary: BufferedReader, name: str) -> tuple[list[_Column], list[_Row]]:
    """Return a file's columns and rows.

    As in sacreBLEU, test suites are left out, and so are segments that were given no reference.
    """
    refuse_other_markup(binary, name, "xml")
    rows: list[_Row] = []
    for document in elements(binary, name, "doc"):
        if "testsuite" not in document.attrib:
            rows += _rows_of(document)
    if not rows:
        raise JaxmtError(
            f"{name} has no segments in WMT's layout, which is <seg> within the <src> or <ref> of "
            "a <doc> that is no test suite. Save other XML as one sentence on each line."
        )
    if any(row.has_reference for row in rows):
        rows = [row for row in rows if row.has_reference]
    columns = _fill_in_common_texts(rows)
    return columns, rows


def _rows_of(document: Element) -> list[_Row]:
    """Return a row for each segment id of a document. An id that is repeated gets another row."""
    texts_by_id: dict[str, dict[_Column, str]] = {}
    for part in document.iterchildren(*_ROLE_OF_TAG):
        column = _Column(_ROLE_OF_TAG[part.tag], part.get("lang", ""), _author_of(part, document))
        occurrences = Counter[str]()
        for segment in part.iter("seg"):
            segment_id = segment.get("id", "")
            occurrences[segment_id] += 1
            if occurrences[segment_id] > 1:
                segment_id = f"{segment_id} ({occurrences[segment_id]})"
            texts = texts_by_id.setdefault(segment_id, {})
            texts[column] = text_of(segment)
    document_id = document.get("id")
    return [
        _Row(f"segment {segment_id} of document {document_id}", texts)
        for segment_id, texts in texts_by_id.items()
    ]


def _author_of(part: Element, document: Element) -> str:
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


def _fill_in_common_texts(rows: list[_Row]) -> list[_Column]:
    """Copy each common text into the columns of its role and language, and return all columns."""
    found: set[_Column] = set()
    for row in rows:
        found.update(row.texts)
    common_columns = {column for column in found if column.author == _COMMON}
    columns = found - common_columns
    for common in common_columns:
        versions = [column for column in columns if column._replace(author=_COMMON) == common]
        if not versions:
            versions = [common._replace(author="")]
            columns.update(versions)
        for row in rows:
            if common in row.texts:
                for column in versions:
                    row.texts.setdefault(column, row.texts[common])
    return sorted(columns)
