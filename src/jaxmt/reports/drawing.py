"""What all figures and pages share."""

import base64
import io
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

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


def style() -> AbstractContextManager[None]:
    """Figures are both built and saved inside this."""
    return matplotlib.rc_context(_STYLE)


def figure_bytes(figure: Figure, file_format: str) -> bytes:
    buffer, undated = io.BytesIO(), {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    figure.savefig(buffer, format=file_format, dpi=200, bbox_inches="tight", metadata=undated.get(file_format))
    return buffer.getvalue()


def svg_address(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def render(template: str, **values: Any) -> str:
    loader = PackageLoader("jaxmt.reports")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.get_template(template).render(values)
