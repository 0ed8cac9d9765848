"""A study's tables for people: of scores, directions, lengths, trials, pairs and curves."""

import math
from collections.abc import Iterable, Sequence

from jaxmt.reports import columns
from jaxmt.reports.cells import (
    Cell,
    Table,
    difference_cell,
    format_amount,
    format_mean_and_sd,
    format_settings,
    one_line,
    p_value_cell,
    table_of,
)
from jaxmt.reports.curves import Curve
from jaxmt.reports.view import View
from jaxmt.studies.results import Comparison, Trial, Tuning

LISTED_POINTS = 6


def score_table(view: View, detectable: bool = True) -> Table:
    """Return the scores and tests of the variants that translate the whole set, if any do."""
    if not view.variants:
        return {}
    names = ["grid", "runs", *columns.score_columns(view, detectable)]
    return columns.variant_table(view, names, view.variants)


def perplexity_table(view: View) -> Table:
    """Return the perplexities of the variants that translate the whole set, if any do."""
    if not view.variants:
        return {}
    return columns.variant_table(view, columns.perplexity_columns(), view.variants)


def direction_table(view: View) -> Table:
    """Return the study's measure for every variant and direction, or nothing for one direction."""
    if not view.directions:
        return {}
    return columns.variant_table(view, ["grid", "runs", "directions", "mean"])


def all_scores_table(view: View) -> Table:
    """Return every measure of every variant in each of its directions."""
    rows = []
    for variant in view.study.variants:
        for part in view.directions:
            if not part.spread(variant) or variant.diverged:
                continue
            row = {"Variant": Cell(one_line(variant.name)), "Direction": Cell(str(part.direction))}
            for measure in view.study.measures:
                text = format_mean_and_sd(part.spread(variant, measure), view.decimals(measure))
                row[view.label(measure)] = Cell(text)
            rows.append(row)
    return table_of(rows)


def direction_test_table(view: View) -> Table:
    """Return the tests against the baseline that are made on single directions.

    Those are made where the baseline or the variant does not translate the whole set.
    """
    rows = []
    for variant in view.study.variants:
        for part in view.directions:
            comparison = part.versus_baseline(variant)
            if comparison is None:
                continue
            difference = part.difference(variant)
            on_subset = part.is_on_subset(comparison)
            row = {
                "Variant": Cell(one_line(variant.name)),
                "Direction": Cell(str(part.direction)),
                f"Δ {view.label()} [95% CI]": difference_cell(
                    difference, part.decimals(), on_subset
                ),
                "p": p_value_cell(difference),
            }
            rows.append(row)
    return table_of(rows)


def auxiliary_table(view: View) -> Table:
    """Return what the auxiliary models are and what they cost, or nothing if there are none."""
    if not view.study.auxiliary:
        return {}
    names = ["runs", *columns.DESIGN_COLUMNS]
    table = columns.variant_table(view, names, view.study.auxiliary)
    return {"Model": table.pop("Variant"), **table}


def length_table(view: View) -> Table:
    """Return each variant's score in each band of source lengths."""
    rows = []
    for variant in view.variants:
        spreads = view.scores_of(variant).by_length
        if not spreads:
            continue
        row = {"Variant": Cell(variant.name)}
        for band, spread in zip(view.scores.length_bands, spreads, strict=True):
            text = format_mean_and_sd(spread, view.decimals() - 1)
            row[f"{band.label} (n = {band.sentences})"] = Cell(text)
        rows.append(row)
    return table_of(rows)


def trial_table(view: View) -> Table:
    """Return every tuned model's trials, with their validation scores."""
    rows = []
    for variant in [*view.study.variants, *view.study.auxiliary]:
        if variant.tuning:
            for trial in variant.tuning.trials:
                rows.append(_trial_row(view, variant.name, variant.tuning, trial))
    return table_of(rows)


def _trial_row(view: View, name: str, tuning: Tuning, trial: Trial) -> dict[str, Cell]:
    row = {"Variant": Cell(name), "Settings": Cell(format_settings(trial.settings))}
    for measure in *view.metrics, "character_perplexity":
        score = trial.scores.get(measure)
        text = "" if score is None else f"{score:.{view.decimals(measure)}f}"
        row[view.label(measure)] = Cell(text)
    row["Outcome"] = Cell(_trial_outcome(tuning, trial))
    return row


def _trial_outcome(tuning: Tuning, trial: Trial) -> str:
    if trial.settings == tuning.chosen:
        return "chosen, at the edge" if tuning.at_edge else "chosen"
    return "" if trial.status == "done" else trial.status


def all_pairs(view: View) -> list[tuple[View, Comparison]]:
    """Return every comparison of two variants, with the sentences that it was made on."""
    return [(part, pair) for part in [view, *view.directions] for pair in part.scores.pairs]


def pair_table(pairs: Iterable[tuple[View, Comparison]], measures: Sequence[str]) -> Table:
    """Return the difference and its p-value for each pair of variants, in each measure."""
    rows = []
    for view, pair in pairs:
        first, second = pair.variants
        row = {"Variants": Cell(f"{second} − {first}"), "Direction": Cell(view.direction or "")}
        for measure in measures:
            difference = pair.differences.get(measure)
            label = view.label(measure)
            decimals = view.decimals(measure)
            row[f"Δ {label}"] = difference_cell(difference, decimals, view.is_on_subset(pair))
            row[f"p, {label}"] = p_value_cell(difference)
        rows.append(row)
    return table_of(rows)


def curve_table(curves: list[Curve], decimals: int = 2) -> Table:
    """Return a few evenly spaced points of each curve, ending with its last."""
    longest = max((len(curve.x) for curve in curves), default=0)
    count = min(LISTED_POINTS, longest)
    rows = []
    for curve in curves:
        row = {"Variant": Cell(curve.name)}
        for number in range(1, count + 1):
            share = number / count
            row[f"{share:.0%} through"] = _point_cell(curve, share, decimals)
        rows.append(row)
    return table_of(rows)


def _point_cell(curve: Curve, share: float, decimals: int) -> Cell:
    # The small term keeps a rounding error from moving a whole number up to the next point.
    index = math.ceil(share * len(curve.x) - 1e-9) - 1
    return Cell(f"{curve.mean[index]:.{decimals}f} at {format_amount(curve.x[index])}")
