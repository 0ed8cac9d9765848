"""Table cells, and how numbers and settings are written in them."""

import json
from typing import NamedTuple, TypeAlias

from jaxmt.reports.results import StudyRecord

_SI_PREFIXES = ("", "k", "M", "G", "T", "P", "E", "Z")


class Cell(NamedTuple):
    """A cell holds plain text, which each output format escapes in its own way."""

    text: str
    significant: bool = False
    """A significant difference is shown in bold, and nothing else is."""


Table: TypeAlias = dict[str, list[Cell]]
"""A table maps each column's heading to its cells."""


def has_content(cells: list[Cell]) -> bool:
    """Return whether any cell of a column has text."""
    return any(cell.text for cell in cells)


def decimals_for(measure: str) -> int:
    """Return the number of decimal places that a measure is shown with."""
    return 3 if measure == "character_perplexity" else 2


def format_mean_and_sd(summary: StudyRecord | None, decimals: int = 2) -> str:
    """Return a mean over seeds as in "29.32 ± 0.41". One seed has no standard deviation."""
    if not summary:
        return ""
    mean = f"{summary['mean']:.{decimals}f}"
    if summary["sd"] is None:
        return mean
    return f"{mean} ± {summary['sd']:.{decimals}f}"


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


def format_settings(settings: StudyRecord) -> str:
    """Return config keys and values on one line, as in "model.heads: 1; train.steps: 500"."""
    parts = []
    for key, value in settings.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        parts.append(f"{key}: {text}")
    return "; ".join(parts)


def difference_cell(comparison: StudyRecord | None, measure: str, on_subset: bool) -> Cell:
    """Return a difference with its confidence interval.

    † marks an interval that leaves out seed variation. ‡ marks a test on a subset of the sentences.
    """
    subset_mark = "‡" if on_subset else ""
    if not comparison:
        return Cell(subset_mark)
    decimals = decimals_for(measure)
    text = format_signed(comparison["difference"], decimals)
    if comparison["low"] is not None:
        low = format_signed(comparison["low"], decimals)
        high = format_signed(comparison["high"], decimals)
        text += f" [{low}, {high}]{_seed_mark(comparison)}"
    return Cell(text + subset_mark, bool(comparison["significant"]))


def p_value_cell(comparison: StudyRecord | None) -> Cell:
    """Return a difference's p-value, or an empty cell if it has none."""
    if not comparison or comparison["p_value"] is None:
        return Cell("")
    p_value = comparison["p_value"]
    text = "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
    return Cell(text + _seed_mark(comparison))


def _seed_mark(comparison: StudyRecord) -> str:
    return "" if comparison["covers_seeds"] else "†"
