"""Cleans and checks a line of text, whichever file it came from."""

import re
import unicodedata
from collections.abc import Iterable, Sized

from jaxmt.errors import JaxmtError

Pair = tuple[str, str]
"""A pair is a source sentence and its translation."""

BOM = "\ufeff"
CONTROL = re.compile("[\0-\x1f\x7f-\x9f\ufffd]")
"""This matches a control character, or the replacement character that marks broken text."""

_INVISIBLE = (
    "\\s\0-\x1f\x7f-\x9f"  # spaces and control characters
    "\xad\u034f"  # the soft hyphen and the grapheme joiner
    "\u061c\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufeff"  # direction marks, and zero-width signs
    "\u115f\u1160\u3164\uffa0\u2800"  # Hangul fillers, and the blank Braille cell
    "\u180b-\u180f\ufe00-\ufe0f\U000e0000-\U000e01ef"  # variation selectors and tag characters
)
_VISIBLE = re.compile(f"[^{_INVISIBLE}]")
_LINE_BREAK = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def one_line(text: str) -> str:
    """Replace each line break with a space, and strip the ends.

    Only whitespace changes, so sacreBLEU scores the result as it does the original.
    """
    return _LINE_BREAK.sub(" ", text).strip()


def clean(text: str) -> str:
    """Return the text as one line in composed form (NFC), without a BOM or surrounding space."""
    line = one_line(text.replace(BOM, ""))
    return unicodedata.normalize("NFC", line)


def has_text(line: str) -> bool:
    """Return whether a reader would see anything, unlike with direction marks or spaces alone."""
    return _VISIBLE.search(line) is not None


def has_surrogates(text: str) -> bool:
    """Return whether the text has a lone surrogate, which can't be written as UTF-8."""
    return text.encode(errors="replace").decode() != text


def require_parallel(**texts: Sized) -> None:
    """Refuse texts of unequal length. The error calls each by its keyword."""
    counts = {name: len(lines) for name, lines in texts.items()}
    if len(set(counts.values())) > 1:
        raise unequal_lengths(counts.items())


def unequal_lengths(counts: Iterable[tuple[str, int]]) -> JaxmtError:
    """Return the error for texts that should match line by line, from their names and lengths."""
    sizes = ", but ".join(f"{name} has {count} lines" for name, count in counts)
    return JaxmtError(
        f"{sizes}. Line n of each must belong to the same sentence, and only LF ends a line."
    )
