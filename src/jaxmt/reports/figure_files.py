"""Writes a study's figures to `figures/`, and removes those of an earlier report."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
from matplotlib.figure import Figure

from jaxmt.analysis.attention import HeatMap
from jaxmt.errors import JaxmtError
from jaxmt.reports import drawing
from jaxmt.reports.drawing import EmbeddedFigure
from jaxmt.reports.maps import draw_maps
from jaxmt.reports.plots import Plot
from jaxmt.reports.scaling import Scaling, automatic_scalings, require_known
from jaxmt.studies.results import ShownSentence, StudyResults
from jaxmt.system import storage

log = logging.getLogger(__name__)

WIDE_INCHES = 7.5
PHONE_INCHES = 3.8
FIGURES = "figures"
REQUESTED = "plots.json"
"""This lists the plots that `--plot` has asked for, so that they follow later results."""

Figures: TypeAlias = dict[str, EmbeddedFigure | None]
"""This maps a plot's name to its figure, or to None if it had nothing to show."""


def scaling_name(scaling: Scaling) -> str:
    """Return a plot's file name, such as `scaling-chrf-by-pairs-and-model.width`."""
    name = f"scaling-{scaling.measure}-by-{scaling.x}"
    if scaling.by:
        name += f"-and-{scaling.by}"
    return re.sub(r"[^\w.+-]", "_", name)


def scalings_to_draw(folder: Path, study: StudyResults, new: Scaling | None) -> dict[str, Scaling]:
    """Return a grid's own plots and all that were asked for, by name. `new` is recorded."""
    path = folder / FIGURES / REQUESTED
    requested = []
    if path.exists():
        stored = storage.read_json(path, list[Scaling], "Delete it, and ask for its plots again.")
        requested = [Scaling(*each) for each in stored]
    if new and new not in requested:
        requested.append(new)
        storage.write_json(path, requested)

    scalings = {}
    for scaling in [*automatic_scalings(study), *requested]:
        try:
            require_known(study, scaling)
        except JaxmtError as error:
            log.warning(f"A plot in {path} is not drawn. {error}")
        else:
            scalings[scaling_name(scaling)] = scaling
    return scalings


def write_figures(folder: Path, plots: Mapping[str, Plot]) -> Figures:
    """Write each plot, and remove the plots of keys that the study no longer has."""
    figures = {name: _write_figure(folder, name, plot) for name, plot in plots.items()}
    _remove_stale_figures(folder, r"tuning-\d+|scaling-.+-by-.+", figures)
    return figures


def write_alignment_maps(folder: Path, sentences: Sequence[ShownSentence]) -> Figures:
    """Write one figure for each example sentence, with every variant's map of it."""
    figures = {}
    for number, sentence in enumerate(sentences, 1):
        maps = [
            HeatMap(**stored.model_dump(exclude={"weights"}), weights=np.array(stored.weights))
            for stored in sentence.maps
        ]
        name = f"alignments-{number}"
        figures[name] = _write_figure(folder, name, partial(_plot_maps, maps), crop=True)
    _remove_stale_figures(folder, r"alignments-\d+", figures)
    return figures


def _plot_maps(maps: Sequence[HeatMap], width: float) -> Figure:
    return draw_maps(maps, max_columns=1 if width == PHONE_INCHES else 3)


def _write_figure(folder: Path, name: str, plot: Plot, crop: bool = False) -> EmbeddedFigure | None:
    """Write a plot as PDF and SVG, and return it for the page. If it is empty, remove both."""
    pdf_path = folder / FIGURES / f"{name}.pdf"
    svg_path = folder / FIGURES / f"{name}.svg"
    wide = plot(WIDE_INCHES)
    narrow = plot(PHONE_INCHES)
    if wide is None or narrow is None:
        pdf_path.unlink(missing_ok=True)
        svg_path.unlink(missing_ok=True)
        return None
    storage.write_bytes(pdf_path, drawing.figure_bytes(wide, "pdf", crop))
    wide_svg = drawing.figure_bytes(wide, "svg", crop)
    storage.write_bytes(svg_path, wide_svg)
    narrow_svg = drawing.figure_bytes(narrow, "svg", crop)
    return drawing.embed_figure(wide_svg, narrow_svg)


def _remove_stale_figures(folder: Path, pattern: str, current: Collection[str]) -> None:
    """Remove an earlier report's figures of this pattern, which would be taken for this one's."""
    for path in (folder / FIGURES).glob("*"):
        is_ours = re.fullmatch(rf"({pattern})\.(pdf|svg)", path.name)
        if is_ours and path.stem not in current:
            path.unlink()
