"""A study's further tables: by length, of trials, of pairs, of curves, and for programs."""

import math
from collections.abc import Iterable, Sequence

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
from jaxmt.reports.curves import Curve
from jaxmt.reports.results import MEASURE_LABELS, StudyRecord, tuned_variants

LISTED_POINTS = 6
_COUNT_KEYS = ("training_pairs", "pairs_reached", "seen_sentences", "compared_on", "diverged")
_KEYS_LEFT_OUT_OF_ROWS = ("seeds_needed", "test_set_variance")


def length_table(results: StudyRecord) -> Table:
    """Return each variant's BLEU in each band of source lengths."""
    variants = [variant for variant in results["variants"] if variant["runs"]]
    table = {"Variant": [Cell(variant["name"]) for variant in variants]}
    for index, band in enumerate(results["length_bands"]):
        heading = f"{band['words']} (n = {band['sentences']})"
        scores = [variant["bleu_by_length"][index] for variant in variants]
        table[heading] = [Cell(format_mean_and_sd(score, decimals=1)) for score in scores]
    return table


def trial_table(results: StudyRecord) -> Table:
    """Return every tuned variant's trials, with their validation scores."""
    table: Table = {}
    for variant in tuned_variants(results):
        for trial in variant["tuning"]["trials"]:
            for heading, text in _trial_row(variant, trial).items():
                table.setdefault(heading, []).append(Cell(text))
    return table


def _trial_row(variant: StudyRecord, trial: StudyRecord) -> dict[str, str]:
    row = {"Variant": variant["name"], "Settings": format_settings(trial["settings"])}
    for measure in "bleu", "chrf", "character_perplexity":
        score = f"{trial[measure]:.{decimals_for(measure)}f}" if measure in trial else ""
        row[MEASURE_LABELS[measure]] = score
    row["Outcome"] = _trial_outcome(variant["tuning"], trial)
    return row


def _trial_outcome(tuning: StudyRecord, trial: StudyRecord) -> str:
    if trial["settings"] == tuning["chosen"]:
        return "chosen, at the edge" if tuning["at_edge"] else "chosen"
    return "" if trial["status"] == "done" else trial["status"]


def pair_table(
    results: StudyRecord, pairs: Sequence[StudyRecord], measures: Iterable[str]
) -> Table:
    """Return the difference and its p-value for each pair of variants, in each measure."""
    table: Table = {"Variants": []}
    for pair in pairs:
        first, second = pair["variants"]
        table["Variants"].append(Cell(f"{second} − {first}"))

    for measure in measures:
        differences = []
        p_values = []
        for pair in pairs:
            comparison = pair["differences"].get(measure)
            on_subset = pair["sentences"] < results["test_sentences"]
            differences.append(difference_cell(comparison, measure, on_subset))
            p_values.append(p_value_cell(comparison))
        if has_content(differences):
            table[f"Δ {MEASURE_LABELS[measure]}"] = differences
            table[f"p, {MEASURE_LABELS[measure]}"] = p_values
    return table


def curve_table(curves: list[Curve]) -> Table:
    """Return a few evenly spaced points of each curve, ending with its last."""
    table = {"Variant": [Cell(curve.name) for curve in curves]}
    longest = max((len(curve.x) for curve in curves), default=0)
    count = min(LISTED_POINTS, longest)
    for number in range(1, count + 1):
        share = number / count
        table[f"{share:.0%} through"] = [_point_cell(curve, share) for curve in curves]
    return table


def _point_cell(curve: Curve, share: float) -> Cell:
    # The small term keeps a rounding error from moving a whole number up to the next point.
    index = math.ceil(share * len(curve.x) - 1e-9) - 1
    return Cell(f"{curve.mean[index]:.2f} at {format_amount(curve.x[index])}")


def variant_rows(results: StudyRecord) -> list[StudyRecord]:
    """Return one flat row of unrounded numbers for each variant, for programs to read."""
    return [_variant_row(variant) for variant in results["variants"]]


def _variant_row(variant: StudyRecord) -> StudyRecord:
    row = {
        "variant": variant["name"],
        "changes": format_settings(variant["changes"]),
        "runs": variant["runs"],
    }
    row |= {key: variant[key] for key in _COUNT_KEYS if key in variant}
    for key, value in variant.items():
        if isinstance(value, dict) and "mean" in value:
            row[key] = value["mean"]
            row[f"{key}_sd"] = value["sd"]
    for measure, comparison in variant["versus_baseline"].items():
        for key, value in comparison.items():
            if key not in _KEYS_LEFT_OUT_OF_ROWS:
                row[f"{measure}_{key}"] = value
    tuning = variant.get("tuning")
    if tuning:
        row["tuned"] = format_settings(tuning["chosen"] or {})
        row["tuned_at_edge"] = bool(tuning["at_edge"])
    return row
