"""The lines of a scaling plot: a measure against a size, a cost or any config key."""

import json
import math
from typing import NamedTuple

import numpy as np
from pydantic import JsonValue

from jaxmt.errors import JaxmtError, suggest
from jaxmt.reports.cells import format_amount, format_value
from jaxmt.reports.curves import Curve, distinct_values, is_number
from jaxmt.reports.findings import join_names
from jaxmt.reports.view import View
from jaxmt.studies.results import Settings, StudyResults, VariantResult

VARIANT = "variant"
"""As a key, this stands for the entry of `variants` that was crossed with the grid."""
_AMOUNT_LABELS = {
    "pairs": "Training pairs",
    "parameters": "Parameters",
    "flops": "Training FLOPs",
    "tokens": "Target tokens",
    "seconds": "Training seconds",
}


class Scaling(NamedTuple):
    """This asks for a plot of `measure` against the key `x`, with a line for each value of `by`."""

    measure: str
    x: str
    by: str | None = None


class PointLabel(NamedTuple):
    """This is a text to stand beside a point."""

    text: str
    x: float
    y: float


class ScalingLines(NamedTuple):
    """These are a plot's lines, each with a band from the lowest seed to the highest."""

    curves: list[Curve]
    xlabel: str
    ticks: list[str]
    """If the values are not all numbers, these name x = 0, 1, 2 and so on."""
    left_out: list[str]
    """These variants lack the score or a key, or diverged."""
    labels: list[PointLabel]
    """These name the points, where a line joins different entries of `variants`."""


class _Point(NamedTuple):
    variant: VariantResult
    keys: Settings
    scores: list[float]


def automatic_scalings(study: StudyResults) -> list[Scaling]:
    """Ask for a plot of the study's measure against each key of its grid that has two numbers."""
    scalings = []
    for key in study.grid:
        values = distinct_values([variant.grid.get(key) for variant in study.variants])
        if sum(map(is_number, values)) > 1:
            scalings.append(Scaling(study.measure, key))
    return scalings


def require_known(study: StudyResults, scaling: Scaling) -> None:
    """Refuse a measure or a key that the results don't have."""
    if scaling.measure not in study.measures:
        hint = suggest(scaling.measure, study.measures)
        raise JaxmtError(f"This study has no scores in '{scaling.measure}'. {hint}")
    known = dict.fromkeys(_AMOUNT_LABELS)
    for variant in study.variants:
        known |= dict.fromkeys(_keys_of(study, variant))
    for key in scaling.x, scaling.by:
        if key is not None and key not in known:
            raise JaxmtError(f"No variant has the key '{key}'. {suggest(key, known)}")


def scaling_lines(view: View, scaling: Scaling) -> ScalingLines:
    """Return the lines of a plot. Each point is one variant, and never a mean of several."""
    points = _points(view, scaling)
    values = distinct_values([point.keys[scaling.x] for point in points])
    is_numeric = all(map(is_number, values))
    curves = []
    labels: list[PointLabel] = []
    for name, line in _lines(view.study, points, scaling).items():
        line.sort(key=lambda point: values.index(point.keys[scaling.x]))
        x = [point.keys[scaling.x] for point in line]
        curve = Curve(
            name=name,
            x=np.array(x if is_numeric else [values.index(value) for value in x], float),
            mean=np.array([np.mean(point.scores) for point in line]),
            low=np.array([min(point.scores) for point in line]),
            high=np.array([max(point.scores) for point in line]),
        )
        curves.append(curve)
        if _varies(line, VARIANT) and scaling.x != VARIANT:
            names = [str(point.keys[VARIANT]) for point in line]
            labels += map(PointLabel, names, curve.x, curve.mean)
    shown = [point.variant.name for point in points]
    return ScalingLines(
        curves=curves,
        xlabel=_axis_label(view.study, scaling.x),
        ticks=[] if is_numeric else [format_value(value) for value in values],
        left_out=[variant.name for variant in view.study.variants if variant.name not in shown],
        labels=labels,
    )


def _axis_label(study: StudyResults, key: str) -> str:
    if key == "flops" and any(each.total_flops != each.flops for each in study.variants):
        return "Training FLOPs, with those of teachers and parents"
    return _AMOUNT_LABELS.get(key, key)


def _keys_of(study: StudyResults, variant: VariantResult) -> Settings:
    """Return a variant's value of each key that a plot can name."""
    # Some results hold only the settings that differ.
    keys = variant.settings or (study.baseline_settings | variant.changes)
    keys = keys | variant.grid
    keys[VARIANT] = variant.family if study.grid else variant.name
    if variant.training_pairs is not None:
        keys["pairs"] = variant.training_pairs
    amounts = {
        "parameters": variant.parameters,
        "flops": variant.total_flops,
        "tokens": variant.tokens,
        "seconds": variant.seconds,
    }
    return keys | {key: spread.mean for key, spread in amounts.items() if spread}


def _points(view: View, scaling: Scaling) -> list[_Point]:
    """Return a point for each variant that has the score and both keys."""
    needed = {scaling.x, scaling.by or scaling.x}
    points = []
    for variant in view.variants:
        keys = _keys_of(view.study, variant)
        runs = view.scores_of(variant).runs
        scores = [run.scores[scaling.measure] for run in runs if scaling.measure in run.scores]
        if scores and not variant.diverged and needed <= keys.keys():
            points.append(_Point(variant, keys, scores))
    return points


def _lines(study: StudyResults, points: list[_Point], scaling: Scaling) -> dict[str, list[_Point]]:
    """Share the points out among lines, by the lines' names.

    A study varies along `variants` and along each key of its grid. A line follows the one of
    these that changes x most. The others, and `by`, tell the lines apart.
    """
    factors = [key for key in [VARIANT, *study.grid] if key != scaling.by and _varies(points, key)]
    if scaling.x in factors:
        factors.remove(scaling.x)
    elif factors:
        factors.remove(max(factors, key=lambda key: _reach(points, key, factors, scaling.x)))
    naming_keys = [scaling.by, *factors] if scaling.by else factors

    lines: dict[str, list[_Point]] = {}
    for point in points:
        parts = [_describe(key, point.keys.get(key)) for key in naming_keys]
        if VARIANT not in naming_keys and scaling.x != VARIANT:
            parts += _pipeline_peers(point, points)
        name = ", ".join(parts)
        x = point.keys[scaling.x]
        if any(other.keys[scaling.x] == x for other in lines.get(name, [])):
            name = point.variant.name  # Its place on that line is taken, so it stands alone.
        lines.setdefault(name, []).append(point)
    return lines


def _pipeline_peers(point: _Point, points: list[_Point]) -> list[str]:
    """Name the variants that are made in the same way as this one, unless all of them are.

    A line from a teacher to its student, or to an ensemble, would show no scaling.
    """
    peers = [other for other in points if _roles(other) == _roles(point)]
    if len(peers) == len(points):
        return []
    return [join_names(list(dict.fromkeys(str(peer.keys[VARIANT]) for peer in peers)))]


def _roles(point: _Point) -> set[str]:
    return {need.role for need in point.variant.needs}


def _varies(points: list[_Point], key: str) -> bool:
    return len(distinct_values([point.keys.get(key) for point in points])) > 1


def _reach(points: list[_Point], factor: str, factors: list[str], x: str) -> float:
    """Measure how far x moves while only `factor` changes."""
    groups: dict[str, list[JsonValue]] = {}
    for point in points:
        others = json.dumps([point.keys.get(key) for key in factors if key != factor])
        groups.setdefault(others, []).append(point.keys[x])
    return max(_span(values) for values in groups.values())


def _span(values: list[JsonValue]) -> float:
    """Return the width of some values on a log axis, or else the number of steps between them."""
    positive = [value for value in values if isinstance(value, int | float) and value > 0]
    if len(positive) == len(values):
        return math.log(max(positive) / min(positive))
    return len(distinct_values(values)) - 1


def _describe(key: str, value: JsonValue) -> str:
    """Return a key's value as a legend shows it."""
    if key == VARIANT:
        return str(value)
    if key in _AMOUNT_LABELS and isinstance(value, int | float):
        return f"{key}={format_amount(value)}"
    return f"{key}={format_value(value)}"
