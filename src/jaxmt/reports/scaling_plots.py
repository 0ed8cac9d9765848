"""Draws a measure against a size or a setting, with all lines in one panel."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import (
    EngFormatter,
    FixedLocator,
    FuncFormatter,
    Locator,
    LogLocator,
    MaxNLocator,
    NullLocator,
)

from jaxmt.reports import drawing
from jaxmt.reports.curves import Curve
from jaxmt.reports.drawing import LETTERS_PER_INCH, wrap_label
from jaxmt.reports.scaling import PointLabel, ScalingLines

COLOURS = (*(style.colour for style in drawing.LINE_STYLES), "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv"
"""The numbers of colours, dashes and markers share no factor, so 140 lines all look different."""
PANEL_HEIGHT_INCHES = 3.4
LEGEND_LINE_INCHES = 0.19
TICK_INCHES = 0.5
"""Each label on the x axis needs this much room."""


def draw_scaling(lines: ScalingLines, ylabel: str, width: float) -> Figure | None:
    """Return a figure that is `width` inches wide, or None if there are no lines."""
    if not lines.curves:
        return None
    figure = Figure((width, PANEL_HEIGHT_INCHES))
    axes = figure.subplots()
    handles = [_draw_line(axes, curve, index) for index, curve in enumerate(lines.curves)]
    if lines.ticks:
        room = (width - 1) / len(lines.ticks)
        axes.set_xticks(range(len(lines.ticks)), [wrap_label(tick, room) for tick in lines.ticks])
    else:
        _set_numeric_axis(axes, np.concatenate([curve.x for curve in lines.curves]), width - 1)
    axes.set(xlabel=lines.xlabel, ylabel=ylabel)
    axes.grid(alpha=0.25)
    _label_points(axes, lines.labels)
    named = {
        curve.name: handle
        for curve, handle in zip(lines.curves, handles, strict=True)
        if curve.name
    }
    if named:
        _add_legend(figure, named, width)
    return figure


def _draw_line(axes: Axes, curve: Curve, index: int) -> Line2D:
    """Draw the means, with the seeds' range as a band, or as a bar for a single point."""
    colour = COLOURS[index % len(COLOURS)]
    if len(curve.x) > 1:
        axes.fill_between(curve.x, curve.low, curve.high, color=colour, alpha=0.18, linewidth=0)
    else:
        ends = [curve.low[0], curve.high[0]]
        axes.plot([curve.x[0]] * 2, ends, marker="_", color=colour, linewidth=1.1)
    dashes = drawing.LINE_STYLES[index % len(drawing.LINE_STYLES)].dashes
    (line,) = axes.plot(
        curve.x,
        curve.mean,
        linestyle=dashes if len(curve.x) > 1 else "",
        color=colour,
        marker=MARKERS[index % len(MARKERS)],
        markersize=5,
    )
    return line


def _label_points(axes: Axes, labels: list[PointLabel]) -> None:
    """Write the labels above and below their points by turns, and towards the panel's middle."""
    for index, label in enumerate(labels):
        is_above = index % 2 == 0
        is_left = axes.transLimits.transform(axes.transScale.transform((label.x, label.y)))[0] < 0.5
        axes.annotate(
            wrap_label(label.text, 1.5),
            (label.x, label.y),
            xytext=(0, 6 if is_above else -6),
            textcoords="offset points",
            ha="left" if is_left else "right",
            va="bottom" if is_above else "top",
            fontsize="small",
        )
    if labels:
        axes.margins(y=0.1)


def _set_numeric_axis(axes: Axes, x: np.ndarray, inches: float) -> None:
    """Use a log axis, unless a value such as a dropout of 0 has no place on one."""
    if x.min() > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(_log_ticks(np.unique(x), inches))
        axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(_format_tick))
    axes.autoscale_view()


def _log_ticks(values: np.ndarray, inches: float) -> Locator:
    """Put a tick at each value if their labels fit, or else at round numbers."""
    steps = np.diff(np.log(values))
    if len(values) == 1 or steps.min() / steps.sum() * inches >= TICK_INCHES:
        return FixedLocator(values.tolist())
    decades = steps.sum() / math.log(10)
    if decades < 1:
        return MaxNLocator(4)
    # The gap from 1 to 2 is the narrowest.
    has_room = math.log10(2) / decades * inches >= TICK_INCHES
    return LogLocator(subs=(1, 2, 5) if has_room else (1,))


def _format_tick(value: float, position: int) -> str:
    """Write a tick as in 0.001, 1024, 20k or 1.25M."""
    rounded = float(f"{value:.4g}")
    return f"{rounded:g}" if abs(rounded) < 10_000 else EngFormatter(sep="")(rounded)


def _add_legend(figure: Figure, handles: dict[str, Line2D], width: float) -> None:
    """Put a legend above the panel, and make the figure as much taller."""
    names = [wrap_label(name, width - 1) for name in handles]
    longest = max(len(line) for name in names for line in name.splitlines())
    columns = max(1, int(width / (longest / LETTERS_PER_INCH + 0.7)))
    text_lines = sum(len(name.splitlines()) for name in names)
    figure.set_figheight(PANEL_HEIGHT_INCHES + LEGEND_LINE_INCHES * math.ceil(text_lines / columns))
    placeholders = ["?"] * len(names)
    legend = figure.legend(handles.values(), placeholders, loc="outside upper left", ncols=columns)
    drawing.name_legend(legend, names)
