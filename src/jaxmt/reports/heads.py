"""A model's heads on one page."""

from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxmt.errors import JaxmtError
from jaxmt.reports import drawing
from jaxmt.reports.inspection import format_of
from jaxmt.reports.plots import LOOKS
from jaxmt.runs.outputs import output_file
from jaxmt.system import storage
from jaxmt.system.storage import FilePath

LABELLED_ABOVE = 1 / 3
WIDE_INCHES = 5.5
PHONE_INCHES = 3.6
ROLE_NAMES = {"previous_word": "previous", "next_word": "next", "end_token": "end"}


@dataclass(frozen=True)
class HeadReport:
    heads: list[dict[str, Any]]
    """Each has its kind, layer, head and importance; its mean weight on the previous_word, next_word and end_token;
    and its entropy in bits."""
    sentences: int
    pruning: dict[str, Any] | None
    """The `order`, least important first, the `curve` of BLEU, and the heads that are `spare`."""

    @property
    def answer(self) -> str:
        """How many heads can go, in words. It is empty if nothing was pruned."""
        if not self.pruning:
            return ""
        spare = self.pruning["spare"]
        cost = f"for under {spare['tolerance']:g} BLEU"
        if not spare["count"]:
            return (
                f"0 of {len(self.heads)} heads can go {cost}: even the least important costs more."
            )
        answer = (
            f"{spare['count']} of {len(self.heads)} heads can go {cost}: "
            f"the score goes from {spare['bleu_with_all']:.2f} to {spare['bleu']:.2f}."
        )
        if spare["bleu_with_all"] < spare["tolerance"]:
            return (
                f"{answer} That says nothing of the heads, because the model has so little to lose."
            )
        return (
            f"{answer} The count was chosen on the sentences that score it, so check it on others."
        )

    def save(self, path: FilePath) -> None:
        """Writes the page or, by the file's suffix, a figure of the pruning curves."""
        file_format, place = format_of(path), output_file(path)
        if file_format == "html":
            storage.write_text(place, self.page())
        elif self.pruning:
            storage.write_bytes(place, self._curves(self.pruning, file_format, WIDE_INCHES))
        else:
            raise JaxmtError(
                f"There is no pruning curve to draw in {Path(path).name}. Write a .html page."
            )

    def page(self) -> str:
        greatest = max(head["importance"] for head in self.heads) or 1
        spare = self.pruning["spare"]["heads"] if self.pruning else []
        cells = []
        for head in self.heads:
            name = "{kind}:{layer}:{head}".format_map(head)
            share = head["importance"] / greatest
            shown = {"name": name, "share": share, "role": role_of(head), "is_spare": name in spare}
            cells.append(head | shown)
        grids = {
            kind: [list(row) for _, row in groupby(group, itemgetter("layer"))]
            for kind, group in groupby(cells, itemgetter("kind"))
        }
        figures = {}
        if self.pruning:
            for form, inches in ("wide", WIDE_INCHES), ("narrow", PHONE_INCHES):
                figures[form] = drawing.svg_address(self._curves(self.pruning, "svg", inches))
        ranked = sorted(cells, key=itemgetter("importance"), reverse=True)
        return drawing.render(
            "heads.html", report=self, grids=grids, ranked=ranked, figures=figures
        )

    def _curves(self, pruning: dict[str, Any], file_format: str, inches: float) -> bytes:
        """Draw BLEU against the number of heads pruned, and mark how many are spare."""
        curve = pruning["curve"]
        spare = pruning["spare"]
        pruned, at_random = [x["pruned"] for x in curve], np.array([x["at_random"] for x in curve])
        (blue, solid), (red, dashed) = LOOKS[:2]
        with drawing.style():
            figure = Figure((inches, 3.4))
            axes = figure.subplots()
            axes.plot(
                pruned,
                [x["by_importance"] for x in curve],
                f"o{solid}",
                color=blue,
                label="Least important first",
            )
            if at_random.size:
                axes.plot(
                    pruned,
                    at_random.mean(axis=1),
                    f"s{dashed}",
                    color=red,
                    label="At random: mean and range",
                )
                axes.fill_between(
                    pruned,
                    at_random.min(axis=1),
                    at_random.max(axis=1),
                    color=red,
                    alpha=0.15,
                    lw=0,
                )
            label = f"{spare['count']} can go for under {spare['tolerance']:g} BLEU"
            axes.axvline(spare["count"], color="#777777", linestyle=":", label=label)
            axes.set(xlabel=f"Heads pruned, of {len(self.heads)}", ylabel="BLEU", ylim=(0, None))
            axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
            figure.legend(loc="outside upper center", ncols=2 if inches == WIDE_INCHES else 1)
            return drawing.figure_bytes(figure, file_format)


def role_of(head: dict[str, Any]) -> str:
    return ", ".join(name for key, name in ROLE_NAMES.items() if (head[key] or 0) > LABELLED_ABOVE)
