"""A study's results as flat rows of unrounded numbers, for pandas and for table.csv."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TypeAlias

from pydantic import JsonValue

from jaxmt.evaluation.scores import signature_key
from jaxmt.reports.cells import format_settings, format_value
from jaxmt.reports.pipelines import describe_pipeline
from jaxmt.reports.view import View
from jaxmt.studies.results import RunResult, RunScores, Spread, VariantResult

Row: TypeAlias = dict[str, JsonValue]
"""The keys of a row depend on the study's metrics, directions and grid."""

_LEFT_OUT_OF_DIFFERENCES = ("seeds_needed", "test_set_variance")
_LEFT_OUT_OF_TRAININGS = {"environment", "curves", "in_force"}


def variant_rows(view: View) -> list[Row]:
    """Return a row for each variant. The keys of one direction start with it: `es-gn_chrf`."""
    rows = []
    for variant in view.study.variants:
        row = _design(variant) | _scores(view, variant)
        for part in view.directions:
            row |= _prefixed(f"{part.direction}_", _scores(part, variant))
        rows.append(row)
    return rows


def run_rows(view: View) -> list[Row]:
    """Return a row for each seed of each variant."""
    variants = {variant.name: variant for variant in view.study.variants}
    return [_run_row(view, variants[run.variant], run) for run in view.study.runs]


def _design(variant: VariantResult) -> Row:
    """Return all about a variant that does not depend on the test set."""
    row: Row = {
        "variant": variant.name,
        **_grid(variant),
        "changes": format_settings(variant.changes),
        "pipeline": describe_pipeline(variant) or None,
        "runs": variant.runs,
        "diverged": variant.diverged or None,
        "training_pairs": variant.training_pairs,
        "pairs_reached": variant.pairs_reached,
    }
    row = {key: value for key, value in row.items() if value is not None or key in variant.grid}
    costs = {
        "parameters": variant.parameters,
        "tokens": variant.tokens,
        "seconds": variant.seconds,
        "flops": variant.flops,
        "total_flops": variant.total_flops,
    }
    row |= _spreads(costs)
    if variant.tuning:
        row["tuned"] = format_settings(variant.tuning.chosen or {})
        row["tuned_at_edge"] = bool(variant.tuning.at_edge)
    return row


def _grid(variant: VariantResult) -> Row:
    """Return a variant's values of the grid's keys, with lists and mappings as text."""
    row: Row = {}
    for key, value in variant.grid.items():
        row[key] = format_value(value) if isinstance(value, list | dict) else value
    return row


def _scores(view: View, variant: VariantResult) -> Row:
    """Return a variant's scores, and its tests against the baseline."""
    if variant.name not in view.scores.variants:
        return {}
    scores = view.scores_of(variant)
    row: Row = {"seen_sentences": scores.seen_sentences}
    row |= _spreads(scores.scores)
    row |= _prefixed("no_unk_", _spreads(scores.no_unk))
    if scores.versus_baseline:
        row["compared_on"] = scores.versus_baseline.sentences
        for measure, difference in scores.versus_baseline.differences.items():
            for key, value in asdict(difference).items():
                if key not in _LEFT_OUT_OF_DIFFERENCES:
                    row[f"{measure}_{key}"] = value
    return row


def _spreads(spreads: Mapping[str, Spread | None]) -> Row:
    row: Row = {}
    for key, spread in spreads.items():
        if spread is None:
            continue
        row[key] = spread.mean
        row[f"{key}_sd"] = spread.sd
        if spread.low is not None:
            # `low` and `high` alone are the ends of a difference's interval.
            row[f"{key}_mean_low"] = spread.low
            row[f"{key}_mean_high"] = spread.high
    return row


def _run_row(view: View, variant: VariantResult, run: RunResult) -> Row:
    row: Row = {"variant": variant.name, **_grid(variant)}
    row |= run.model_dump(exclude={"training"}, exclude_defaults=True)
    if run.training:
        row |= run.training.model_dump(exclude=_LEFT_OUT_OF_TRAININGS)
    for part in view, *view.directions:
        prefix = f"{part.direction}_" if part.direction else ""
        for scores in part.scores_of(variant).runs:
            if scores.seed == run.seed:
                row |= _prefixed(prefix, _run_scores(scores))
    return row


def _run_scores(scores: RunScores) -> Row:
    row: Row = {**scores.scores}
    row |= {signature_key(name): text for name, text in scores.signatures.items()}
    row |= _prefixed("no_unk_", scores.no_unk)
    if scores.split_lines:
        row["split_lines"] = scores.split_lines
    return row


def _prefixed(prefix: str, row: Mapping[str, JsonValue]) -> Row:
    return {prefix + key: value for key, value in row.items()}
