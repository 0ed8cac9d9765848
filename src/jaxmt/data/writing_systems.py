"""Recognises writing systems, and above all those with no spaces between their words."""

from collections.abc import Sequence

import regex

# Unicode's line-breaking class SA holds Thai, Lao, Khmer, Burmese and their kin.
_UNSPACED = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}\p{Tibetan}\p{Yi}\p{Javanese}\p{Balinese}"
)
_UNSPACED_LETTER = regex.compile(f"[{_UNSPACED}]")
_SPACED_WORD = regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+")
_HAN = regex.compile(r"\p{Han}")
_WORD_DIVIDER = regex.compile("[\u1361\u16eb\u2e31\U0001039f\U000103d0\U0001091f]")
"""These marks stand between words in place of a space, as the Ethiopic wordspace does."""
_SPACE = regex.compile(r"\s+")
MIN_SHARE = 0.1
"""A way of writing counts once it has this share of a text."""


def _count(pattern: regex.Pattern, lines: Sequence[str]) -> int:
    return sum(len(pattern.findall(line)) for line in lines)


def is_unspaced(lines: Sequence[str]) -> bool:
    """Return whether the text is mostly in a script with no spaces between its words.

    One letter of such a script weighs as much as a whole word of another, so that names in Latin
    letters don't change the answer.
    """
    letters = _count(_UNSPACED_LETTER, lines)
    return letters > 0 and letters > _count(_SPACED_WORD, lines)


def is_mixed(lines: Sequence[str]) -> bool:
    """Return whether lines with spaces between words and lines without are both common."""
    unspaced_size = 0
    spaced_size = 0
    for line in lines:
        letters = _count(_UNSPACED_LETTER, [line])
        words = _count(_SPACED_WORD, [line])
        if letters > words:
            unspaced_size += letters + words
        else:
            spaced_size += letters + words
    return min(unspaced_size, spaced_size) > MIN_SHARE * (unspaced_size + spaced_size)


def has_word_dividers(lines: Sequence[str]) -> bool:
    """Return whether a punctuation mark does the work of a space, as in traditional Amharic."""
    dividers = _count(_WORD_DIVIDER, lines)
    return dividers > MIN_SHARE * (dividers + _count(_SPACE, lines))


def is_chinese(lines: Sequence[str]) -> bool:
    """Return whether the text is unspaced and nearly all in Han characters.

    Japanese shares those characters, but writes about half of a text in kana.
    """
    return is_unspaced(lines) and _count(_HAN, lines) > 0.9 * _count(_UNSPACED_LETTER, lines)


def sentence_lengths(lines: Sequence[str]) -> tuple[list[int], str]:
    """Return each line's length and the unit: "words", or "characters" for an unspaced script."""
    if is_unspaced(lines):
        return [len("".join(line.split())) for line in lines], "characters"
    return [len(_WORD_DIVIDER.sub(" ", line).split()) for line in lines], "words"
