"""The list of a study's figures. Each can be drawn at any width."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from matplotlib.figure import Figure

from jaxmt.reports import curves
from jaxmt.reports.curve_plots import CurvePlot
from jaxmt.reports.difference_plots import draw_differences
from jaxmt.reports.scaling import Scaling, scaling_lines
from jaxmt.reports.scaling_plots import draw_scaling
from jaxmt.reports.view import View
from jaxmt.studies.results import PERPLEXITIES

Plot: TypeAlias = Callable[[float], Figure | None]
"""A plot takes a width in inches, and returns a figure, or None if it has nothing to show."""


def score_plots(view: View) -> dict[str, Plot]:
    """Return the plots that every test set has, by their files' names."""
    return {
        "differences": partial(draw_differences, view, view.metrics),
        "perplexity": partial(draw_differences, view, list(PERPLEXITIES)),
        "length": _length_plot(view),
    }


def training_plots(view: View) -> dict[str, Plot]:
    """Return the plots of training and tuning, which depend on no test set."""
    metric = curves.validated_metric(view)
    validation_label = f"Validation {view.label(metric)}"
    plots = {
        "learning-curves": _learning_plot(view, f"valid_{metric}", "tokens", validation_label),
        "seconds": _learning_plot(view, f"valid_{metric}", "seconds", validation_label),
        "loss": _learning_plot(view, "loss", "tokens", "Training loss"),
    }
    for number, key in enumerate(curves.tuned_keys(view.study), 1):
        plots[f"tuning-{number}"] = _tuning_plot(view, key)
    return plots


def scaling_plot(view: View, scaling: Scaling) -> Plot:
    """Return a plot of a measure against a key."""
    ylabel = view.label(scaling.measure)
    if view.directions:
        ylabel += f", mean of {len(view.directions)} directions"
    return partial(draw_scaling, scaling_lines(view, scaling), ylabel)


def _length_plot(view: View) -> Plot:
    plot = CurvePlot(
        curves=curves.length_curves(view),
        baseline=view.study.baseline,
        xlabel=f"{view.scores.length_unit.capitalize()} in the source sentence",
        ylabel=view.label(),
        ticks=[band.label for band in view.scores.length_bands],
    )
    return plot.draw


def _learning_plot(view: View, key: str, axis: curves.Axis, ylabel: str) -> Plot:
    plot = CurvePlot(
        curves=curves.learning_curves(view.study, key, axis),
        baseline=view.study.baseline,
        xlabel="Target tokens" if axis == "tokens" else "Training seconds",
        ylabel=ylabel,
    )
    return plot.draw


def _tuning_plot(view: View, key: str) -> Plot:
    tuning = curves.tuning_curves(view, key)
    measures = dict.fromkeys(view.label(curve.definition) for curve in tuning.curves)
    plot = CurvePlot(
        curves=tuning.curves,
        baseline=view.study.baseline,
        xlabel=key,
        ylabel=f"Validation: {' or '.join(measures)}",
        ticks=[str(value) for value in tuning.values],
        chosen=tuning.chosen,
    )
    return plot.draw
