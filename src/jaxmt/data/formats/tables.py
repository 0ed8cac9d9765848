"""Reading sentence pairs from two columns of a CSV or TSV file."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from jaxmt.config.data import Source
from jaxmt.data.files import numbered_rows
from jaxmt.data.formats import headers, quoting
from jaxmt.data.formats.quoting import Line, Row
from jaxmt.errors import JaxmtError

HEAD_LINES = 50
"""The header and the delimiter are looked for in this many lines."""
_DELIMITERS = ",;\t"
"""Spreadsheets write semicolons in countries where the comma is the decimal sign."""
_DELIMITER_LINE = re.compile("sep=(.)")
"""Excel may name the delimiter in a first line like this."""


def csv_pairs(source: Source) -> Iterator[tuple[str, str]]:
    """Return the pairs of a CSV file.

    Raises:
        JaxmtError: If the delimiter is ambiguous, a column is missing, or a row is malformed.
    """
    name = str(source.csv)
    lines = numbered_rows(name, source.encoding.source, newline=None)
    head = list(islice(lines, HEAD_LINES))
    declared = _pop_declared_delimiter(head)
    if source.delimiter is not None:
        delimiter = source.delimiter
    elif declared is not None:
        delimiter = declared
    else:
        delimiter = _detect_delimiter(source, head)

    rows = quoting.quoted_rows(chain(head, lines), delimiter, name)
    rows = quoting.warn_of_stray_quotes(rows, delimiter, name)
    advice = (
        f"Columns are separated by '{delimiter}', "
        "and a sentence that holds one must be in double quotes."
    )
    return _pairs_from_rows(source, name, rows, advice)


def tsv_pairs(source: Source) -> Iterator[tuple[str, str]]:
    """Return the pairs of a TSV file.

    Raises:
        JaxmtError: If a column is missing, a row is malformed, or the file's quoting is undeclared.
    """
    name = str(source.tsv)
    lines = numbered_rows(name, source.encoding.source)
    advice = "Columns are separated by tabs, and a sentence cannot hold one or span lines."
    if source.quoted:
        rows = quoting.quoted_rows(lines, "\t", name)
        rows = quoting.warn_of_stray_quotes(rows, "\t", name)
    else:
        rows = quoting.plain_rows(lines)
        advice += " If a spreadsheet wrote the file, add quoted: true."
    if source.quoted is None:
        rows = quoting.refuse_undeclared_quoting(rows, name)
    return _pairs_from_rows(source, name, rows, advice)


def _pairs_from_rows(
    source: Source, name: str, rows: Iterable[Row], advice: str
) -> Iterator[tuple[str, str]]:
    """Yield the two columns that the config chooses. `advice` explains a row of the wrong width."""
    filled_rows = _without_blank_rows(rows)
    column_names, first_rows = headers.split_header(source, list(islice(filled_rows, HEAD_LINES)))
    source_column, target_column, *_ = source.sides
    source_index = headers.column_index(source_column, column_names, name)
    target_index = headers.column_index(target_column, column_names, name)
    if source.header is None:
        headers.refuse_undeclared_header(first_rows, source_index, target_index, name)

    columns_needed = max(source_index, target_index) + 1
    width = len(column_names)
    for number, cells in chain(first_rows, filled_rows):
        if len(cells) < columns_needed:
            raise JaxmtError(f"{name}, line {number}, has no column {columns_needed}. {advice}")
        if width == 0:  # Without a header, the first row sets the width.
            width = len(cells)
        if len(cells) > width and _has_text(cells[width:]):
            raise JaxmtError(
                f"{name}, line {number}, has {len(cells)} columns, "
                f"but the first row has {width}. {advice}"
            )
        yield cells[source_index], cells[target_index]


def _has_text(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def _without_blank_rows(rows: Iterable[Row]) -> Iterator[Row]:
    for number, cells in rows:
        if _has_text(cells):
            yield number, cells


def _pop_declared_delimiter(head: list[Line]) -> str | None:
    """Remove a first line such as `sep=;`, and return its delimiter. Without one, return None."""
    if not head:
        return None
    _, first_line = head[0]
    declaration = _DELIMITER_LINE.fullmatch(first_line)
    if declaration is None:
        return None
    del head[0]
    return declaration[1]


def _detect_delimiter(source: Source, head: list[Line]) -> str:
    """Return the one delimiter that makes a table of the first lines, or else the comma."""
    fitting = [delimiter for delimiter in _DELIMITERS if _makes_table(source, head, delimiter)]
    if len(fitting) > 1:
        raise JaxmtError(
            f"The columns of {source.csv} could be separated by {fitting[0]!r} or by "
            f'{fitting[1]!r}. Say which, as in delimiter: ";".'
        )
    return fitting[0] if fitting else ","


def _makes_table(source: Source, head: list[Line], delimiter: str) -> bool:
    """Return whether a delimiter gives the config's column names, or rows of one width above 1."""
    rows = []
    with suppress(JaxmtError):  # The head may end within a quoted cell.
        for row in _without_blank_rows(quoting.quoted_rows(head, delimiter, str(source.csv))):
            rows.append(row)
    column_names, body = headers.split_header(source, rows)
    if headers.has_named_columns(source, column_names):
        return True

    widths = {len(column_names)} if column_names else set()
    widths_without_empty_cells = set()
    for _, cells in body:
        widths.add(len(cells))
        widths_without_empty_cells.add(len(cells) - cells.count(""))
    return _is_one_width(widths) or _is_one_width(widths_without_empty_cells)


def _is_one_width(widths: set[int]) -> bool:
    """Return whether all rows have the same number of columns, and more than one."""
    return len(widths) == 1 and widths != {1}
