"""The columns of a study's main table, which has one row for each variant."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from jaxmt.errors import JaxmtError, suggest
from jaxmt.reports.cells import (
    Cell,
    Table,
    decimals_for,
    difference_cell,
    format_amount,
    format_mean_and_sd,
    format_settings,
    has_content,
    p_value_cell,
)
from jaxmt.reports.results import MEASURE_LABELS, StudyRecord, is_compared_on_subset

BLEU_COLUMNS = ("bleu", "bleu-difference", "bleu-p")
PERPLEXITY_COLUMNS = (
    "perplexity",
    "perplexity-difference",
    "perplexity-p",
    "character-perplexity",
    "character-perplexity-difference",
    "character-perplexity-p",
)
COST_COLUMNS = ("pairs", "reached", "tokens", "parameters", "flops")


class Column(NamedTuple):
    """A column has a heading, and makes one cell for each variant."""

    heading: str
    make_cell: Callable[[StudyRecord, StudyRecord], Cell]
    """This takes the study's results and one variant."""


def variant_table(results: StudyRecord, names: Iterable[str]) -> Table:
    """Return the named columns after the variants' names. Empty columns are left out."""
    one_line_names = [" ".join(variant["name"].split()) for variant in results["variants"]]
    table = {"Variant": [Cell(name) for name in one_line_names]}
    for name in names:
        if name not in _COLUMNS:
            raise JaxmtError(f"Unknown column '{name}'. {suggest(name, _COLUMNS)}")
        cells = _cells_of(results, name)
        if has_content(cells):
            table[_COLUMNS[name].heading] = cells
    return table


def differing_columns(results: StudyRecord) -> list[str]:
    """Return the names of the cost and settings columns in which the variants differ."""
    names = []
    for name in COST_COLUMNS:
        texts = {cell.text for cell in _cells_of(results, name) if cell.text}
        if len(texts) > 1:
            names.append(name)
    if any(variant["changes"] for variant in results["variants"]):
        names.append("settings")
    return names


def _cells_of(results: StudyRecord, name: str) -> list[Cell]:
    make_cell = _COLUMNS[name].make_cell
    return [make_cell(results, variant) for variant in results["variants"]]


def _runs(results: StudyRecord, variant: StudyRecord) -> Cell:
    return Cell(f"{variant['runs']}/{len(results['seeds'])}")


def _score(measure: str, results: StudyRecord, variant: StudyRecord) -> Cell:
    is_measured = any(measure in other for other in results["variants"])
    if is_measured and "diverged" in variant:
        return Cell("Diverged")
    return Cell(format_mean_and_sd(variant.get(measure), decimals_for(measure)))


def _difference(measure: str, results: StudyRecord, variant: StudyRecord) -> Cell:
    comparison = variant["versus_baseline"].get(measure)
    return difference_cell(comparison, measure, is_compared_on_subset(results, variant))


def _p_value(measure: str, results: StudyRecord, variant: StudyRecord) -> Cell:
    return p_value_cell(variant["versus_baseline"].get(measure))


def _detectable(results: StudyRecord, variant: StudyRecord) -> Cell:
    comparison = variant["versus_baseline"].get("bleu", {})
    size = comparison.get("smallest_detectable")
    return Cell("" if size is None else f"{size:.2f}")


def _bleu_without_unknown_words(results: StudyRecord, variant: StudyRecord) -> Cell:
    return Cell(format_mean_and_sd(variant.get("no_unk_bleu")))


def _training_pairs(results: StudyRecord, variant: StudyRecord) -> Cell:
    if "training_pairs" not in variant:
        return Cell("")
    return Cell(f"{variant['training_pairs']:,}")


def _pairs_reached(results: StudyRecord, variant: StudyRecord) -> Cell:
    """Count the pairs that training got to, but only if some variant did not get to all of its."""
    counted = [other for other in results["variants"] if "pairs_reached" in other]
    any_fell_short = any(other["pairs_reached"] < other["training_pairs"] for other in counted)
    if not any_fell_short or "pairs_reached" not in variant:
        return Cell("")
    return Cell(f"{variant['pairs_reached']:,}")


def _mean_amount(key: str, results: StudyRecord, variant: StudyRecord) -> Cell:
    if key not in variant:
        return Cell("")
    return Cell(format_amount(variant[key]["mean"]))


def _seconds(results: StudyRecord, variant: StudyRecord) -> Cell:
    if "seconds" not in variant:
        return Cell("")
    return Cell(f"{variant['seconds']['mean']:,.0f}")


def _settings(results: StudyRecord, variant: StudyRecord) -> Cell:
    is_baseline = variant["name"] == results["baseline"]
    settings = results["baseline_settings"] if is_baseline else variant["changes"]
    return Cell(format_settings(settings))


def _measure_columns() -> dict[str, Column]:
    """Return three columns for each measure: its score, its difference and its p-value."""
    columns = {}
    for measure, label in MEASURE_LABELS.items():
        name = measure.replace("_", "-")
        inline = label if measure in ("bleu", "chrf") else label.lower()
        p_heading = "p" if measure == "bleu" else f"p, {inline}"
        columns[name] = Column(label, partial(_score, measure))
        columns[f"{name}-difference"] = Column(
            f"Δ {inline} [95% CI]", partial(_difference, measure)
        )
        columns[f"{name}-p"] = Column(p_heading, partial(_p_value, measure))
    return columns


# The keys are the names that `jaxmt report --columns` takes.
_COLUMNS = {
    "runs": Column("Runs", _runs),
    **_measure_columns(),
    "detectable": Column("Detectable", _detectable),
    "no-unk": Column("BLEU, no UNK", _bleu_without_unknown_words),
    "pairs": Column("Pairs", _training_pairs),
    "reached": Column("Pairs reached", _pairs_reached),
    "tokens": Column("Tokens", partial(_mean_amount, "tokens")),
    "parameters": Column("Parameters", partial(_mean_amount, "parameters")),
    "flops": Column("FLOPs", partial(_mean_amount, "flops")),
    "seconds": Column("Seconds", _seconds),
    "settings": Column("Settings", _settings),
}
