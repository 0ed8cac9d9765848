"""Attention maps as figures."""

import math
import unicodedata
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

from jaxmt.analysis.attention import HeatMap
from jaxmt.reports.bidi import Arrangement, arrange_labels

CELL_INCHES = 0.2
LETTER_INCHES = 0.075
MIN_GRID_INCHES = 2.3
MAX_MAP_INCHES = 40


def draw_maps(
    maps: Sequence[HeatMap],
    max_columns: int = 4,
    arrangements: Sequence[Arrangement] | None = None,
) -> Figure:
    """Draw maps as in Bahdanau's Figure 3: keys along the top, and queries down the side.

    The keys stand as they do in their sentence. Without `arrangements`, their labels decide that.
    """
    if arrangements is None:
        arrangements = [arrange_labels(heatmap.columns) for heatmap in maps]
    rows = math.ceil(len(maps) / max_columns)
    columns = math.ceil(len(maps) / rows)
    width = max(_map_width(heatmap) for heatmap in maps)
    height = max(_side_inches(heatmap.rows, heatmap.columns) for heatmap in maps) + 0.3
    figure = Figure((columns * width + 0.7, rows * height), layout="compressed")
    for number, (heatmap, keys) in enumerate(zip(maps, arrangements, strict=True), 1):
        axes = figure.add_subplot(rows, columns, number)
        mesh = _draw_map(axes, heatmap, keys)
    figure.colorbar(mesh, ax=figure.axes, label="Attention weight", shrink=0.7 / rows, aspect=25)
    return figure


def _draw_map(axes: Axes, heatmap: HeatMap, keys: Arrangement) -> QuadMesh:
    """Draw one map with its labels, and return its cells for the colour bar."""
    weights = np.asarray(heatmap.weights)[:, keys.order]
    key_labels = [heatmap.columns[index] for index in keys.order]
    x_edges = np.arange(len(heatmap.columns) + 1) - 0.5
    y_edges = np.arange(len(heatmap.rows) + 1) - 0.5
    # These are vector cells, because PDF readers would blur an image.
    mesh = axes.pcolormesh(
        x_edges, y_edges, weights, cmap="Blues", vmin=0, vmax=1, edgecolors="face", linewidth=0.2
    )
    axes.set_xticks(np.arange(len(key_labels)), key_labels, rotation=90)
    axes.set_yticks(np.arange(len(heatmap.rows)), heatmap.rows)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set(aspect="equal", xlabel=heatmap.column_title, ylabel=heatmap.row_title)
    axes.set_title(heatmap.title, fontsize="medium")
    axes.spines[:].set(visible=True, color="#bbbbbb")
    axes.invert_yaxis()
    if keys.direction == "rtl":
        axes.invert_xaxis()
    return mesh


def _map_width(heatmap: HeatMap) -> float:
    title_inches = LETTER_INCHES * len(heatmap.title) + 1
    return max(_side_inches(heatmap.columns, heatmap.rows), title_inches)


def _side_inches(cells: Sequence[str], labels: Sequence[str]) -> float:
    """Return the room for one axis's cells, and for the other axis's labels beside them."""
    grid_inches = max(CELL_INCHES * len(cells), MIN_GRID_INCHES)
    label_inches = LETTER_INCHES * max(_display_width(label) for label in labels)
    return min(grid_inches + label_inches + 0.4, MAX_MAP_INCHES)


def _display_width(label: str) -> int:
    """Count a label's letters, with a wide one such as a Chinese character as two."""
    return sum(2 if unicodedata.east_asian_width(letter) == "W" else 1 for letter in label)
