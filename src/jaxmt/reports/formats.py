"""A study's tables as Markdown, LaTeX and CSV, with users' text kept as text."""

import csv
import io
import re
from collections.abc import Callable, Sequence

from jaxmt.reports import columns, findings, footnotes, tables
from jaxmt.reports.cells import WORD_HEADINGS, Cell, Table, one_line
from jaxmt.reports.latex_escaping import escape_latex
from jaxmt.reports.rows import variant_rows
from jaxmt.reports.view import View

_LONG_HEADINGS = ("Pipeline", "Settings")
"""In LaTeX, each of these gets a line of its own below its variant's."""


def to_markdown(view: View) -> str:
    """Return table.md: every column, and then the answer, the caveats and the notes."""
    names = [
        "grid",
        "runs",
        *columns.score_columns(view),
        *columns.perplexity_columns(),
        *columns.DESIGN_COLUMNS,
    ]
    all_tables = [
        tables.direction_table(view),
        columns.variant_table(view, names),
        tables.direction_test_table(view),
        tables.auxiliary_table(view),
    ]
    blocks = [_markdown_table(table) for table in all_tables if table]
    for note in findings.answer(view), *footnotes.caveats(view), *footnotes.notes(view):
        blocks.append(_escape_markdown(note))
    return "\n\n".join(blocks) + "\n"


def _markdown_table(table: Table) -> str:
    alignments = ["---" if heading in WORD_HEADINGS else "--:" for heading in table]
    header, *body = _text_rows(table, _markdown_cell)
    lines = [f"| {' | '.join(header)} |", f"|{'|'.join(alignments)}|"]
    for row in body:
        lines.append(f"| {' | '.join(row)} |")
    return "\n".join(lines)


def _markdown_cell(cell: Cell) -> str:
    text = _escape_markdown(cell.text)
    return f"**{text}**" if cell.significant else text


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", one_line(text))


def to_latex(view: View, names: Sequence[str] = ()) -> str:
    """Return table.tex. Without `names`, it shows the measure and all that differs."""
    differing = columns.differing_columns(view)
    score, difference, p_value = columns.tested_columns(view.measure)
    if not names:
        scores = ["directions", "mean"] if view.directions else [score]
        names = ["grid", *scores, difference, p_value, *differing]
    caveats = footnotes.caveats(view)
    grid = [] if "grid" in names else view.study.grid
    hidden = [name for name in [*grid, *differing] if name not in names]
    if hidden:
        caveats.append(f"The variants also differ in: {', '.join(hidden)}.")

    lines = [r"% Needs \usepackage{booktabs}."]
    lines += [f"% {one_line(note)}" for note in footnotes.notes(view)]
    lines += _latex_table(columns.variant_table(view, names), caveats)
    direction_tests = tables.direction_test_table(view)
    if direction_tests and difference in names:
        lines += ["", r"\medskip", *_latex_table(direction_tests, [])]
    return "\n".join(lines) + "\n"


def _latex_table(table: Table, caveats: Sequence[str]) -> list[str]:
    long_columns = [cells for heading, cells in table.items() if heading in _LONG_HEADINGS]
    table = {heading: cells for heading, cells in table.items() if heading not in _LONG_HEADINGS}
    width = len(table)
    alignments = "".join("l" if heading in WORD_HEADINGS else "r" for heading in table)
    header, *body = _text_rows(table, _latex_cell)

    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule", _latex_row(header), r"\midrule"]
    for index, row in enumerate(body):
        lines.append(_latex_row(row))
        for cells in long_columns:
            if cells[index].text:
                lines.append(_latex_note(cells[index].text, width, indent=r"\quad "))
    lines.append(r"\bottomrule")
    lines += [_latex_note(caveat, width) for caveat in caveats]
    return [*lines, r"\end{tabular}"]


def _latex_cell(cell: Cell) -> str:
    text = escape_latex(one_line(cell.text))
    return rf"\textbf{{\boldmath {text}}}" if cell.significant else text


def _latex_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_note(text: str, width: int, indent: str = "") -> str:
    """Return a row of small text that spans all `width` columns."""
    content = r"\raggedright\footnotesize " + indent + escape_latex(one_line(text))
    return rf"\multicolumn{{{width}}}{{p{{0.9\linewidth}}}}{{{content}}} \\"


def to_csv(view: View) -> str:
    """Return table.csv: one row of unrounded numbers for each variant."""
    rows = variant_rows(view)
    keys = dict.fromkeys(key for row in rows for key in row)
    output = io.StringIO()
    writer = csv.DictWriter(output, keys, lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({key: _escape_formula(value) for key, value in row.items()})
    return output.getvalue()


def _escape_formula(value: object) -> object:
    """Keep a spreadsheet from running a name such as "=1+1" or "-dropout" as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def _text_rows(table: Table, format_cell: Callable[[Cell], str]) -> list[list[str]]:
    """Return the table row by row, starting with its headings."""
    rows = [[format_cell(Cell(heading)) for heading in table]]
    for cells in zip(*table.values(), strict=True):
        rows.append([format_cell(cell) for cell in cells])
    return rows
