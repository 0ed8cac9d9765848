"""A study's figures, each at any width."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from matplotlib.transforms import offset_copy

from jaxmt.reports import curves, tables
from jaxmt.reports.curves import Curve
from jaxmt.studies.stored import Record

Plot = Callable[[float], Figure | None]
"""From a width in inches."""

# Okabe and Ito's colours, which stay apart for colour-blind readers. No more lines than these share a panel.
LOOKS = ("#0072B2", "-"), ("#D55E00", "--"), ("#009E73", "-."), ("#CC79A7", ":")
PANEL_INCHES = 1.85
LETTERS_TO_AN_INCH = 13
BAR_GAP_POINTS = 9


def plots(results: Record) -> dict[str, Plot]:
    """By file name."""
    panels = partial(_panels, results["baseline"])
    tokens, bands = {"xlabel": "Target tokens"}, [band["words"] for band in results["length_bands"]]
    length = f"{results['length_unit'].capitalize()} in the source sentence"
    found: dict[str, Plot] = {
        "differences": partial(_differences, results, ("bleu", "chrf")),
        "perplexity": partial(_differences, results, ("perplexity", "character_perplexity")),
        "length": partial(
            panels, curves.by_length(results), xlabel=length, ylabel="BLEU", ticks=bands
        ),
        "learning-curves": partial(
            panels,
            curves.learning(results, "valid_bleu", "tokens"),
            **tokens,
            ylabel="Validation BLEU",
        ),
        "seconds": partial(
            panels,
            curves.learning(results, "valid_bleu", "seconds"),
            xlabel="Training seconds",
            ylabel="Validation BLEU",
        ),
        "loss": partial(
            panels, curves.learning(results, "loss", "tokens"), **tokens, ylabel="Training loss"
        ),
    }
    tuned = {
        key: None
        for x in results["variants"]
        if "tuning" in x
        for key in x["tuning"]["trials"][0]["settings"]
    }
    for number, key in enumerate(tuned, 1):
        lines, values, chosen = curves.tuned(results, key)
        measures = " or ".join(
            dict.fromkeys(tables.MEASURES[str(line.definition)] for line in lines)
        )
        labels = {
            "xlabel": key,
            "ylabel": f"Validation: {measures}",
            "ticks": list(map(str, values)),
        }
        found[f"tuning-{number}"] = partial(panels, lines, **labels, ringed=chosen)
    return found


def _wrapped(name: str, inches: float) -> str:
    return textwrap.fill(name, int(inches * LETTERS_TO_AN_INCH), max_lines=3, placeholder="…")


def _differences(results: Record, keys: Sequence[str], width: float) -> Figure | None:
    compared = [variant for variant in results["variants"] if variant["versus_baseline"]]
    if not (
        keys := [
            key for key in keys if any(key in variant["versus_baseline"] for variant in compared)
        ]
    ):
        return None
    names = [
        _wrapped(x["name"] + " ‡" * tables.is_on_fewer(results, x), width / 2.6) for x in compared
    ]
    height = 0.75 + len(names) * (0.12 + 0.15 * max(name.count("\n") + 1 for name in names))
    down, across = (len(keys), 1) if width < 3 * PANEL_INCHES else (1, len(keys))
    figure = Figure((width, height * down))
    for axes, key in zip(
        figure.subplots(down, across, sharey=True, squeeze=False).flat, keys, strict=True
    ):
        axes.axvline(0, color="#888888", linewidth=1)
        for row, variant in enumerate(compared):
            if versus := variant["versus_baseline"].get(key):
                colour, dashes = LOOKS[0][0], "-" if versus["covers_seeds"] else ":"
                if versus["low"] is not None:
                    axes.plot(
                        [versus["low"], versus["high"]],
                        [row, row],
                        dashes,
                        color=colour,
                        linewidth=2,
                    )
                fill = colour if versus["significant"] else "white"
                axes.plot(
                    versus["difference"], row, "o", color=colour, markerfacecolor=fill, markersize=7
                )
        axes.set_yticks(range(len(names)), names)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.grid(axis="y", alpha=0.25)
        axes.set(
            xlabel=f"{tables.MEASURES[key]} minus the baseline's", ylim=(len(names) - 0.4, -0.6)
        )
    return figure


def _panels(
    baseline: str,
    lines: list[Curve],
    width: float,
    xlabel: str,
    ylabel: str,
    ticks: Sequence[str] = (),
    ringed: Mapping[str, int] | None = None,
) -> Figure | None:
    """A few variants share a panel if they measure the same thing. Of more, each gets its own, beside the baseline."""
    if not lines:
        return None
    alike = {
        line.definition: [each for each in lines if each.definition == line.definition]
        for line in lines
    }
    overlaid = len(lines) <= len(LOOKS) and not ringed
    groups = list(alike.values()) if overlaid else [[line] for line in lines]
    down = math.ceil(len(groups) / max(1, int(width / (2.6 if overlaid else PANEL_INCHES))))
    across = math.ceil(len(groups) / down)
    figure = Figure((width, 0.4 + down * (3.1 if overlaid else 1.6)))
    panels = figure.subplots(down, across, squeeze=False).ravel()
    leaders: dict[Any, Any] = {}
    for axes, group in zip(panels, groups, strict=False):
        if (leader := leaders.setdefault(group[0].definition, axes)) is not axes:
            axes.sharey(leader)
            axes.sharex(leader)
        beside = []
        if not overlaid and group[0].name != baseline:
            beside = [x for x in alike[group[0].definition] if x.name == baseline]
        shifts = _shifts([*beside, *group])
        for line in beside:
            _draw_baseline(axes, line, shifts[line.name])
        drawn = []
        for line in group:
            look = LOOKS[[x.name for x in lines].index(line.name) if overlaid else 0]
            drawn.append(_draw(axes, line, look, shifts[line.name]))
            if ringed and line.name in ringed:
                _ring(axes, line, ringed[line.name])
        if overlaid:
            legend = axes.legend(
                drawn,
                ["?"] * len(drawn),
                loc="lower left",
                bbox_to_anchor=(0, 1),
                ncols=max(1, int(width / across / 2)),
            )
            for text, line in zip(legend.get_texts(), group, strict=True):
                text.set_text(
                    _wrapped(line.name, 1.7)
                )  # a legend would drop a name that starts with an underscore
        else:
            axes.set_title(
                _wrapped(group[0].name, width / across - 0.3), loc="left", fontsize="medium"
            )
        _label(axes, ticks, width / across)
    for unused in panels[len(groups) :]:
        unused.remove()
    figure.supxlabel(xlabel, fontsize="medium")
    figure.supylabel(ylabel, fontsize="medium")
    return figure


def _shifts(lines: Sequence[Curve]) -> dict[str, float]:
    """Return how far to move each line sideways, in points, so that no bar hides another."""
    shifts = {line.name: 0.0 for line in lines}
    bars = [line for line in lines if _is_bar(line)]
    for bar in bars:
        together = [x.name for x in bars if math.isclose(x.x[0], bar.x[0], rel_tol=1e-3)]
        shifts[bar.name] = BAR_GAP_POINTS * (together.index(bar.name) - (len(together) - 1) / 2)
    return shifts


def _is_bar(line: Curve) -> bool:
    """Return whether a line is one point with a range, where a band would have no width."""
    return len(line.x) == 1 and line.low[0] < line.high[0]


def _draw_bar(axes: Any, line: Curve, colour: str, shift: float) -> Any:
    """Draw a line's only point with its range, and return the point."""
    ends = [line.low[0], line.high[0]]
    (bar,) = axes.plot([line.x[0]] * 2, ends, marker="_", color=colour, linewidth=1.1)
    (point,) = axes.plot(line.x, line.mean, "o", color=colour, markersize=4)
    # They are moved only now, so that the axes' limits have already taken them in.
    moved = offset_copy(axes.transData, axes.figure, x=shift, units="points")
    bar.set_transform(moved)
    point.set_transform(moved)
    axes.margins(x=0.2)
    return point


def _draw_baseline(axes: Any, line: Curve, shift: float) -> None:
    """Draw the baseline in grey, in another variant's panel."""
    if _is_bar(line):
        _draw_bar(axes, line, "#777777", shift)
    else:
        marker = "." if len(line.x) == 1 else ""
        axes.plot(line.x, line.mean, "--", color="#777777", linewidth=1.1, marker=marker)


def _draw(axes: Any, line: Curve, look: tuple[str, str], shift: float) -> Any:
    """Draw a variant's mean and range, and return what stands for it in a legend."""
    colour, dashes = look
    if _is_bar(line):
        return _draw_bar(axes, line, colour, shift)
    axes.fill_between(line.x, line.low, line.high, color=colour, alpha=0.2, linewidth=0)
    return axes.plot(
        line.x, line.mean, linestyle=dashes, color=colour, marker="." * (len(line.x) < 16)
    )[0]


def _ring(axes: Any, line: Curve, place: int) -> None:
    """Ring the chosen point. It is usually the highest or the lowest, so the axes make room."""
    chosen = line.x == place
    look = {"markersize": 11, "markerfacecolor": "none", "color": LOOKS[1][0]}
    axes.plot(line.x[chosen], line.mean[chosen], "o", clip_on=False, **look)
    axes.margins(y=0.18)


def _label(axes: Any, ticks: Sequence[str], inches: float) -> None:
    if ticks:
        room = max(2, int((inches - 0.4) * LETTERS_TO_AN_INCH / (max(map(len, ticks)) + 1)))
        stride = math.ceil(len(ticks) / room)
        axes.set_xticks(range(0, len(ticks), stride), ticks[::stride])
        margin = max(
            0.4, 0.1 * len(ticks)
        )  # A ring fits at either end, however many ticks there are.
        axes.set_xlim(-margin, len(ticks) - 1 + margin)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(max(2, int(inches * 1.4))))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.25)
