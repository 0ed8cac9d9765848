"""Writing systems: which texts have no spaces between their words."""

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
"""Marks that stand between words in place of a space, such as the Ethiopic wordspace."""
_SPACE = regex.compile(r"\s+")
MINORITY = 0.1
"""A way of writing counts once it has this share of a text."""


def _count(pattern: regex.Pattern, lines: Sequence[str]) -> int:
    return sum(len(pattern.findall(line)) for line in lines)


def is_unspaced(lines: Sequence[str]) -> bool:
    """A letter of such a script weighs as much as a word of another, so names in Latin letters don't tip it."""
    letters = _count(_UNSPACED_LETTER, lines)
    return letters > 0 and letters > _count(_SPACED_WORD, lines)


def is_mixed(lines: Sequence[str]) -> bool:
    """Return whether some lines have spaces between their words and others don't, beyond a stray few."""
    sizes = {True: 0, False: 0}
    for line in lines:
        letters = _count(_UNSPACED_LETTER, [line])
        words = _count(_SPACED_WORD, [line])
        sizes[letters > words] += letters + words
    return min(sizes.values()) > MINORITY * sum(sizes.values())


def has_word_dividers(lines: Sequence[str]) -> bool:
    """Return whether a punctuation mark does the work of a space, as in traditional Amharic."""
    dividers = _count(_WORD_DIVIDER, lines)
    return dividers > MINORITY * (dividers + _count(_SPACE, lines))


def is_chinese(lines: Sequence[str]) -> bool:
    """Japanese shares its characters, but writes about half of a text in kana."""
    return is_unspaced(lines) and _count(_HAN, lines) > 0.9 * _count(_UNSPACED_LETTER, lines)


def sentence_lengths(lines: Sequence[str]) -> tuple[list[int], str]:
    """Each line's length, and its unit: words, or characters where spaces don't mark words."""
    if is_unspaced(lines):
        return [len("".join(line.split())) for line in lines], "characters"
    return [len(_WORD_DIVIDER.sub(" ", line).split()) for line in lines], "words"
