"""What all figures and pages share."""

import base64
import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from jaxmt.analysis.words import split_words
from jaxmt.reports.bidi import sentence_direction
from jaxmt.reports.fonts import families_for

_STYLE: Any = {
    "text.parse_math": False,  # a dollar sign in a name or sentence is a dollar sign
    "text.usetex": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.use_mathtext": False,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "svg.hashsalt": "jaxmt",  # the same figure gives the same bytes
    "pdf.fonttype": 42,
}


@contextmanager
def style(text: str = "") -> Iterator[None]:
    """Figures are both built and saved inside this. `text` holds all that they will show of the user's."""
    font_log = logging.getLogger("matplotlib.font_manager")
    with (
        matplotlib.rc_context({**_STYLE, "font.family": families_for(text)}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings(
            "ignore", "Glyph .* missing|Matplotlib currently does not support"
        )  # said once, above
        font_log.addFilter(_not_about_weight)
        try:
            yield
        finally:
            font_log.removeFilter(_not_about_weight)


def _not_about_weight(record: logging.LogRecord) -> bool:
    """Many scripts' fonts have no bold, and a title does as well without."""
    return "font weight" not in record.getMessage()


def figure_bytes(figure: Figure, file_format: str, crop: str | None = "tight") -> bytes:
    buffer, undated = io.BytesIO(), {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    figure.savefig(
        buffer, format=file_format, dpi=200, bbox_inches=crop, metadata=undated.get(file_format)
    )
    figure.set_layout_engine("none")  # laying it out is the slow part, and once is enough
    return buffer.getvalue()


def svg_address(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def render(template: str, **values: Any) -> str:
    loader = PackageLoader("jaxmt.reports")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["direction"] = lambda text: sentence_direction(split_words(text))
    return environment.get_template(template).render(values)
