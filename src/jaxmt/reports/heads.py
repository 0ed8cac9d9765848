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
ROLE_NAMES = {"previous_word": "previous", "next_word": "next", "end_token": "end"}


@dataclass(frozen=True)
class HeadReport:
    heads: list[dict[str, Any]]
    """Each has its kind, layer, head and importance; its mean weight on the previous_word, next_word and end_token;
    and its entropy in bits."""
    sentences: int
    pruning: dict[str, Any] | None
    """The `order`, least important first, and the `curve` of BLEU."""

    def save(self, path: FilePath) -> None:
        """Writes the page or, by the file's suffix, a figure of the pruning curves."""
        file_format, place = format_of(path), output_file(path)
        if file_format == "html":
            storage.write_text(place, self.page())
        elif self.pruning:
            storage.write_bytes(place, self._curves(self.pruning["curve"], file_format))
        else:
            raise JaxmtError(f"There is no pruning curve to draw in {Path(path).name}. Write a .html page.")

    def page(self) -> str:
        greatest = max(head["importance"] for head in self.heads) or 1
        cells = [{**head, "share": head["importance"] / greatest, "role": role_of(head)} for head in self.heads]
        grids = {
            kind: [list(row) for _, row in groupby(group, itemgetter("layer"))]
            for kind, group in groupby(cells, itemgetter("kind"))
        }
        figure = self.pruning and drawing.svg_address(self._curves(self.pruning["curve"], "svg"))
        ranked = sorted(cells, key=itemgetter("importance"), reverse=True)
        return drawing.render("heads.html", report=self, grids=grids, ranked=ranked, figure=figure)

    def _curves(self, curve: list[dict[str, Any]], file_format: str) -> bytes:
        pruned, at_random = [x["pruned"] for x in curve], np.array([x["at_random"] for x in curve])
        (blue, solid), (red, dashed) = LOOKS[:2]
        with drawing.style():
            figure = Figure((5.5, 3.2))
            axes = figure.subplots()
            axes.plot(
                pruned, [x["by_importance"] for x in curve], f"o{solid}", color=blue, label="Least important first"
            )
            if at_random.size:
                axes.plot(pruned, at_random.mean(axis=1), f"s{dashed}", color=red, label="At random: mean and range")
                axes.fill_between(pruned, at_random.min(axis=1), at_random.max(axis=1), color=red, alpha=0.15, lw=0)
            axes.set(xlabel=f"Heads pruned, of {len(self.heads)}", ylabel="BLEU", ylim=(0, None))
            axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
            figure.legend(loc="outside upper center", ncols=2)
            return drawing.figure_bytes(figure, file_format)


def role_of(head: dict[str, Any]) -> str:
    return ", ".join(name for key, name in ROLE_NAMES.items() if (head[key] or 0) > LABELLED_ABOVE)
