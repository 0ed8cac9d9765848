"""A study's main table as Markdown, LaTeX and CSV, with users' text kept as text."""

import csv
import io
import re
from collections.abc import Callable, Sequence

from jaxmt.reports import findings, footnotes
from jaxmt.reports.cells import Cell, Table
from jaxmt.reports.columns import (
    BLEU_COLUMNS,
    COST_COLUMNS,
    PERPLEXITY_COLUMNS,
    differing_columns,
    variant_table,
)
from jaxmt.reports.latex_escaping import escape_latex
from jaxmt.reports.results import StudyRecord
from jaxmt.reports.tables import variant_rows

_MARKDOWN_COLUMNS = (
    "runs",
    *BLEU_COLUMNS,
    "detectable",
    "no-unk",
    "chrf",
    *PERPLEXITY_COLUMNS,
    *COST_COLUMNS,
    "seconds",
    "settings",
)


def to_markdown(results: StudyRecord) -> str:
    """Return table.md: every column, and then the answer, the caveats and the notes."""
    table = variant_table(results, _MARKDOWN_COLUMNS)
    alignments = ["---" if heading in ("Variant", "Settings") else "--:" for heading in table]
    header, *body = _text_rows(table, _markdown_cell)
    lines = [f"| {' | '.join(header)} |", f"|{'|'.join(alignments)}|"]
    for row in body:
        lines.append(f"| {' | '.join(row)} |")
    for note in findings.answer(results), *footnotes.caveats(results), *footnotes.notes(results):
        lines += ["", _escape_markdown(note)]
    return "\n".join(lines) + "\n"


def _markdown_cell(cell: Cell) -> str:
    text = _escape_markdown(cell.text)
    return f"**{text}**" if cell.significant else text


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", _one_line(text))


def to_latex(results: StudyRecord, columns: Sequence[str] = ()) -> str:
    """Return table.tex. Without `columns`, it shows BLEU and whatever the variants differ in."""
    differing = differing_columns(results)
    if not columns:
        columns = (*BLEU_COLUMNS, *differing)
    table = variant_table(results, columns)
    caveats = footnotes.caveats(results)
    hidden = [name for name in differing if name not in columns]
    if hidden:
        caveats.append(f"The variants also differ in: {', '.join(hidden)}.")

    # Settings are long, so they get a line of their own below the variant's.
    settings = table.pop("Settings", None)
    width = len(table)
    header, *body = _text_rows(table, _latex_cell)

    lines = [r"% Needs \usepackage{booktabs}."]
    lines += [f"% {_one_line(note)}" for note in footnotes.notes(results)]
    lines.append(r"\begin{tabular}{l" + "r" * (width - 1) + "}")
    lines += [r"\toprule", _latex_row(header), r"\midrule"]
    for index, row in enumerate(body):
        lines.append(_latex_row(row))
        if settings and settings[index].text:
            lines.append(_latex_note(settings[index].text, width, indent=r"\quad "))
    lines.append(r"\bottomrule")
    lines += [_latex_note(caveat, width) for caveat in caveats]
    lines.append(r"\end{tabular}")
    return "\n".join(lines) + "\n"


def _latex_cell(cell: Cell) -> str:
    text = escape_latex(_one_line(cell.text))
    return rf"\textbf{{\boldmath {text}}}" if cell.significant else text


def _latex_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_note(text: str, width: int, indent: str = "") -> str:
    """Return a row of small text that spans all `width` columns."""
    content = r"\raggedright\footnotesize " + indent + escape_latex(_one_line(text))
    return rf"\multicolumn{{{width}}}{{p{{0.9\linewidth}}}}{{{content}}} \\"


def to_csv(results: StudyRecord) -> str:
    """Return table.csv: one row of unrounded numbers for each variant."""
    rows = variant_rows(results)
    keys: list[str] = []
    for row in rows:
        keys += [key for key in row if key not in keys]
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


def _one_line(text: str) -> str:
    return " ".join(text.split())
