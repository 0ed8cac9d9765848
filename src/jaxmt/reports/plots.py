"""A study's figures, each at any width."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from jaxmt.reports import curves, tables
from jaxmt.reports.curves import Curve
from jaxmt.studies.stored import Record

Plot = Callable[[float], Figure | None]
"""From a width in inches."""

# Okabe and Ito's colours, which stay apart for colour-blind readers. No more lines than these share a panel.
LOOKS = ("#0072B2", "-"), ("#D55E00", "--"), ("#009E73", "-."), ("#CC79A7", ":")
PANEL_INCHES = 1.85
LETTERS_TO_AN_INCH = 13


def plots(results: Record) -> dict[str, Plot]:
    """By file name."""
    panels = partial(_panels, results["baseline"])
    tokens, bands = {"xlabel": "Target tokens"}, [band["words"] for band in results["length_bands"]]
    length = f"{results['length_unit'].capitalize()} in the source sentence"
    found: dict[str, Plot] = {
        "differences": partial(_differences, results, ("bleu", "chrf")),
        "perplexity": partial(_differences, results, ("perplexity", "character_perplexity")),
        "length": partial(panels, curves.by_length(results), xlabel=length, ylabel="BLEU", ticks=bands),
        "learning-curves": partial(
            panels, curves.learning(results, "valid_bleu", "tokens"), **tokens, ylabel="Validation BLEU"
        ),
        "seconds": partial(
            panels,
            curves.learning(results, "valid_bleu", "seconds"),
            xlabel="Training seconds",
            ylabel="Validation BLEU",
        ),
        "loss": partial(panels, curves.learning(results, "loss", "tokens"), **tokens, ylabel="Training loss"),
    }
    tuned = {key: None for x in results["variants"] if "tuning" in x for key in x["tuning"]["trials"][0]["settings"]}
    for number, key in enumerate(tuned, 1):
        lines, values, chosen = curves.tuned(results, key)
        measures = " or ".join(dict.fromkeys(tables.MEASURES[str(line.definition)] for line in lines))
        labels = {"xlabel": key, "ylabel": f"Validation: {measures}", "ticks": list(map(str, values))}
        found[f"tuning-{number}"] = partial(panels, lines, **labels, ringed=chosen)
    return found


def _wrapped(name: str, inches: float) -> str:
    return textwrap.fill(name, int(inches * LETTERS_TO_AN_INCH), max_lines=3, placeholder="…")


def _differences(results: Record, keys: Sequence[str], width: float) -> Figure | None:
    compared = [variant for variant in results["variants"] if variant["versus_baseline"]]
    if not (keys := [key for key in keys if any(key in variant["versus_baseline"] for variant in compared)]):
        return None
    names = [_wrapped(x["name"] + " ‡" * tables.is_on_fewer(results, x), width / 2.6) for x in compared]
    height = 0.75 + len(names) * (0.12 + 0.15 * max(name.count("\n") + 1 for name in names))
    down, across = (len(keys), 1) if width < 3 * PANEL_INCHES else (1, len(keys))
    figure = Figure((width, height * down))
    for axes, key in zip(figure.subplots(down, across, sharey=True, squeeze=False).flat, keys, strict=True):
        axes.axvline(0, color="#888888", linewidth=1)
        for row, variant in enumerate(compared):
            if versus := variant["versus_baseline"].get(key):
                colour, dashes = LOOKS[0][0], "-" if versus["covers_seeds"] else ":"
                if versus["low"] is not None:
                    axes.plot([versus["low"], versus["high"]], [row, row], dashes, color=colour, linewidth=2)
                fill = colour if versus["significant"] else "white"
                axes.plot(versus["difference"], row, "o", color=colour, markerfacecolor=fill, markersize=7)
        axes.set_yticks(range(len(names)), names)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.grid(axis="y", alpha=0.25)
        axes.set(xlabel=f"{tables.MEASURES[key]} minus the baseline's", ylim=(len(names) - 0.4, -0.6))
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
    alike = {line.definition: [each for each in lines if each.definition == line.definition] for line in lines}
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
        for line in (x for x in alike[group[0].definition] if x.name == baseline != group[0].name and not overlaid):
            axes.plot(line.x, line.mean, "--", color="#777777", linewidth=1.1, marker="." * (len(line.x) < 2))
        drawn = [
            _draw(axes, line, LOOKS[[x.name for x in lines].index(line.name) * overlaid], ringed or {})
            for line in group
        ]
        if overlaid:
            legend = axes.legend(
                drawn,
                ["?"] * len(drawn),
                loc="lower left",
                bbox_to_anchor=(0, 1),
                ncols=max(1, int(width / across / 2)),
            )
            for text, line in zip(legend.get_texts(), group, strict=True):
                text.set_text(_wrapped(line.name, 1.7))  # a legend would drop a name that starts with an underscore
        else:
            axes.set_title(_wrapped(group[0].name, width / across - 0.3), loc="left", fontsize="medium")
        _label(axes, ticks, width / across)
    for unused in panels[len(groups) :]:
        unused.remove()
    figure.supxlabel(xlabel, fontsize="medium")
    figure.supylabel(ylabel, fontsize="medium")
    return figure


def _draw(axes: Any, line: Curve, look: tuple[str, str], ringed: Mapping[str, int]) -> Any:
    colour, dashes = look
    axes.fill_between(line.x, line.low, line.high, color=colour, alpha=0.2, linewidth=0)
    chosen = line.x == ringed.get(line.name, -1)
    axes.plot(line.x[chosen], line.mean[chosen], "o", markersize=11, markerfacecolor="none", color=LOOKS[1][0])
    return axes.plot(line.x, line.mean, linestyle=dashes, color=colour, marker="." * (len(line.x) < 16))[0]


def _label(axes: Any, ticks: Sequence[str], inches: float) -> None:
    if ticks:
        room = max(2, int((inches - 0.4) * LETTERS_TO_AN_INCH / (max(map(len, ticks)) + 1)))
        stride = math.ceil(len(ticks) / room)
        axes.set_xticks(range(0, len(ticks), stride), ticks[::stride])
        axes.set_xlim(-0.4, len(ticks) - 0.6)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(max(2, int(inches * 1.4))))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.25)
