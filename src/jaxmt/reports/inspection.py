"""What a model attends to in one sentence, as a page, a figure or arrays."""

import base64
import html
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jaxmt.analysis.attention import READINGS, AttentionView, choose_layer
from jaxmt.analysis.words import Sentence
from jaxmt.errors import JaxmtError
from jaxmt.reports import drawing
from jaxmt.reports.bidi import Arrangement, arrange
from jaxmt.reports.maps import draw_maps
from jaxmt.runs.outputs import output_file
from jaxmt.system import storage
from jaxmt.system.storage import FilePath

FORMATS = ("html", "png", "svg", "pdf")
MOST_DRAWN = 256
"""Tokens on one side. A page holds every head's weights, and grows with the square."""


@dataclass(frozen=True, repr=False)
class Inspection:
    """`options` are those of `AttentionView.map`: kind, layer, head, words, reading and by_norm."""

    text: str
    views: list[AttentionView]
    """One for each run."""

    @property
    def translation(self) -> str:
        return self.views[0].translation

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """The first run's, as [layer, head, query, key]."""
        return self.views[0].weights

    def save(self, path: FilePath, **options: Any) -> None:
        """Writes the page or a figure, by the file's suffix."""
        file_format, path = format_of(path), output_file(path)
        if file_format == "html":
            storage.write_text(path, self.page(**options))
            return
        choices = self._choices(options)
        maps = [view.map(**chosen) for view, chosen in choices]
        arrangements = [_arrange_keys(view, chosen) for view, chosen in choices]
        with drawing.style(
            "".join(label for each in maps for label in (*each.rows, *each.columns, each.title))
        ):
            figure = draw_maps(maps, arrangements=arrangements)
            storage.write_bytes(path, drawing.figure_bytes(figure, file_format))

    def page(self, **options: Any) -> str:
        """The viewer, which opens on the map that `options` choose."""
        panels = [_panel(view, chosen) for view, chosen in self._choices(options)]
        ticked = {"words": options.get("words", True), "by_norm": options.get("by_norm", False)}
        return drawing.render("viewer.html", text=self.text, panels=panels, **ticked)

    def _choices(self, options: dict[str, Any]) -> list[tuple[AttentionView, dict[str, Any]]]:
        """Beside a Transformer, a recurrent model shows its one map whatever is asked for."""
        tokens = max(len(side.ids) for view in self.views for side in (view.source, view.target))
        if tokens > MOST_DRAWN:
            raise JaxmtError(
                f"This pair has a side of {tokens} tokens, and at most {MOST_DRAWN} can be drawn. "
                "Give one sentence, or read the arrays in `jaxmt.inspect(...).weights`."
            )
        has_one = [view.weights["cross"].shape[:2] == (1, 1) for view in self.views]
        only_map = {**options, "kind": "cross", "layer": None, "head": None}
        return [
            (view, only_map if one and not all(has_one) else options)
            for view, one in zip(self.views, has_one, strict=True)
        ]

    def __repr__(self) -> str:
        return f"<Inspection of {self.text!r}: {self.translation!r}>"

    def _repr_html_(self) -> str:
        try:
            page = self.page()
        except JaxmtError as error:
            return html.escape(str(error))
        # A frame keeps the page's script and styles apart from the notebook's.
        height = 560 + 22 * max(len(view.target.words) for view in self.views)
        style = f"width: 100%; height: {height}px; border: 0; resize: vertical"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def format_of(path: FilePath) -> str:
    file_format = Path(path).suffix.lower().removeprefix(".")
    if file_format not in FORMATS:
        raise JaxmtError(
            f"Can't tell what to write to {path}. End its name in one of .{', .'.join(FORMATS)}."
        )
    return file_format


def _arrange_keys(view: AttentionView, options: dict[str, Any]) -> Arrangement:
    """Arrange the columns of the map that `options` choose."""
    _, (keys, _) = view.axes(options.get("kind", "cross"))
    return arrange(keys, by_words=options.get("words", True))


def _panel(view: AttentionView, options: dict[str, Any]) -> dict[str, Any]:
    view.map(**options)  # refuses what this model lacks
    kind, reading = options.get("kind", "cross"), options.get("reading", "output")
    return {
        "name": view.name,
        "kinds": {kind: _kind(view, kind) for kind in view.weights},
        "kind": kind,
        "layer": choose_layer(options.get("layer"), len(view.weights[kind]), reading),
        "head": options.get("head") or 0,
        "reading": reading,
    }


def _kind(view: AttentionView, kind: str) -> dict[str, Any]:
    weights = view.weights[kind]
    return {
        "shape": weights.shape,
        "weights": base64.b64encode(
            np.round(weights.clip(0, 1) * 65535).astype("<u2").tobytes()
        ).decode(),
        "norms": view.norms[kind][:, :, 0].astype(float).round(5).tolist(),
        "entropy": view.entropy(kind).round(2).tolist(),
        "axes": {
            reading: [_axis(view, *axis) for axis in view.axes(kind, reading)]
            for reading in READINGS
        },
    }


def _axis(view: AttentionView, sentence: Sentence, title: str) -> dict[str, Any]:
    """Describe one side of a map for the viewer's script, both by words and by pieces."""
    axis: dict[str, Any] = {"title": title, "owners": sentence.owners}
    for unit, labels in ("words", sentence.words), ("pieces", sentence.pieces):
        arranged = arrange(sentence, by_words=unit == "words")
        axis[unit] = {"labels": labels, "order": arranged.order, **arranged._asdict()}
    # These let the script find a chosen word again: the decoder's input has the start token first.
    axis["side"] = "source" if sentence is view.source else "target"
    axis["shift"] = 0 if sentence is view.source or sentence is view.target else 1
    return axis
