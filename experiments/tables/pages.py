"""Puts the tables into the pages."""

import re

# Importing a module registers its tables.
from experiments.tables import analysis, headlines, runs, speed, studies  # noqa: F401
from experiments.tables.registry import EXPERIMENTS, TABLES

ROOT = EXPERIMENTS.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MARKED_TABLE = re.compile(r"^<!-- table: (\w+) -->\n(\|.*\n)*", re.MULTILINE)
NUMBER = re.compile(r"\**[+−<]?\d|$")


def with_current_tables(text):
    """Return a page's text with each marked table written afresh."""
    return MARKED_TABLE.sub(_marked_table, text)


def _marked_table(match):
    name = match[1]
    rows = list(TABLES[name]())
    return f"<!-- table: {name} -->\n{markdown(rows)}"


def markdown(rows):
    """Return rows as a Markdown table, in which columns of numbers align right."""
    headings = list(rows[0])
    rules = []
    for heading in headings:
        has_only_numbers = all(NUMBER.match(str(row[heading])) for row in rows)
        rules.append("--:" if has_only_numbers else "---")
    lines = [_line(headings), f"|{'|'.join(rules)}|\n"]
    lines += [_line([row[heading] for heading in headings]) for row in rows]
    return "".join(lines)


def _line(cells):
    padded = [f" {cell} " if cell != "" else " " for cell in cells]
    return f"|{'|'.join(padded)}|\n"
