"""The list of a study's figures. Each can be drawn at any width."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from matplotlib.figure import Figure

from jaxmt.reports import curves
from jaxmt.reports.curve_plots import CurvePlot
from jaxmt.reports.difference_plots import draw_differences
from jaxmt.reports.results import MEASURE_LABELS, StudyRecord, tuned_variants

Plot: TypeAlias = Callable[[float], Figure | None]
"""A plot takes a width in inches, and returns a figure, or None if it has nothing to show."""


def study_plots(results: StudyRecord) -> dict[str, Plot]:
    """Return every plot of a study by its file's name."""
    plots: dict[str, Plot] = {
        "differences": partial(draw_differences, results, ("bleu", "chrf")),
        "perplexity": partial(draw_differences, results, ("perplexity", "character_perplexity")),
        "length": _length_plot(results),
        "learning-curves": _learning_plot(results, "valid_bleu", "tokens"),
        "seconds": _learning_plot(results, "valid_bleu", "seconds"),
        "loss": _learning_plot(results, "loss", "tokens"),
    }
    for number, key in enumerate(curves.tuned_keys(tuned_variants(results)), 1):
        plots[f"tuning-{number}"] = _tuning_plot(results, key)
    return plots


def _length_plot(results: StudyRecord) -> Plot:
    plot = CurvePlot(
        curves=curves.length_curves(results),
        baseline=results["baseline"],
        xlabel=f"{results['length_unit'].capitalize()} in the source sentence",
        ylabel="BLEU",
        ticks=[band["words"] for band in results["length_bands"]],
    )
    return plot.draw


def _learning_plot(results: StudyRecord, measure: str, axis: str) -> Plot:
    plot = CurvePlot(
        curves=curves.learning_curves(results, measure, axis),
        baseline=results["baseline"],
        xlabel="Target tokens" if axis == "tokens" else "Training seconds",
        ylabel="Training loss" if measure == "loss" else "Validation BLEU",
    )
    return plot.draw


def _tuning_plot(results: StudyRecord, key: str) -> Plot:
    tuning = curves.tuning_curves(results, key)
    measures = dict.fromkeys(MEASURE_LABELS[curve.definition] for curve in tuning.curves)
    plot = CurvePlot(
        curves=tuning.curves,
        baseline=results["baseline"],
        xlabel=key,
        ylabel=f"Validation: {' or '.join(measures)}",
        ticks=[str(value) for value in tuning.values],
        chosen=tuning.chosen,
    )
    return plot.draw
