"""Attention maps as figures."""

import math
import unicodedata
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from jaxmt.analysis.attention import Map
from jaxmt.reports.bidi import Arrangement, arrange_labels

CELL_INCHES = 0.2
LETTER_INCHES = 0.075


def draw_maps(
    maps: Sequence[Map],
    most_across: int = 4,
    arrangements: Sequence[Arrangement] | None = None,
) -> Figure:
    """Draw maps as in Bahdanau's Figure 3: keys along the top, and queries down the side.

    The keys stand as they do in their sentence. Without `arrangements`, their labels decide that.
    """
    arrangements = arrangements or [arrange_labels(each.columns) for each in maps]
    down = math.ceil(len(maps) / most_across)
    across = math.ceil(len(maps) / down)
    width = max(
        max(_extent(each.columns, each.rows), LETTER_INCHES * len(each.title) + 1) for each in maps
    )
    height = max(_extent(each.rows, each.columns) for each in maps) + 0.3
    figure = Figure((across * width + 0.7, down * height), layout="compressed")
    for place, (each, keys) in enumerate(zip(maps, arrangements, strict=True), 1):
        weights = np.asarray(each.weights)[:, keys.order]
        axes = figure.add_subplot(down, across, place)
        rows, columns = np.arange(len(each.rows)), np.arange(len(each.columns))
        edges = np.append(columns, len(columns)) - 0.5, np.append(rows, len(rows)) - 0.5
        # Cells and not an image, which PDF readers would blur.
        mesh = axes.pcolormesh(
            *edges, weights, cmap="Blues", vmin=0, vmax=1, edgecolors="face", linewidth=0.2
        )
        axes.set_xticks(columns, [each.columns[key] for key in keys.order], rotation=90)
        axes.set_yticks(rows, each.rows)
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.set(aspect="equal", xlabel=each.column_title, ylabel=each.row_title)
        axes.set_title(each.title, fontsize="medium")
        axes.spines[:].set(visible=True, color="#bbbbbb")
        axes.invert_yaxis()
        if keys.direction == "rtl":
            axes.invert_xaxis()
    figure.colorbar(mesh, ax=figure.axes, label="Attention weight", shrink=0.7 / down, aspect=25)
    return figure


def _extent(cells: Sequence[str], labels: Sequence[str]) -> float:
    """Inches for one axis's cells, and the other axis's labels beside them."""
    letters = max(
        sum(1 + (unicodedata.east_asian_width(letter) == "W") for letter in label)
        for label in labels
    )
    return min(max(CELL_INCHES * len(cells), 2.3) + LETTER_INCHES * letters + 0.4, 40)
