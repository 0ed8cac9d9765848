"""What all figures and pages share: the style, the file formats and the templates."""

import base64
import io
import logging
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.typing import RcKeyType

from jaxmt.analysis.words import split_words
from jaxmt.errors import JaxmtError
from jaxmt.reports.bidi import sentence_direction
from jaxmt.reports.fonts import families_for
from jaxmt.system.paths import FilePath

FORMATS = ("html", "png", "svg", "pdf")
PANEL_INCHES = 1.85
LETTERS_PER_INCH = 13
GREY = "#777777"


class LineStyle(NamedTuple):
    """Lines differ in both colour and dashes, so that they also differ in black and white."""

    colour: str
    dashes: str


# These are Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE = LineStyle("#0072B2", "-")
RED = LineStyle("#D55E00", "--")
GREEN = LineStyle("#009E73", "-.")
PURPLE = LineStyle("#CC79A7", ":")
LINE_STYLES = (BLUE, RED, GREEN, PURPLE)

_RC_PARAMS: dict[RcKeyType, object] = {
    "text.parse_math": False,  # A dollar sign in a name or a sentence starts no formula.
    "text.usetex": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.use_mathtext": False,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "svg.hashsalt": "jaxmt",  # The same figure gives the same bytes.
    "pdf.fonttype": 42,
}
_METADATA_WITHOUT_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@contextmanager
def style(text: str = "") -> Iterator[None]:
    """Apply jaxmt's style to the figures that are both built and saved in this context.

    `text` holds all of the user's text that they will show, so that fonts can be found for it.
    """
    font_log = logging.getLogger("matplotlib.font_manager")
    rc_params = _RC_PARAMS.copy()
    rc_params["font.family"] = families_for(text)
    with matplotlib.rc_context(rc_params), warnings.catch_warnings():
        # `families_for` has already warned once about any missing characters.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        font_log.addFilter(_is_not_about_weight)
        try:
            yield
        finally:
            font_log.removeFilter(_is_not_about_weight)


def _is_not_about_weight(record: logging.LogRecord) -> bool:
    """Filter out warnings that a font has no bold, which many scripts' fonts lack harmlessly."""
    return "font weight" not in record.getMessage()


def wrap_label(text: str, inches: float) -> str:
    """Break a label into at most three lines of the given width."""
    letters = max(int(inches * LETTERS_PER_INCH), 2)
    return textwrap.fill(text, letters, max_lines=3, placeholder="…")


def name_legend(legend: Legend, names: Sequence[str]) -> None:
    """Give a legend its texts. Given to it at first, one that starts with "_" would be dropped."""
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)


def format_of(path: FilePath) -> str:
    """Return the format that a file's suffix names, and refuse one that jaxmt can't write."""
    file_format = Path(path).suffix.lower().removeprefix(".")
    if file_format not in FORMATS:
        suffixes = ", ".join(f".{name}" for name in FORMATS)
        raise JaxmtError(f"Can't tell what to write to {path}. End its name in one of {suffixes}.")
    return file_format


def figure_bytes(figure: Figure, file_format: str, crop: bool = True) -> bytes:
    """Return a figure as the content of a file. `crop` removes the margins around it."""
    buffer = io.BytesIO()
    figure.savefig(
        buffer,
        format=file_format,
        dpi=200,
        bbox_inches="tight" if crop else None,
        metadata=_METADATA_WITHOUT_DATE.get(file_format),
    )
    # Layout is the slow part, and a second format can reuse it. With "none", a placeholder would
    # stay, for which `savefig` draws everything twice.
    with matplotlib.rc_context(
        {"figure.constrained_layout.use": False, "figure.autolayout": False}
    ):
        figure.set_layout_engine(None)
    return buffer.getvalue()


class EmbeddedFigure(NamedTuple):
    """A page holds a figure twice, as data URLs: for wide screens and for phones."""

    wide: str
    narrow: str


def embed_figure(wide_svg: bytes, narrow_svg: bytes) -> EmbeddedFigure:
    """Return two drawings of a figure in a form that a page can show offline."""
    return EmbeddedFigure(_data_url(wide_svg), _data_url(narrow_svg))


def _data_url(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def render(template: str, **values: object) -> str:
    """Return a page from one of the templates, with all values escaped as HTML."""
    environment = Environment(
        loader=PackageLoader("jaxmt.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["direction"] = lambda text: sentence_direction(split_words(text))
    return environment.get_template(template).render(values)
