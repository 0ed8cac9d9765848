"""What a model attends to in one sentence, as a page, a figure or arrays."""

import html
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from jaxmt.analysis.attention import AttentionView
from jaxmt.errors import JaxmtError
from jaxmt.reports import drawing
from jaxmt.reports.bidi import arrange
from jaxmt.reports.maps import draw_maps
from jaxmt.reports.viewer import MapOptions, panel_data
from jaxmt.runs.outputs import output_file
from jaxmt.system import storage
from jaxmt.system.paths import FilePath

MAX_DRAWN_TOKENS = 256
"""This limits each side, because a page holds every head's weights, which grow with its square."""


@dataclass(frozen=True, repr=False)
class Inspection:
    """The attention of one or two runs on one sentence. A notebook shows it as the viewer.

    Attributes:
        text: The source sentence.
        views: Each run's attention.
    """

    text: str
    views: list[AttentionView]

    @property
    def translation(self) -> str:
        """Return the first run's translation, or the target that was given."""
        return self.views[0].translation

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """Return the first run's weights for each kind of attention: [layer, head, query, key]."""
        return self.views[0].weights

    def save(self, path: FilePath, **options: Unpack[MapOptions]) -> None:
        """Write the viewer's page, or a figure of one map for each run.

        Args:
            path: A .html file for the page, or a .png, .svg or .pdf file for the figure.
            **options: The map to show, as for `AttentionView.map`: `kind`, `layer`, `head`,
                `words`, `reading` and `by_norm`.

        Raises:
            JaxmtError: If the suffix is another, the model lacks that map, or a sentence is too
                long to draw.
        """
        file_format = drawing.format_of(path)
        file = output_file(path)
        if file_format == "html":
            storage.write_text(file, self.page(**options))
        else:
            storage.write_bytes(file, self._draw(file_format, options))

    def page(self, **options: Unpack[MapOptions]) -> str:
        """Return the interactive viewer, which holds every layer and head.

        Args:
            **options: The map that the viewer opens on, as for `save`.

        Returns:
            An HTML document that opens offline.

        Raises:
            JaxmtError: If the model lacks that map, or a sentence is too long to draw.
        """
        self._require_drawable()
        panels = [panel_data(view, self._options_for(view, options)) for view in self.views]
        return drawing.render(
            "viewer.html",
            text=self.text,
            panels=panels,
            words=options.get("words", True),
            by_norm=options.get("by_norm", False),
        )

    def _draw(self, file_format: str, options: MapOptions) -> bytes:
        self._require_drawable()
        maps = []
        arrangements = []
        labels: list[str] = []
        for view in self.views:
            view_options = self._options_for(view, options)
            heatmap = view.map(**view_options)
            by_words = view_options.get("words", True)
            _, keys = view.axes(view_options.get("kind", "cross"))
            maps.append(heatmap)
            arrangements.append(arrange(keys.sentence, by_words))
            labels += [*heatmap.rows, *heatmap.columns, heatmap.title]
        with drawing.style("".join(labels)):
            figure = draw_maps(maps, arrangements=arrangements)
            return drawing.figure_bytes(figure, file_format)

    def _require_drawable(self) -> None:
        tokens = max(max(len(view.source.ids), len(view.target.ids)) for view in self.views)
        if tokens > MAX_DRAWN_TOKENS:
            raise JaxmtError(
                f"The source or its translation has {tokens} tokens, and at most "
                f"{MAX_DRAWN_TOKENS} can be drawn. Give one sentence, or read the arrays in "
                "`jaxmt.inspect(...).weights`."
            )

    def _options_for(self, view: AttentionView, options: MapOptions) -> MapOptions:
        """Return a view's options. Beside a Transformer, a recurrent model shows its only map."""
        if _has_one_map(view) and not all(_has_one_map(other) for other in self.views):
            return {**options, "kind": "cross", "layer": None, "head": None}
        return options

    def __repr__(self) -> str:
        return f"<Inspection of {self.text!r}: {self.translation!r}>"

    def _repr_html_(self) -> str:
        """Return the viewer in a frame, which keeps its script and styles from the notebook's."""
        try:
            page = html.escape(self.page())
        except JaxmtError as error:
            return html.escape(str(error))
        height = 560 + 22 * max(len(view.target.words) for view in self.views)
        style = f"width: 100%; height: {height}px; border: 0; resize: vertical"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def _has_one_map(view: AttentionView) -> bool:
    layers, heads = view.weights["cross"].shape[:2]
    return layers == 1 and heads == 1
