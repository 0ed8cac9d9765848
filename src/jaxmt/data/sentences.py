"""Finds the sentences within a line."""

import regex
import sentencex

from jaxmt.data.scripts import is_unspaced

_LETTER = regex.compile(r"\p{L}")


def split_sentences(text: str) -> list[str]:
    """Return the text's sentences. A piece with no letter, such as a list's "1.", joins its neighbour."""
    sentences: list[str] = []
    # A run doesn't know its languages. The rules for English know every script's full stops.
    for piece in sentencex.segment("en", text):
        if sentences and not (_LETTER.search(sentences[-1]) and _LETTER.search(piece)):
            sentences[-1] += piece
        else:
            sentences.append(piece)
    return [sentence.strip() for sentence in sentences]


def join_sentences(sentences: list[str]) -> str:
    """Join sentences with a space, unless their script has none between words."""
    separator = "" if is_unspaced(sentences) else " "
    return separator.join(sentences)
