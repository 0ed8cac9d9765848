"""Finds the sentences within a line."""

from itertools import pairwise

import regex
import sentencex

from jaxmt.data.writing_systems import is_unspaced

_LETTER = regex.compile(r"\p{L}")
_HIDDEN = r"""[\s\p{Ps}\p{Pe}\p{Pi}\p{Pf}"'`<>]"""
"""sentencex sees these as plain spaces. It never splits within quotes or brackets, and fails on a no-break space."""
_OPENING_MARK = regex.compile(r"""\p{Ps}|(?<=\s)[\p{Pi}"'`<]""")


def split_sentences(text: str) -> list[str]:
    """Return the text's sentences. A piece with no letter, such as a list's "1.", joins its neighbour."""
    sentences: list[str] = []
    for start, end in pairwise([0, *_sentence_starts(text), len(text)]):
        piece = text[start:end]
        if sentences and not (_LETTER.search(sentences[-1]) and _LETTER.search(piece)):
            sentences[-1] += piece
        else:
            sentences.append(piece)
    return [sentence.strip() for sentence in sentences]


def _sentence_starts(text: str) -> list[int]:
    """Return the index of each sentence after the first, with any quote or bracket that opens it."""
    shown = regex.sub(_HIDDEN, " ", text)
    starts = []
    end = 0
    # A run doesn't know its languages. The rules for English know every script's full stops.
    for sentence in filter(None, map(str.strip, sentencex.segment("en", shown))):
        start = shown.index(sentence, end)
        opening = _OPENING_MARK.search(text, end, start)
        # As in: He asked "Why?" and left.
        goes_on = sentence[0].islower() and text[end:start].strip()
        if end and not goes_on:
            starts.append(opening.start() if opening else start)
        end = start + len(sentence)
    return starts


def join_sentences(sentences: list[str]) -> str:
    """Join sentences with a space, unless their script has none between words."""
    separator = "" if is_unspaced(sentences) else " "
    return separator.join(sentences)
