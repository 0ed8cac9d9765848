"""Forest plots: each variant's difference from the baseline, with its confidence interval."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxmt.reports.drawing import BLUE, PANEL_INCHES, wrap_label
from jaxmt.reports.results import MEASURE_LABELS, StudyRecord, is_compared_on_subset


def draw_differences(results: StudyRecord, measures: Sequence[str], width: float) -> Figure | None:
    """Draw a panel for each measure, with a row for each variant. Return None if there is none."""
    variants = [variant for variant in results["variants"] if variant["versus_baseline"]]
    available = set()
    for variant in variants:
        available.update(variant["versus_baseline"])
    measures = [measure for measure in measures if measure in available]
    if not measures:
        return None

    labels = []
    for variant in variants:
        mark = " ‡" if is_compared_on_subset(results, variant) else ""
        labels.append(wrap_label(variant["name"] + mark, width / 2.6))
    label_lines = max(label.count("\n") + 1 for label in labels)
    panel_height = 0.75 + len(labels) * (0.12 + 0.15 * label_lines)
    is_narrow = width < 3 * PANEL_INCHES
    rows = len(measures) if is_narrow else 1
    columns = 1 if is_narrow else len(measures)

    figure = Figure((width, panel_height * rows))
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, measure in zip(panels.flat, measures, strict=True):
        axes.axvline(0, color="#888888", linewidth=1)
        for row, variant in enumerate(variants):
            if measure in variant["versus_baseline"]:
                _draw_difference(axes, variant["versus_baseline"][measure], row)
        axes.set_yticks(range(len(labels)), labels)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.grid(axis="y", alpha=0.25)
        axes.set_xlabel(f"{MEASURE_LABELS[measure]} minus the baseline's")
        axes.set_ylim(len(labels) - 0.4, -0.6)  # The first variant is at the top.
    return figure


def _draw_difference(axes: Axes, comparison: StudyRecord, row: int) -> None:
    """Draw a dot, filled if significant, on an interval, dotted if it leaves out seed variation."""
    colour = BLUE.colour
    if comparison["low"] is not None:
        interval = [comparison["low"], comparison["high"]]
        dashes = "-" if comparison["covers_seeds"] else ":"
        axes.plot(interval, [row, row], dashes, color=colour, linewidth=2)
    fill = colour if comparison["significant"] else "white"
    axes.plot(comparison["difference"], row, "o", color=colour, markerfacecolor=fill, markersize=7)
