"""A model's attention heads on one page."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from jaxmt.analysis.heads import HeadSummary
from jaxmt.analysis.pruning import Pruning
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.registry import find_metric, format_score, label_of
from jaxmt.reports import drawing
from jaxmt.reports.drawing import BLUE, GREY, RED
from jaxmt.runs.outputs import output_file
from jaxmt.system import storage
from jaxmt.system.paths import FilePath

ROLE_THRESHOLD = 1 / 3
"""A head is labelled with a role if more than this share of its weight goes there."""
WIDE_INCHES = 5.5
PHONE_INCHES = 3.6


class _HeadCell(NamedTuple):
    """This is one head as the page shows it."""

    summary: HeadSummary
    name: str
    role: str
    shade: float
    """This is its importance as a share of the greatest."""
    is_spare: bool


@dataclass(frozen=True)
class HeadReport:
    """The importance and role of each attention head, and what pruning them costs.

    Attributes:
        heads: Each head's `kind`, `layer`, `head` and `importance`; its mean weight on the
            `previous_word`, `next_word` and `end_token`; and its `entropy` in bits.
        sentences: The number of sentence pairs on which the heads were measured.
        pruning: The `order` of pruning, least important first, the `curve` of scores, and the
            heads that are `spare`. It is None if nothing was pruned.
    """

    heads: list[HeadSummary]
    sentences: int
    pruning: Pruning | None

    @property
    def answer(self) -> str:
        """Say how many heads can be pruned. The text is empty if no pruning was tried."""
        if not self.pruning:
            return ""
        metric = self.pruning["metric"]
        spare: Mapping[str, Any] = self.pruning["spare"]
        claim = f"{spare['count']} of {len(self.heads)} heads {_can_go(self.pruning)}"
        if not spare["count"]:
            return f"{claim}: even the least important costs more."
        with_all = spare[f"{metric}_with_all"]
        without = format_score(metric, spare[metric])
        change = f"the score goes from {format_score(metric, with_all)} to {without}"
        if find_metric(metric).higher_is_better and 0 <= with_all < spare["tolerance"]:
            caveat = "That says nothing of the heads, because the model has so little to lose."
        else:
            caveat = "The count was chosen on the sentences that score it, so check it on others."
        return f"{claim}: {change}. {caveat}"

    def save(self, path: FilePath) -> None:
        """Write the page, or a figure of the pruning curves.

        Args:
            path: A .html file for the page, or a .png, .svg or .pdf file for the figure.

        Raises:
            JaxmtError: If the suffix is another, or a figure is asked for without pruning curves.
        """
        file_format = drawing.format_of(path)
        file = output_file(path)
        if file_format == "html":
            storage.write_text(file, self.page())
        elif self.pruning:
            figure = _draw_pruning(self.pruning, len(self.heads), file_format, WIDE_INCHES)
            storage.write_bytes(file, figure)
        else:
            raise JaxmtError(
                f"There is no pruning curve to draw in {Path(path).name}. Write a .html page."
            )

    def page(self) -> str:
        """Return the report as a web page.

        Returns:
            An HTML document that opens offline.
        """
        cells = self._cells()
        grids: dict[str, dict[int, list[_HeadCell]]] = {}  # by kind of attention, then by layer
        for cell in cells:
            layers = grids.setdefault(cell.summary["kind"], {})
            layers.setdefault(cell.summary["layer"], []).append(cell)
        ranked = sorted(cells, key=lambda cell: cell.summary["importance"], reverse=True)
        figure = None
        if self.pruning:
            wide = _draw_pruning(self.pruning, len(self.heads), "svg", WIDE_INCHES)
            narrow = _draw_pruning(self.pruning, len(self.heads), "svg", PHONE_INCHES)
            figure = drawing.embed_figure(wide, narrow)
        return drawing.render(
            "heads.html",
            report=self,
            label_of=label_of,
            format_score=format_score,
            grids=grids,
            ranked=ranked,
            figure=figure,
        )

    def _cells(self) -> list[_HeadCell]:
        greatest = max(head["importance"] for head in self.heads)
        spare = self.pruning["spare"]["heads"] if self.pruning else []
        cells = []
        for head in self.heads:
            name = name_of(head)
            shade = head["importance"] / greatest if greatest else 0
            cells.append(_HeadCell(head, name, role_of(head), shade, is_spare=name in spare))
        return cells


def name_of(head: HeadSummary) -> str:
    """Return a head's name as `--mask-heads` takes it, such as "cross:2:1"."""
    return f"{head['kind']}:{head['layer']}:{head['head']}"


def role_of(head: HeadSummary) -> str:
    """Return what a head often looks at: any of "previous", "next" and "end", or nothing."""
    weights = {
        "previous": head["previous_word"],
        "next": head["next_word"],
        "end": head["end_token"],
    }
    roles = [role for role, weight in weights.items() if weight and weight > ROLE_THRESHOLD]
    return ", ".join(roles)


def _can_go(pruning: Pruning) -> str:
    return f"can go for under {pruning['spare']['tolerance']:g} {label_of(pruning['metric'])}"


def _draw_pruning(pruning: Pruning, head_count: int, file_format: str, inches: float) -> bytes:
    """Draw the score against the number of heads pruned, and mark how many are spare."""
    spare = pruning["spare"]
    pruned = [point["pruned"] for point in pruning["curve"]]
    by_importance = [point["by_importance"] for point in pruning["curve"]]
    at_random = np.array([point["at_random"] for point in pruning["curve"]])  # [point, order]
    with drawing.style():
        figure = Figure((inches, 3.4))
        axes = figure.subplots()
        label = "Least important first"
        axes.plot(pruned, by_importance, f"o{BLUE.dashes}", color=BLUE.colour, label=label)
        if at_random.size:
            mean = at_random.mean(axis=1)
            low = at_random.min(axis=1)
            high = at_random.max(axis=1)
            label = "At random: mean and range"
            axes.plot(pruned, mean, f"s{RED.dashes}", color=RED.colour, label=label)
            axes.fill_between(pruned, low, high, color=RED.colour, alpha=0.15, linewidth=0)
        label = f"{spare['count']} {_can_go(pruning)}"
        axes.axvline(spare["count"], color=GREY, linestyle=":", label=label)
        axes.set(xlabel=f"Heads pruned, of {head_count}", ylabel=label_of(pruning["metric"]))
        axes.set_ylim(bottom=min(0, *by_importance, *at_random.flat))
        axes.locator_params(axis="x", integer=True)
        figure.legend(loc="outside upper center", ncols=2 if inches == WIDE_INCHES else 1)
        return drawing.figure_bytes(figure, file_format)
