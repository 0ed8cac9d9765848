"""Draws a measure against a size or a setting, with all lines in one panel."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, NullLocator

from jaxmt.reports import drawing
from jaxmt.reports.cells import format_amount
from jaxmt.reports.curves import Curve
from jaxmt.reports.drawing import LETTERS_PER_INCH, wrap_label
from jaxmt.reports.scaling import ScalingLines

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


def _set_numeric_axis(axes: Axes, x: np.ndarray, inches: float) -> None:
    """Use a log axis, unless a value such as a dropout of 0 has no place on one."""
    axes.xaxis.set_major_formatter(FuncFormatter(_format_tick))
    if x.min() <= 0:
        return
    axes.set_xscale("log")
    values = np.unique(x)
    steps = np.diff(np.log(values))
    if len(values) == 1 or steps.min() / steps.sum() * inches >= TICK_INCHES:
        axes.set_xticks(values)
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        decades = steps.sum() / math.log(10)
        has_room = 3 * decades * TICK_INCHES * 1.3 < inches
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if has_room else (1,)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter(FuncFormatter(_format_tick))


def _format_tick(value: float, position: int) -> str:
    """Write a tick as in 0.001, 1024, 20k or 1.25M."""
    if abs(value) < 10_000:
        return f"{value:.4g}"
    amount = format_amount(value)
    return f"{float(amount[:-1]):g}{amount[-1]}"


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
