"""Splitting a table's lines into cells, with or without the quoting that spreadsheets use."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from jaxmt import limits
from jaxmt.data.files import line_too_long
from jaxmt.errors import JaxmtError

log = logging.getLogger(__name__)

Line = tuple[int, str]
"""This is a line's number and its text."""
Row = tuple[int, list[str]]
"""This is the number of a row's first line, and the row's cells."""

_QUOTED_CELL = re.compile('"[^"]*(?:""[^"]*)*"')


def plain_rows(lines: Iterable[Line]) -> Iterator[Row]:
    """Yield each line split at its tabs. Quotes are ordinary text."""
    for number, line in lines:
        yield number, line.split("\t")


def quoted_rows(lines: Iterable[Line], delimiter: str, name: str) -> Iterator[Row]:
    """Yield the rows of a table whose quoted cells may hold delimiters and line breaks.

    Raises:
        JaxmtError: If a row's quotes don't pair up, or the row is too long.
    """
    feed = _LineFeed(lines, name)
    try:
        for cells in csv.reader(feed, delimiter=delimiter, strict=True, skipinitialspace=True):
            yield feed.first_line, cells
            feed.start_row()
    except csv.Error as error:
        raise JaxmtError(
            f"{name}, line {feed.first_line}, is not a well-formed row ({error}). A cell that "
            "starts with a double quote must end with one, and each one within it is written twice."
        ) from None


class _LineFeed:
    """Gives lines to `csv.reader`, and tracks where the current row began and how long it is."""

    def __init__(self, lines: Iterable[Line], name: str) -> None:
        self._lines = lines
        self._name = name
        self.first_line = 0
        self._characters = 0

    def start_row(self) -> None:
        """Take the next line as the first of a new row."""
        self._characters = 0

    def __iter__(self) -> Iterator[str]:
        for number, line in self._lines:
            if self._characters == 0:
                self.first_line = number
            self._characters += len(line) + 1
            if self._characters > limits.LINE_CHARACTERS:
                raise line_too_long(f"The row at {self._name}, line {self.first_line},")
            yield line.replace("\r", " ").rstrip(" ") + "\n"


def warn_of_stray_quotes(rows: Iterable[Row], delimiter: str, name: str) -> Iterator[Row]:
    """Yield the rows, and warn of a cell that seems to hold several rows between stray quotes."""
    for number, cells in rows:
        for cell in cells:
            if cell.count("\n") < 2:
                continue
            lines = cell.split("\n")
            if all(line.count(delimiter) == len(cells) - 1 for line in lines[:-1]):
                log.warning(
                    f"{name}, line {number}: a quoted cell holds what look like {len(lines)} rows. "
                    "Check its quotes."
                )
        yield number, cells


def refuse_undeclared_quoting(rows: Iterator[Row], name: str) -> Iterator[Row]:
    """Yield the rows of a TSV file, and raise at its end if a spreadsheet seems to have quoted it.

    In most TSV corpora, quotes are text. Only the whole file can show that they all follow a
    spreadsheet's rules.
    """
    evidence = _QuotingEvidence()
    for number, cells in rows:
        yield number, cells
        evidence.add(number, cells)
        if evidence.has_literal_quote:
            yield from rows
            return
    if evidence.shows_quoting:
        raise JaxmtError(
            f"{name} is quoted as spreadsheets do it: {evidence.example}. Add quoted: true to take "
            "that quoting off, or quoted: false if the quotes belong to the sentences."
        )


@dataclass
class _QuotingEvidence:
    """Collects the signs that a file's quotes are, or are not, a spreadsheet's quoting."""

    example: str | None = None
    """This describes the first quoted cell."""
    has_literal_quote: bool = False
    """A quote stands where no spreadsheet would write one, which settles the question."""
    has_doubled_quote: bool = False
    has_quoted_comma: bool = False
    has_unquoted_comma: bool = False
    has_unquoted_text: bool = False
    """A cell other than a number has no quotes."""

    def add(self, number: int, cells: list[str]) -> None:
        """Take note of one row."""
        for padded_cell in cells:
            cell = padded_cell.strip()
            if not cell:
                continue
            if '"' not in cell:
                self.has_unquoted_comma |= "," in cell
                self.has_unquoted_text |= not cell.isdigit()
            elif _QUOTED_CELL.fullmatch(cell):
                if self.example is None:
                    self.example = f"line {number} has {cell[:60]}"
                self.has_doubled_quote |= '""' in cell[1:-1]
                self.has_quoted_comma |= "," in cell
            else:
                self.has_literal_quote = True

    @property
    def shows_quoting(self) -> bool:
        """Return whether quotes are doubled, or enclose all text, or enclose all commas."""
        if self.example is None:
            return False
        quotes_all_text = not self.has_unquoted_text
        quotes_all_commas = self.has_quoted_comma and not self.has_unquoted_comma
        return self.has_doubled_quote or quotes_all_text or quotes_all_commas
