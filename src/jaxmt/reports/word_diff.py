"""The words in which a translation differs from its reference."""

from difflib import SequenceMatcher
from typing import NamedTuple

import regex

from jaxmt.data.writing_systems import is_unspaced

_GRAPHEME = r"\X"
_WORD_SPACE_OR_GRAPHEME = r"[\w\p{M}\p{Cf}]+|\s+|\X"


class Span(NamedTuple):
    """A span is a word, a run of spaces or one other character of a translation."""

    text: str
    differs: bool


def mark_differences(text: str, reference: str) -> list[Span]:
    """Split a text into spans, and mark those that the reference lacks. Spaces are never marked.

    In a script without spaces, each character is a span.
    """
    pattern = _GRAPHEME if is_unspaced([reference]) else _WORD_SPACE_OR_GRAPHEME
    spans = regex.findall(pattern, text)
    word_positions = [index for index, span in enumerate(spans) if not span.isspace()]
    words = [spans[index] for index in word_positions]
    reference_words = [span for span in regex.findall(pattern, reference) if not span.isspace()]

    differing = set(word_positions)
    matcher = SequenceMatcher(None, words, reference_words, autojunk=False)
    for start, _, size in matcher.get_matching_blocks():
        differing.difference_update(word_positions[start : start + size])
    return [Span(span, index in differing) for index, span in enumerate(spans)]
