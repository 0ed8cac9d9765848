"""A study's table as Markdown, LaTeX and CSV, with its text kept as text."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from jaxmt.reports import findings, tables
from jaxmt.studies.stored import Record

SCORES = "bleu", "bleu-difference", "bleu-p"
PERPLEXITIES = tuple(
    f"{x}{part}"
    for x in ("perplexity", "character-perplexity")
    for part in ("", "-difference", "-p")
)

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
    },
    **{
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        '"': r"\texttt{\char34}",
    },
    **{
        "-": "-{}",
        "`": "{}`{}",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "−": "$-$",
        "ς": r"$\varsigma$",
        "ο": "$o$",
    },
    **{character: character for character in "ßøØæÆœŒłŁı–—‘’“”…°§¡¿"},
    **{
        "±": r"$\pm$",
        "×": r"$\times$",
        "·": r"$\cdot$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "≠": r"$\neq$",
    },
    **{"≈": r"$\approx$", "→": r"$\to$", "←": r"$\gets$", "∞": r"$\infty$", "√": r"$\surd$"},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)),
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)


def _rows(table: tables.Table, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    def written(cell: tables.Cell) -> str:
        return bold % escape(cell.text) if cell.significant else escape(cell.text)

    return [
        list(map(escape, table)),
        *(list(map(written, row)) for row in zip(*table.values(), strict=True)),
    ]


def markdown(results: Record) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))

    columns = (
        "runs",
        *SCORES,
        "detectable",
        "no-unk",
        "chrf",
        *PERPLEXITIES,
        *tables.EFFORT,
        "seconds",
        "settings",
    )
    table = tables.table(results, columns)
    header, *body = ("| " + " | ".join(cells) + " |" for cells in _rows(table, escape, "**%s**"))
    rule = "|" + "".join(
        "---|" if heading in ("Variant", "Settings") else "--:|" for heading in table
    )
    notes = findings.answer(results), *findings.caveats(results), *findings.notes(results)
    return "\n".join([header, rule, *body, *(f"\n{escape(note)}" for note in notes)]) + "\n"


def _latex_letter(letter: str) -> str:
    """What pdflatex can set with no package. Of any other script's letters it shows the number."""
    if letter in _LATEX or (letter.isascii() and letter.isprintable()):
        return _LATEX.get(letter, letter)
    base, *marks = list(unicodedata.normalize("NFKD", letter))
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(base, "")):
        name = greek[2].replace("LAMDA", "LAMBDA").lower()
        if base in _LATEX or "α" <= base.lower() <= "ω":
            return _LATEX.get(base, f"$\\{name if greek[1] == 'SMALL' else name.title()}$")
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    if "<super>" in (kind := unicodedata.decomposition(letter)) or "<sub>" in kind:
        return f"\\text{'super' if '<super>' in kind else 'sub'}script{{{_latex_letter(base)}}}"
    return f"{{\\tiny U+{ord(letter):04X}}}"


def latex(results: Record, columns: Sequence[str] = ()) -> str:
    def escape(text: str) -> str:
        return "".join(map(_latex_letter, unicodedata.normalize("NFC", " ".join(text.split()))))

    differing = tables.differing(results)
    table, caveats = (
        tables.table(results, columns or (*SCORES, *differing)),
        findings.caveats(results),
    )
    if hidden := [name for name in differing if columns and name not in columns]:
        caveats.append(f"The variants also differ in: {', '.join(hidden)}.")
    # Settings are long, so they get a line of their own below the variant's.
    changes, width = table.pop("Settings", None), len(table)
    header, *body = (
        " & ".join(cells) + r" \\" for cells in _rows(table, escape, r"\textbf{\boldmath %s}")
    )

    def across(text: str, indent: str = "") -> str:
        return rf"\multicolumn{{{width}}}{{p{{0.9\linewidth}}}}{{\raggedright\footnotesize {indent}{escape(text)}}} \\"

    if changes:
        body = [
            f"{row}\n{across(x.text, chr(92) + 'quad ')}" if x.text else row
            for row, x in zip(body, changes, strict=True)
        ]
    comments = (
        f"% {' '.join(note.split())}"
        for note in (r"Needs \usepackage{booktabs}.", *findings.notes(results))
    )
    begin = r"\begin{tabular}{l" + "r" * (width - 1) + "}"
    lines = (
        *comments,
        begin,
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        *map(across, caveats),
    )
    return "\n".join([*lines, r"\end{tabular}"]) + "\n"


def comma_separated(results: Record) -> str:
    def as_text(
        value: Any,
    ) -> Any:  # a spreadsheet would run a name such as "=1+1" or "-dropout" as a formula
        return (
            f"'{value}"
            if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
            else value
        )

    table, text = tables.variant_rows(results), io.StringIO()
    writer = csv.DictWriter(
        text, list({key: None for row in table for key in row}), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows({key: as_text(value) for key, value in row.items()} for row in table)
    return text.getvalue()
