"""A study's figures."""

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from jaxmt.studies.stored import Record

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#444444"
DASHES = "-", "--", ":", "-."


def _looks(results: Record) -> dict[str, Record]:
    return {
        variant["name"]: {"color": COLOURS[i % len(COLOURS)], "linestyle": DASHES[i // len(COLOURS) % len(DASHES)]}
        for i, variant in enumerate(results["variants"])
    }


def _legend(figure: Figure, results: Record) -> None:
    looks = _looks(results)
    names = [variant["name"] for variant in results["variants"] if variant["runs"]]
    legend = figure.legend(
        [Line2D([], [], **looks[name]) for name in names], ["?"] * len(names), loc="outside right upper"
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)  # a legend would drop a name that starts with an underscore


def differences(results: Record) -> Figure | None:
    compared, looks = [variant for variant in results["variants"] if variant["versus_baseline"]], _looks(results)
    if not compared:
        return None
    figure = Figure((9.5, 0.9 + 0.36 * len(compared)))
    for axes, (key, label) in zip(
        figure.subplots(1, 2, sharey=True), [("bleu", "BLEU"), ("chrf", "chrF")], strict=True
    ):
        axes.axvline(0, color="#888888", linewidth=1)
        for row, variant in enumerate(compared):
            versus, colour = variant["versus_baseline"][key], looks[variant["name"]]["color"]
            dashes = "-" if versus["covers_seeds"] else ":"
            if versus["low"] is not None:
                axes.plot([versus["low"], versus["high"]], [row, row], dashes, color=colour, linewidth=2)
            fill = colour if versus["significant"] else "white"
            axes.plot(versus["difference"], row, "o", color=colour, markerfacecolor=fill, markersize=7)
        axes.set_yticks(range(len(compared)), [variant["name"] for variant in compared])
        axes.set(xlabel=f"{label} minus the baseline's", ylim=(len(compared) - 0.4, -0.6))
    return figure


def learning_curves(results: Record) -> Figure | None:
    done, looks = [run for run in results["runs"] if run["status"] == "done"], _looks(results)
    if not done:
        return None
    figure = Figure((9.5, 5.4))
    measures = {"loss": "Training loss", "valid_bleu": "Validation BLEU, greedy"}
    for row, (key, label) in zip(figure.subplots(2, 2, sharex="col", sharey="row"), measures.items(), strict=True):
        for axes, x in zip(row, ("tokens", "seconds"), strict=True):
            for run in done:
                curve, marker = run["curves"][key], "." if key == "valid_bleu" else None
                axes.plot(curve[x], curve["value"], marker=marker, linewidth=1.2, alpha=0.85, **looks[run["variant"]])
            axes.grid(alpha=0.25)
        row[0].set_ylabel(label)
    row[0].set_xlabel("Target tokens")
    row[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    row[1].set_xlabel("Training seconds")
    _legend(figure, results)
    return figure


def bleu_by_length(results: Record) -> Figure | None:
    scored, looks = [variant for variant in results["variants"] if variant["runs"]], _looks(results)
    if not scored:
        return None
    figure, bands = Figure((9.5, 3.6)), results["length_bands"]
    axes = figure.subplots()
    for variant in scored:
        means, spreads = ([band[key] or 0 for band in variant["bleu_by_length"]] for key in ("mean", "sd"))
        axes.errorbar(range(len(bands)), means, spreads, marker="o", markersize=4, **looks[variant["name"]])
    axes.set_xticks(range(len(bands)), [f"{band['words']}\nn = {band['sentences']}" for band in bands])
    axes.set(xlabel=f"{results['length_unit'].capitalize()} in the source sentence", ylabel="BLEU", ylim=(0, None))
    axes.grid(alpha=0.25)
    _legend(figure, results)
    return figure
