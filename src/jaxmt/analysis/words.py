"""Which word each token belongs to, so that attention between tokens can be read as attention between words."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxmt.data.text import clean
from jaxmt.data.tokenizing.base import Side, Tokenizer
from jaxmt.inference.encoding import require_length, require_starts
from jaxmt.tokens import EOS

START, END = "<s>", "</s>"


class Sentence(NamedTuple):
    """The end token is the last piece, and the last word."""

    ids: list[int]
    pieces: list[str]
    words: list[str]
    word_ids: list[int]
    """For each piece, the number of its word."""
    first_word: int = 0
    """The number of words that are no part of the sentence: a model's prefix and a tag count as one each."""

    @property
    def owners(self) -> list[int]:  # TRANSITIONAL
        return self.word_ids

    def as_input(self) -> "Sentence":
        """What the decoder reads while it predicts this sentence: the start token, then all but the end."""
        word_ids = [0, *(owner + 1 for owner in self.word_ids[:-1])]
        return Sentence(
            [EOS, *self.ids[:-1]], [START, *self.pieces[:-1]], [START, *self.words[:-1]], word_ids
        )


def split_words(line: str) -> list[str]:
    """As alignment tools count them: a no-break space doesn't end a word."""
    return re.findall(r"[^ \t]+", clean(line))


def first_words(line: str, parts: Sequence[str]) -> list[int]:
    """Return the number of the word in which each part starts, for a line that consists of these parts."""
    numbers = []
    end = 0
    for part in parts:
        start = line.index(part, end)
        numbers.append(max(len(split_words(line[: start + 1])) - 1, 0))
        end = start + len(part)
    return numbers


def sentences_from_text(
    tokenizer: Tokenizer, lines: Sequence[str], side: Side, first_line: int = 1
) -> list[Sentence]:
    """Split and encode lines, and refuse one that the model could not read."""
    cleaned = list(map(clean, lines))
    if side == "source":
        require_starts(tokenizer, cleaned, first_line)
    sentences = []
    for line in cleaned:
        starts, text = tokenizer.split_start(line) if side == "source" else ([], line)
        if side == "source" and tokenizer.prefix_for(line):
            starts = [tokenizer.prefix_for(line), *starts]
        words = [*starts, *split_words(text)]
        sentence = _sentence(tokenizer, words, tokenizer.encode_words(words, side), side)
        sentences.append(sentence._replace(first_word=len(starts)))
    require_length((sentence.ids for sentence in sentences), side, first_line)
    return sentences


def sentence_from_translation(tokenizer: Tokenizer, ids: Sequence[int]) -> Sentence:
    """Keeps the tokens that the model wrote, which encoding its text again might not give."""
    groups: list[list[int]] = []
    for token in ids[:-1]:
        if not groups or tokenizer.starts_word(token):
            groups.append([])
        groups[-1].append(token)
    return _sentence(tokenizer, [tokenizer.decode(group) for group in groups], groups, "target")


def _sentence(
    tokenizer: Tokenizer, words: list[str], groups: list[list[int]], side: Side
) -> Sentence:
    ids = [*(token for group in groups for token in group), EOS]
    word_ids = [*(word for word, group in enumerate(groups) for _ in group), len(words)]
    return Sentence(ids, tokenizer.pieces(ids, side), [*words, END], word_ids)


def pool(weights: np.ndarray, queries: Sentence, keys: Sentence) -> np.ndarray:
    """[query, key] by pieces, to the same by words: a word gives its pieces' mean, and receives their sum."""
    rows, columns = (
        np.equal.outer(np.arange(len(side.words)), side.word_ids) for side in (queries, keys)
    )
    return (rows / np.maximum(rows.sum(axis=1, keepdims=True), 1)) @ weights @ columns.T


from_text = sentences_from_text  # TRANSITIONAL
