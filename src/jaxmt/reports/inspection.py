"""What a model attends to in one sentence, as a page, a figure or arrays."""

import base64
import html
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jaxmt.analysis.attention import READINGS, AttentionView, choose_layer
from jaxmt.analysis.words import END, Sentence
from jaxmt.errors import JaxmtError
from jaxmt.reports import drawing
from jaxmt.reports.maps import direction_of, draw_maps, reads_right_to_left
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
        maps = [view.map(**chosen) for view, chosen in self._choices(options)]
        with drawing.style("".join(label for each in maps for label in (*each.rows, *each.columns, each.title))):
            storage.write_bytes(path, drawing.figure_bytes(draw_maps(maps), file_format))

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
        raise JaxmtError(f"Can't tell what to write to {path}. End its name in one of .{', .'.join(FORMATS)}.")
    return file_format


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
        "weights": base64.b64encode(np.round(weights.clip(0, 1) * 65535).astype("<u2").tobytes()).decode(),
        "norms": view.norms[kind][:, :, 0].astype(float).round(5).tolist(),
        "entropy": view.entropy(kind).round(2).tolist(),
        "axes": {reading: [_axis(*axis) for axis in view.axes(kind, reading)] for reading in READINGS},
    }


def _axis(sentence: Sentence, title: str) -> dict[str, Any]:
    labels = {"pieces": sentence.pieces, "words": sentence.words, "owners": sentence.owners}
    direction = "rtl" if reads_right_to_left(sentence.words) else "ltr"
    return {"title": title, "direction": direction, "against": _against(sentence.words, direction), **labels}


def _against(words: Sequence[str], direction: str) -> list[bool]:
    """The words that run against their sentence, as "Range Rover 3" does in Arabic, with any signs between them."""
    directions = [direction_of(word) for word in words]
    for i in range(1, len(words)):
        if directions[i] is None and words[i] != END and any(map(str.isdigit, words[i])):
            directions[i] = directions[i - 1]

    def nearest(candidates: Sequence[str | None]) -> str:
        return next(filter(None, candidates), direction)

    return [direction not in (nearest(directions[i::-1]), nearest(directions[i:])) for i in range(len(words))]
