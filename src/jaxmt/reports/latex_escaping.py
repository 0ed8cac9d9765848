"""Any text as LaTeX that pdflatex compiles without a package. pylatexenc does the conversion."""

import re
import unicodedata

from pylatexenc.latexencode import UnicodeToLatexEncoder

# LaTeX would misread or misprint these in a table, where pylatexenc keeps most of them unchanged.
_OVERRIDES = {
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",  # At the start of a row, the \\ before it would take [ or * as an argument.
    "]": "{]}",
    "*": "{*}",
    "-": "-{}",  # -- and !` would become ligatures.
    "`": "{}`{}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
}

# pylatexenc's macros for other characters may need a package, such as amssymb or fontenc.
_NEEDS_NO_PACKAGE = re.compile(
    "(?![«»ÐðÞþĄąĐđĘęĮįŉŊŋŲųΐ])"  # These are the exceptions in the ranges below.
    "[ -~¡-ž"  # ASCII, Latin-1 and Latin Extended-A
    "Ά-ώϑϕϖϱϵ"  # Greek
    "⁰-ₜ"  # superscripts and subscripts
    "–—‘’“”…€ℓ−≤≥≠≈→←∞√]"
)

# These are LaTeX's macros for combining accents. pylatexenc lacks letters such as ǎ and ẹ.
_ACCENT_MACROS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING MACRON}": "=",
    "\N{COMBINING DOT ABOVE}": ".",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING DOT BELOW}": "d",
    "\N{COMBINING CEDILLA}": "c",
}


def escape_latex(text: str) -> str:
    """Return LaTeX that prints the text. A character of another script shows as its code point."""
    composed = unicodedata.normalize("NFC", text)
    return "".join(_escape_character(character) for character in composed)


def _escape_character(character: str) -> str:
    if character in _OVERRIDES:
        return _OVERRIDES[character]
    if not _NEEDS_NO_PACKAGE.fullmatch(character):
        return _fallback(character)
    latex = _ENCODER.unicode_to_latex(character)
    # Authors edit the table by hand, and $\pm$ is shorter than \ensuremath{\pm}.
    return re.sub(r"^\\ensuremath\{(.*)\}$", r"$\1$", latex)


def _fallback(character: str) -> str:
    """Return a Latin letter with one accent by the accent's macro, or else the code point."""
    decomposed = unicodedata.normalize("NFD", character)
    letter = decomposed[0]
    accent = decomposed[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENT_MACROS:
        return rf"\{_ACCENT_MACROS[accent]}{{{letter}}}"
    return rf"{{\tiny U+{ord(character):04X}}}"


_ENCODER = UnicodeToLatexEncoder(
    replacement_latex_protection="braces-after-macro",
    unknown_char_policy=_fallback,
    unknown_char_warning=False,
)
