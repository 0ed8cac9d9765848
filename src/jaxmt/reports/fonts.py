"""Fonts for users' text in figures. Matplotlib's own lacks Chinese, Cherokee and many other scripts."""

import logging
import unicodedata
from contextlib import suppress

import matplotlib
from matplotlib import font_manager

from jaxmt.data.text import has_text

log = logging.getLogger(__name__)


def families_for(text: str) -> list[str]:
    """The configured fonts, and then installed ones for the characters that those lack."""
    families = list(matplotlib.rcParams["font.family"])
    missing = {ord(character) for character in set(text) if has_text(character)}
    for family in families:
        missing -= _characters(font_manager.findfont(font_manager.FontProperties(family=[family])))
    # Asked of the system: matplotlib's own list is made once, and lacks any font installed since.
    paths = (
        sorted(font_manager.findSystemFonts(), key=lambda path: ("Regular" not in path, path))
        if missing
        else []
    )
    for path in paths:
        if missing and (found := missing & _characters(path)):
            font_manager.fontManager.addfont(path)
            families.append(font_manager.get_font(path).family_name)
            missing -= found
    if missing:
        example = chr(min(missing))
        log.warning(
            f"No installed font has {example} ({unicodedata.name(example, 'unnamed')}), so figures show boxes for "
            f"{len(missing)} character(s). Install a font for that script, such as one of Noto's, and draw them again."
        )
    return families


def _characters(path: str) -> set[int]:
    with suppress(
        OSError, RuntimeError
    ):  # not every installed file is a font that can be drawn from
        font = font_manager.get_font(path)
        if font.scalable and "lastresort" not in font.family_name.lower().replace(" ", ""):
            return set(font.get_charmap())
    return set()
