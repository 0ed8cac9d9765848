"""Fonts for users' text in figures. Matplotlib's own lack Chinese, Cherokee and other scripts."""

import logging
import unicodedata

import matplotlib
from matplotlib import font_manager

from jaxmt.data.text import has_text

log = logging.getLogger(__name__)


def families_for(text: str) -> list[str]:
    """Return the configured font families, then installed ones for characters that those lack."""
    families = list(matplotlib.rcParams["font.family"])
    missing = {ord(character) for character in set(text) if has_text(character)}
    for family in families:
        properties = font_manager.FontProperties(family=[family])
        missing -= _code_points(font_manager.findfont(properties))
    if not missing:
        return families

    for path in _installed_fonts():
        covered = missing & _code_points(path)
        if covered:
            font_manager.fontManager.addfont(path)
            families.append(font_manager.get_font(path).family_name)
            missing -= covered
        if not missing:
            return families

    example = chr(min(missing))
    log.warning(
        f"No installed font has {example} ({unicodedata.name(example, 'unnamed')}), so figures "
        f"show boxes for {len(missing)} character(s). Install a font for that script, such as one "
        "of Noto's, and draw them again."
    )
    return families


def _installed_fonts() -> list[str]:
    """Return the paths of the system's fonts, with the regular styles first.

    Matplotlib's own list is made only once, so it lacks any font that was installed since.
    """
    return sorted(font_manager.findSystemFonts(), key=lambda path: ("Regular" not in path, path))


def _code_points(path: str) -> set[int]:
    """Return the characters that a font can draw."""
    try:
        font = font_manager.get_font(path)
        # A "last resort" font claims every character, but has only a placeholder for each.
        is_last_resort = "lastresort" in font.family_name.lower().replace(" ", "")
        if is_last_resort or not font.scalable:
            return set()
        return set(font.get_charmap())
    except (OSError, RuntimeError):  # Not every installed file is a font that can be read.
        return set()
