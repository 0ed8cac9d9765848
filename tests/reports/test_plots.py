"""What a study's figures draw, read from their pixels and their geometry."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from support.results import shipped, view_of

from jaxmt.reports import drawing
from jaxmt.reports.figure_files import PHONE_INCHES, WIDE_INCHES
from jaxmt.reports.plots import training_plots

pytestmark = pytest.mark.parametrize("inches", [PHONE_INCHES, WIDE_INCHES])


def drawn(results, name, inches):
    """Return a laid-out figure, and its pixels with the bottom row first."""
    with drawing.style():
        figure = training_plots(view_of(results))[name](inches)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    return figure, np.asarray(canvas.buffer_rgba())[::-1, :, :3]


@pytest.mark.parametrize(
    "study", ["vaswani-table-3-tuned", "vaswani-table-3"]
)  # one panel, and one each
def test_one_validation_shows_the_range_of_the_seeds(inches, study):
    results = shipped(study)
    for run in results["runs"]:
        value = {1: 10, 2: 11, 3: 18}[run["seed"]]
        run["training"]["curves"]["valid_bleu"] = {
            "tokens": [5000],
            "seconds": [9],
            "value": [value],
        }
    figure, pixels = drawn(results, "learning-curves", inches)
    bars = []
    for axes in figure.axes:
        left, right = axes.bbox.intervalx.astype(int)
        low, high = axes.transData.transform([(5000, 10), (5000, 18)])[:, 1].astype(int)
        is_inked = pixels[low + 1 : high, left + 3 : right].min(axis=-1) < 200
        columns = is_inked.all(axis=0).astype(int)
        bars.append(int((np.diff(columns) == 1).sum()))
    assert bars == ([4] if len(bars) == 1 else [1] + [2] * 7)


@pytest.mark.parametrize("count", [2, 12])
def test_the_ring_of_a_choice_in_a_corner_is_whole(inches, count):
    results = shipped("vaswani-table-3-tuned")
    trials = [
        {"settings": {"rate": i}, "status": "done", "scores": {"bleu": 10 + i}}
        for i in range(count)
    ]
    for number, variant in enumerate(results["variants"]):
        chosen = trials[-(number % 2)]["settings"]
        variant["tuning"] = {"measure": "bleu", "trials": trials, "chosen": chosen, "at_edge": []}
    figure, _ = drawn(results, "tuning-1", inches)
    for axes in figure.axes:
        (ring,) = [line for line in axes.lines if line.get_markerfacecolor() == "none"]
        assert len(ring.get_xdata()) == 1
        assert all(axes.bbox.contains(*corner) for corner in ring.get_window_extent().corners())
