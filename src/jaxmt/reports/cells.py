"""Table cells, and how numbers and settings are written in them."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from jaxmt.evaluation.groups import Difference
from jaxmt.studies.results import Spread

WORD_HEADINGS = ("Variant", "Variants", "Model", "Direction", "Pipeline", "Settings")
"""These columns hold words, which align left. All others hold numbers."""
_SI_PREFIXES = ("", "k", "M", "G", "T", "P", "E", "Z")


class Cell(NamedTuple):
    """A cell holds plain text, which each output format escapes in its own way."""

    text: str
    significant: bool = False
    """A significant difference is shown in bold, and nothing else is."""


Table: TypeAlias = dict[str, list[Cell]]
"""A table maps each column's heading to its cells."""


def table_of(rows: Iterable[Mapping[str, Cell]]) -> Table:
    """Return a table of these rows, which all have the same headings, without empty columns."""
    table: Table = {}
    for row in rows:
        for heading, cell in row.items():
            table.setdefault(heading, []).append(cell)
    return {heading: cells for heading, cells in table.items() if has_content(cells)}


def has_content(cells: list[Cell]) -> bool:
    """Return whether any cell of a column has text."""
    return any(cell.text for cell in cells)


def one_line(text: str) -> str:
    """Return a text with one space in place of each run of white space."""
    return " ".join(text.split())


def format_mean_and_sd(spread: Spread | None, decimals: int = 2) -> str:
    """Return a mean over seeds as in "29.32 ± 0.41". One seed has no standard deviation."""
    if spread is None:
        return ""
    mean = f"{spread.mean:.{decimals}f}"
    if spread.sd is None:
        return mean
    return f"{mean} ± {spread.sd:.{decimals}f}"


def format_mean_and_interval(spread: Spread | None, decimals: int) -> str:
    """Return a mean as in "29.32 [28.10, 30.54]". † marks an interval from one seed."""
    if spread is None:
        return ""
    mean = f"{spread.mean:.{decimals}f}"
    if spread.low is None:
        return mean
    interval = f"[{spread.low:.{decimals}f}, {spread.high:.{decimals}f}]".replace("-", "−")
    return f"{mean} {interval}{'†' if spread.sd is None else ''}"


def format_signed(number: float, decimals: int = 2) -> str:
    """Return a number with its sign, using a true minus sign in place of a hyphen."""
    return f"{number:+.{decimals}f}".replace("-", "−")


def format_amount(number: float) -> str:
    """Return three significant digits and an SI prefix, as in "1.20M"."""
    rounded = float(f"{number:.3g}")  # Round first, so that 999,999 becomes 1.00M.
    digits = len(f"{rounded:.0f}")
    power = min((digits - 1) // 3, len(_SI_PREFIXES) - 1)
    mantissa = f"{number / 1000**power:#.3g}".rstrip(".")
    return mantissa + _SI_PREFIXES[power]


def format_value(value: object) -> str:
    """Return the value of a config key as YAML would take it."""
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def format_settings(settings: Mapping[str, object]) -> str:
    """Return config keys and values on one line, as in "model.heads: 1; train.steps: 500"."""
    return "; ".join(f"{key}: {format_value(value)}" for key, value in settings.items())


def difference_cell(difference: Difference | None, decimals: int, on_subset: bool) -> Cell:
    """Return a difference with its confidence interval.

    † marks an interval that leaves out seed variation. ‡ marks a test on a subset of the sentences.
    """
    subset_mark = "‡" if on_subset else ""
    if difference is None:
        return Cell(subset_mark)
    text = format_signed(difference.difference, decimals)
    if difference.low is not None and difference.high is not None:
        low = format_signed(difference.low, decimals)
        high = format_signed(difference.high, decimals)
        text += f" [{low}, {high}]{_seed_mark(difference)}"
    return Cell(text + subset_mark, bool(difference.significant))


def p_value_cell(difference: Difference | None) -> Cell:
    """Return a difference's p-value, or an empty cell if it has none."""
    if difference is None or difference.p_value is None:
        return Cell("")
    text = "<0.001" if difference.p_value < 0.001 else f"{difference.p_value:.3f}"
    return Cell(text + _seed_mark(difference))


def _seed_mark(difference: Difference) -> str:
    return "" if difference.covers_seeds else "†"
