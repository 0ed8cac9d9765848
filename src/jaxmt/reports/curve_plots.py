"""Plots of the variants' curves, in one panel or in several."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator
from matplotlib.transforms import offset_copy

from jaxmt.reports import drawing
from jaxmt.reports.curves import Curve
from jaxmt.reports.drawing import LETTERS_PER_INCH, LINE_STYLES, PANEL_INCHES, LineStyle, wrap_label

OVERLAID_PANEL_INCHES = 2.6
BAR_GAP_POINTS = 9


@dataclass(frozen=True)
class CurvePlot:
    """A plot of one curve for each variant.

    A few variants share a panel if they measure the same thing. If there are more, each gets a
    panel of its own, with the baseline beside it.
    """

    curves: list[Curve]
    baseline: str
    xlabel: str
    ylabel: str
    ticks: Sequence[str] = ()
    """These label x = 0, 1, 2 and so on. Without them, x is a number."""
    chosen: Mapping[str, int] = field(default_factory=dict)
    """This maps a variant's name to the x of the point that gets a ring."""

    def draw(self, width: float) -> Figure | None:
        """Return a figure that is `width` inches wide, or None if there are no curves."""
        if not self.curves:
            return None
        is_overlaid = len(self.curves) <= len(LINE_STYLES) and not self.chosen
        if is_overlaid:
            groups = _group_by_definition(self.curves)
            min_panel_width = OVERLAID_PANEL_INCHES
            panel_height = 3.1
        else:
            groups = [[curve] for curve in self.curves]
            min_panel_width = PANEL_INCHES
            panel_height = 1.6
        max_columns = max(1, int(width / min_panel_width))
        rows = math.ceil(len(groups) / max_columns)
        columns = math.ceil(len(groups) / rows)
        panel_width = width / columns

        figure = Figure((width, 0.4 + rows * panel_height))
        grid = figure.add_gridspec(rows, columns)
        panels_by_definition: dict[str, list[Axes]] = {}
        for index, group in enumerate(groups):
            axes = figure.add_subplot(grid[index])
            panels_by_definition.setdefault(group[0].definition, []).append(axes)
            if is_overlaid:
                self._draw_overlaid(axes, group, panel_width)
            else:
                self._draw_beside_baseline(axes, group[0], panel_width)
            _set_x_ticks(axes, self.ticks, panel_width)
            axes.grid(alpha=0.25)
        for panels in panels_by_definition.values():
            _equalize_limits(panels)
        figure.supxlabel(self.xlabel, fontsize="medium")
        figure.supylabel(self.ylabel, fontsize="medium")
        return figure

    def _draw_overlaid(self, axes: Axes, curves: list[Curve], inches: float) -> None:
        """Draw several curves in one panel, with a legend above it."""
        all_names = [curve.name for curve in self.curves]
        shifts = _bar_shifts(curves)
        handles = []
        for curve in curves:
            line_style = LINE_STYLES[all_names.index(curve.name)]
            handles.append(_draw_curve(axes, curve, line_style, shifts[curve.name]))
        placeholders = ["?"] * len(handles)
        columns = max(1, int(inches / 2))
        legend = axes.legend(
            handles, placeholders, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns
        )
        drawing.name_legend(legend, [wrap_label(curve.name, 1.7) for curve in curves])

    def _draw_beside_baseline(self, axes: Axes, curve: Curve, inches: float) -> None:
        """Draw one curve under its name, over the baseline's if that measures the same thing."""
        baseline = self._comparable_baseline(curve)
        shifts = _bar_shifts([baseline, curve] if baseline else [curve])
        if baseline:
            _draw_baseline(axes, baseline, shifts[baseline.name])
        _draw_curve(axes, curve, drawing.BLUE, shifts[curve.name])
        if curve.name in self.chosen:
            _draw_ring(axes, curve, self.chosen[curve.name])
        # Without `y`, each drawing would measure all ticks to find a place for the title.
        axes.set_title(wrap_label(curve.name, inches - 0.3), loc="left", fontsize="medium", y=1)
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        # These labels are empty. Fixing their places saves measuring the ticks for them too.
        axes.xaxis.set_label_coords(0.5, 0)
        axes.yaxis.set_label_coords(0, 0.5)

    def _comparable_baseline(self, curve: Curve) -> Curve | None:
        if curve.name == self.baseline:
            return None
        for other in self.curves:
            if other.name == self.baseline and other.definition == curve.definition:
                return other
        return None


def _equalize_limits(panels: list[Axes]) -> None:
    """Give panels the same scales. Shared axes would take time quadratic in their number."""
    x_limits = [limit for axes in panels for limit in axes.get_xlim()]
    y_limits = [limit for axes in panels for limit in axes.get_ylim()]
    for axes in panels:
        axes.set_xlim(min(x_limits), max(x_limits))
        axes.set_ylim(min(y_limits), max(y_limits))


def _group_by_definition(curves: list[Curve]) -> list[list[Curve]]:
    groups: dict[str, list[Curve]] = {}
    for curve in curves:
        groups.setdefault(curve.definition, []).append(curve)
    return list(groups.values())


def _is_bar(curve: Curve) -> bool:
    """Return whether a curve is one point with a range, where a band would have no width."""
    return len(curve.x) == 1 and curve.low[0] < curve.high[0]


def _bar_shifts(curves: Sequence[Curve]) -> dict[str, float]:
    """Return how far to move each curve sideways, in points, so that no bar hides another."""
    shifts = {curve.name: 0.0 for curve in curves}
    bars = [curve for curve in curves if _is_bar(curve)]
    for bar in bars:
        at_same_x = [each.name for each in bars if math.isclose(each.x[0], bar.x[0], rel_tol=1e-3)]
        middle = (len(at_same_x) - 1) / 2
        shifts[bar.name] = BAR_GAP_POINTS * (at_same_x.index(bar.name) - middle)
    return shifts


def _draw_curve(axes: Axes, curve: Curve, line_style: LineStyle, shift: float) -> Line2D:
    """Draw a variant's mean and range, and return its handle for a legend."""
    colour = line_style.colour
    if _is_bar(curve):
        return _draw_bar(axes, curve, colour, shift)
    axes.fill_between(curve.x, curve.low, curve.high, color=colour, alpha=0.2, linewidth=0)
    marker = "." if len(curve.x) < 16 else ""
    (line,) = axes.plot(
        curve.x, curve.mean, linestyle=line_style.dashes, color=colour, marker=marker
    )
    return line


def _draw_baseline(axes: Axes, curve: Curve, shift: float) -> None:
    """Draw the baseline in grey, in another variant's panel."""
    if _is_bar(curve):
        _draw_bar(axes, curve, drawing.GREY, shift)
    else:
        marker = "." if len(curve.x) == 1 else ""
        axes.plot(curve.x, curve.mean, "--", color=drawing.GREY, linewidth=1.1, marker=marker)


def _draw_bar(axes: Axes, curve: Curve, colour: str, shift: float) -> Line2D:
    """Draw a curve's only point with its range, and return the point."""
    ends = [curve.low[0], curve.high[0]]
    (bar,) = axes.plot([curve.x[0]] * 2, ends, marker="_", color=colour, linewidth=1.1)
    (point,) = axes.plot(curve.x, curve.mean, "o", color=colour, markersize=4)
    # They are moved only now, so that the axes' limits have already taken them in.
    shifted = offset_copy(axes.transData, axes.get_figure(root=True), x=shift, units="points")
    bar.set_transform(shifted)
    point.set_transform(shifted)
    axes.margins(x=0.2)
    return point


def _draw_ring(axes: Axes, curve: Curve, x: int) -> None:
    """Ring the chosen point. It is usually the highest or the lowest, so the axes make room."""
    is_chosen = curve.x == x
    axes.plot(
        curve.x[is_chosen],
        curve.mean[is_chosen],
        "o",
        clip_on=False,
        markersize=11,
        markerfacecolor="none",
        color=drawing.RED.colour,
    )
    axes.margins(y=0.18)


def _set_x_ticks(axes: Axes, labels: Sequence[str], inches: float) -> None:
    """Show as many of the labels as fit, or numbers if there are no labels."""
    if not labels:
        tick_count = max(2, int(inches * 1.4))
        axes.xaxis.set_major_locator(MaxNLocator(tick_count))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        return
    letters_per_label = max(len(label) for label in labels) + 1
    tick_count = max(2, int((inches - 0.4) * LETTERS_PER_INCH / letters_per_label))
    stride = math.ceil(len(labels) / tick_count)
    axes.set_xticks(range(0, len(labels), stride), labels[::stride])
    margin = max(0.4, 0.1 * len(labels))  # A ring fits at either end, however many ticks there are.
    axes.set_xlim(-margin, len(labels) - 1 + margin)
