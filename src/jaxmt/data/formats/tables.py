"""Tables: CSV, and TSV with or without a spreadsheet's quoting."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from jaxmt import limits
from jaxmt.config.data import Source
from jaxmt.data.files import line_too_long, numbered_rows
from jaxmt.data.formats.headers import looks_like_header
from jaxmt.data.text import clean
from jaxmt.errors import JaxmtError, suggest

log = logging.getLogger(__name__)

Line = tuple[int, str]
Row = tuple[int, list[str]]

HEAD = 50
"""The lines in which the header and the delimiter are looked for."""
_QUOTED = re.compile('"[^"]*(?:""[^"]*)*"')


def csv_pairs(source: Source) -> Iterator[tuple[str, str]]:
    name = str(source.csv)
    lines = numbered_rows(name, source.encoding.source, newline=None)
    head = list(islice(lines, HEAD))
    # Excel may say so in a first line of its own.
    declared = head.pop(0)[1][4] if head and re.fullmatch("sep=.", head[0][1]) else None
    delimiter = source.delimiter or declared or _delimiter(source, head)
    advice = f"Columns are separated by '{delimiter}', and a sentence that holds one must be in double quotes."
    return _columns(source, name, _quoted_rows(chain(head, lines), delimiter, name), advice)


def tsv_pairs(source: Source) -> Iterator[tuple[str, str]]:
    name = str(source.tsv)
    lines = numbered_rows(name, source.encoding.source)
    rows = (
        _quoted_rows(lines, "\t", name)
        if source.quoted
        else ((n, line.split("\t")) for n, line in lines)
    )
    advice = "Columns are separated by tabs, and a sentence cannot hold one or span lines"
    advice += "." if source.quoted else ". If a spreadsheet wrote the file, add quoted: true."
    return _columns(
        source, name, _unless_quoted(rows, name) if source.quoted is None else rows, advice
    )


def _quoted_rows(lines: Iterable[Line], delimiter: str, name: str) -> Iterator[Row]:
    start = size = 0

    def texts() -> Iterator[str]:
        nonlocal start, size
        for number, line in lines:
            start, size = start or number, size + len(line) + 1
            if size > limits.LINE_CHARACTERS:
                raise line_too_long(f"The row at {name}, line {start},")
            yield line.replace("\r", " ").rstrip(" ") + "\n"

    try:
        for cells in csv.reader(texts(), delimiter=delimiter, strict=True, skipinitialspace=True):
            for inner in (cell.split("\n") for cell in cells if cell.count("\n") > 1):
                if all(line.count(delimiter) == len(cells) - 1 for line in inner[:-1]):
                    log.warning(
                        f"{name}, line {start}: a quoted cell holds what look like {len(inner)} rows. Check its quotes."
                    )
            yield start, cells
            start = size = 0
    except csv.Error as error:
        raise JaxmtError(
            f"{name}, line {start}, is not a well-formed row ({error}). A cell that starts with a double quote "
            "must end with one, and each one within it is written twice."
        ) from None


def _delimiter(source: Source, head: list[Line]) -> str:
    """Spreadsheets write semicolons where the comma is the decimal sign."""
    fitting = []
    for delimiter in ",;\t":
        rows: list[Row] = []
        with suppress(JaxmtError):  # the head may end within a cell
            rows.extend(
                row for row in _quoted_rows(head, delimiter, "") if any(map(str.strip, row[1]))
            )
        names, body = _split_header(source, rows)
        widths = {len(cells) for _, cells in body} | ({len(names)} if names else set())
        filled = {sum(map(bool, cells)) for _, cells in body}
        if any(len(each) == 1 and each != {1} for each in (widths, filled)) or _has_columns(
            source, names
        ):
            fitting.append(delimiter)
    if len(fitting) > 1:
        raise JaxmtError(
            f"The columns of {source.csv} could be separated by {fitting[0]!r} or by {fitting[1]!r}. "
            'Say which, as in delimiter: ";".'
        )
    return fitting[0] if fitting else ","


def _label(text: str) -> str:
    return clean(text).casefold()


def _has_columns(source: Source, cells: list[str]) -> bool:
    wanted = {
        _label(column) for column in (source.source, source.target) if isinstance(column, str)
    }
    return bool(wanted) and wanted <= set(map(_label, cells))


def _split_header(source: Source, rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The column names, and the rows below them. A title may stand above the names that the config gives."""
    if not source.header or not rows:
        return [], rows
    place = next((i for i, (_, cells) in enumerate(rows) if _has_columns(source, cells)), 0)
    return [clean(cell) for cell in rows[place][1]], rows[place + 1 :]


def _columns(
    source: Source, name: str, rows: Iterable[Row], advice: str
) -> Iterator[tuple[str, str]]:
    rows = (row for row in rows if any(map(str.strip, row[1])))
    names, head = _split_header(source, list(islice(rows, HEAD)))
    first, second = (_index(column, names, name) for column in (source.source, source.target))
    if source.header is None:
        _require_no_header(head, first, second, name)
    width = len(names)
    for number, cells in chain(head, rows):
        if len(cells) <= max(first, second):
            raise JaxmtError(
                f"{name}, line {number}, has no column {max(first, second) + 1}. {advice}"
            )
        width = width or len(cells)
        if any(cell.strip() for cell in cells[width:]):
            raise JaxmtError(
                f"{name}, line {number}, has {len(cells)} columns, but the first row has {width}. {advice}"
            )
        yield cells[first], cells[second]


def _require_no_header(head: list[Row], first: int, second: int, name: str) -> None:
    """It would be the first row with both cells filled: a title has one."""
    rows = (
        (number, cells[first], cells[second])
        for number, cells in head
        if len(cells) > max(first, second)
    )
    for number, left, right in islice(
        (row for row in rows if row[1].strip() and row[2].strip()), 1
    ):
        if looks_like_header(left, right):
            raise JaxmtError(
                f"{name}, line {number}, looks like a header: '{left}' and '{right}'. "
                "Add header: true and name the columns, or header: false if it is a sentence pair."
            )


def _index(column: str | int, names: list[str], name: str) -> int:
    if isinstance(column, int):
        return column - 1
    places = [i for i, each in enumerate(names) if each == clean(column)]
    places = places or [i for i, each in enumerate(names) if _label(each) == _label(column)]
    if len(places) != 1:
        problem = "twice. Give its number." if places else f"nowhere. {suggest(column, names)}"
        raise JaxmtError(f"The header of {name} has '{column}' {problem}")
    return places[0]


def _unless_quoted(rows: Iterable[Row], name: str) -> Iterator[Row]:
    """Quotes are text in most TSV corpora. It takes the whole file to see that they follow a spreadsheet's rules."""
    rows, example, bare_comma, all_quoted = iter(rows), None, False, True
    doubled = with_comma = False
    for number, cells in rows:
        yield number, cells
        for cell in filter(None, map(str.strip, cells)):
            if '"' not in cell:
                bare_comma |= "," in cell
                all_quoted &= cell.isdigit()
            elif _QUOTED.fullmatch(cell):
                example = example or f"line {number} has {cell[:60]}"
                doubled |= '""' in cell[1:-1]
                with_comma |= "," in cell
            else:  # no spreadsheet writes this
                yield from rows
                return
    if example and (doubled or all_quoted or (with_comma and not bare_comma)):
        raise JaxmtError(
            f"{name} is quoted as spreadsheets do it: {example}. Add quoted: true to take that quoting off, "
            "or quoted: false if the quotes belong to the sentences."
        )
