"""Forest plots: each variant's difference from the baseline, with its confidence interval."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxmt.evaluation.groups import Difference
from jaxmt.reports.drawing import BLUE, PANEL_INCHES, wrap_label
from jaxmt.reports.view import View

MOST_COLUMNS = 2


def draw_differences(view: View, measures: Sequence[str], width: float) -> Figure | None:
    """Draw a panel for each measure, with a row for each test. Return None if there is none."""
    tests = _tests_by_label(view)
    measures = [name for name in measures if any(name in test for test in tests.values())]
    if not measures:
        return None

    labels = [wrap_label(label, width / 2.6) for label in tests]
    label_lines = max(label.count("\n") + 1 for label in labels)
    panel_height = 0.75 + len(labels) * (0.12 + 0.15 * label_lines)
    is_narrow = width < 3 * PANEL_INCHES
    columns = 1 if is_narrow else min(len(measures), MOST_COLUMNS)
    rows = math.ceil(len(measures) / columns)

    figure = Figure((width, panel_height * rows))
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, measure in zip(panels, measures, strict=False):
        axes.axvline(0, color="#888888", linewidth=1)
        for row, differences in enumerate(tests.values()):
            if measure in differences:
                _draw_difference(axes, differences[measure], row)
        axes.set_yticks(range(len(labels)), labels)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.grid(axis="y", alpha=0.25)
        axes.set_xlabel(f"{view.label(measure)} minus the baseline's")
        axes.set_ylim(len(labels) - 0.4, -0.6)  # The first variant is at the top.
    for unused in panels[len(measures) :]:
        unused.remove()
    return figure


def _tests_by_label(view: View) -> dict[str, dict[str, Difference]]:
    """Return each variant's differences by measure, on the whole set or on single directions."""
    tests = {}
    for variant in view.study.variants:
        for part in view, *view.directions:
            comparison = part.versus_baseline(variant)
            if comparison and comparison.differences:
                direction = f", on {part.direction}" if part.direction else ""
                mark = " ‡" if part.is_on_subset(comparison) else ""
                tests[variant.name + direction + mark] = comparison.differences
    return tests


def _draw_difference(axes: Axes, test: Difference, row: int) -> None:
    """Draw a dot, filled if significant, on an interval, dotted if it leaves out seed variation."""
    colour = BLUE.colour
    if test.low is not None and test.high is not None:
        dashes = "-" if test.covers_seeds else ":"
        axes.plot([test.low, test.high], [row, row], dashes, color=colour, linewidth=2)
    fill = colour if test.significant else "white"
    axes.plot(test.difference, row, "o", color=colour, markerfacecolor=fill, markersize=7)
