"""Splits a line into its sentences, and joins sentences into a line."""

from itertools import pairwise

import regex
import sentencex

from jaxmt.data.writing_systems import is_unspaced

_LETTER = regex.compile(r"\p{L}")
_SPACE_QUOTE_OR_BRACKET = regex.compile(r"""[\s\p{Ps}\p{Pe}\p{Pi}\p{Pf}"'`<>]""")
_OPENING_MARK = regex.compile(r"""\p{Ps}|(?<=\s)[\p{Pi}"'`<]""")


def split_sentences(text: str) -> list[str]:
    """Return the text's sentences.

    A piece with no letter, such as the "1." of a list, joins its neighbour.
    """
    sentences: list[str] = []
    for start, end in pairwise([0, *_sentence_starts(text), len(text)]):
        piece = text[start:end]
        if not sentences or (_has_letter(sentences[-1]) and _has_letter(piece)):
            sentences.append(piece)
        else:
            sentences[-1] += piece
    return [sentence.strip() for sentence in sentences]


def join_sentences(sentences: list[str]) -> str:
    """Join sentences with a space, unless their script has none between words."""
    separator = "" if is_unspaced(sentences) else " "
    return separator.join(sentences)


def _has_letter(text: str) -> bool:
    return _LETTER.search(text) is not None


def _sentence_starts(text: str) -> list[int]:
    """Return where each sentence after the first starts, with any opening quote or bracket."""
    # sentencex never splits within quotes or brackets, and it fails on a no-break space. So it
    # gets a copy of the same length, with plain spaces in their place.
    masked = _SPACE_QUOTE_OR_BRACKET.sub(" ", text)
    starts = []
    previous_end = 0
    # A run doesn't know its languages. The rules for English know every script's full stops.
    for segment in sentencex.segment("en", masked):
        sentence = segment.strip()
        if not sentence:
            continue
        start = masked.index(sentence, previous_end)
        follows_mark = bool(text[previous_end:start].strip())
        # In `He asked "Why?" and left.`, the words after the quote continue the sentence.
        is_continuation = follows_mark and sentence[0].islower()
        if previous_end > 0 and not is_continuation:
            opening = _OPENING_MARK.search(text, previous_end, start)
            starts.append(opening.start() if opening else start)
        previous_end = start + len(sentence)
    return starts
