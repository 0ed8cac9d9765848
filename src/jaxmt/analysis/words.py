"""Groups tokens into words, so that attention between tokens can be read as between words."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxmt.data.text import clean
from jaxmt.data.tokenizing.base import Side, Tokenizer
from jaxmt.inference.encoding import require_length, require_starts
from jaxmt.tokens import EOS

START = "<s>"
END = "</s>"


class Sentence(NamedTuple):
    """A sentence holds its tokens and its words. The end token is the last of both.

    Attributes:
        ids: The id of each token.
        pieces: The text of each token.
        words: The text of each word.
        word_ids: For each token, the index of its word.
        first_word: The index of the first real word. A model's prefix and a tag come before it,
            and count as one word each.
    """

    ids: list[int]
    pieces: list[str]
    words: list[str]
    word_ids: list[int]
    first_word: int = 0

    def as_input(self) -> "Sentence":
        """Return what the decoder reads while it predicts this sentence.

        Returns:
            The sentence shifted right: the start token, and then all but the end token.
        """
        shifted_word_ids = [word_id + 1 for word_id in self.word_ids[:-1]]
        return Sentence(
            ids=[EOS, *self.ids[:-1]],
            pieces=[START, *self.pieces[:-1]],
            words=[START, *self.words[:-1]],
            word_ids=[0, *shifted_word_ids],
        )


def split_words(line: str) -> list[str]:
    """Split a line at spaces and tabs, as alignment tools do. A no-break space ends no word."""
    return re.findall(r"[^ \t]+", clean(line))


def word_offsets(line: str, parts: Sequence[str]) -> list[int]:
    """Return the index of the word in which each part starts, for a line made of these parts."""
    offsets = []
    end = 0
    for part in parts:
        start = line.index(part, end)
        words_so_far = split_words(line[: start + 1])
        offsets.append(max(len(words_so_far) - 1, 0))
        end = start + len(part)
    return offsets


def sentences_from_text(
    tokenizer: Tokenizer, lines: Sequence[str], side: Side, first_line: int = 1
) -> list[Sentence]:
    """Split lines into words and encode them, and refuse a line that the model could not read."""
    cleaned = list(map(clean, lines))
    if side == "source":
        require_starts(tokenizer, cleaned, first_line)
    sentences = [_encode_line(tokenizer, line, side) for line in cleaned]
    require_length([sentence.ids for sentence in sentences], side, first_line)
    return sentences


def _encode_line(tokenizer: Tokenizer, line: str, side: Side) -> Sentence:
    """Encode a line word by word. A source gets the model's prefix, as it does in search."""
    starts: list[str] = []
    text = line
    if side == "source":
        starts, text = tokenizer.split_start(line)
        prefix = tokenizer.prefix_for(line)
        if prefix:
            starts = [prefix, *starts]
    words = [*starts, *split_words(text)]
    sentence = _build_sentence(tokenizer, words, tokenizer.encode_words(words, side), side)
    return sentence._replace(first_word=len(starts))


def sentence_from_translation(tokenizer: Tokenizer, ids: Sequence[int]) -> Sentence:
    """Group a translation's tokens into words. Encoding its text again might give other tokens."""
    tokens_by_word: list[list[int]] = []
    for token in ids[:-1]:
        if not tokens_by_word or tokenizer.starts_word(token):
            tokens_by_word.append([])
        tokens_by_word[-1].append(token)
    words = [tokenizer.decode(tokens) for tokens in tokens_by_word]
    return _build_sentence(tokenizer, words, tokens_by_word, "target")


def _build_sentence(
    tokenizer: Tokenizer, words: list[str], tokens_by_word: list[list[int]], side: Side
) -> Sentence:
    """Join the words' tokens into a sentence, and add the end token as a last word."""
    ids = []
    word_ids = []
    for word_id, tokens in enumerate([*tokens_by_word, [EOS]]):
        ids.extend(tokens)
        word_ids.extend([word_id] * len(tokens))
    return Sentence(ids, tokenizer.pieces(ids, side), [*words, END], word_ids)


def pool_by_words(weights: np.ndarray, queries: Sentence, keys: Sentence) -> np.ndarray:
    """Turn weights [..., query, key] between tokens into weights between words.

    A word's row is the mean of its tokens' rows, and its column is the sum of their columns.
    """
    query_tokens = _word_membership(queries)
    key_tokens = _word_membership(keys)
    tokens_per_query = np.maximum(query_tokens.sum(axis=1, keepdims=True), 1)
    return (query_tokens / tokens_per_query) @ weights @ key_tokens.T


def _word_membership(sentence: Sentence) -> np.ndarray:
    """Return whether each token belongs to each word, as [word, token]."""
    return np.equal.outer(np.arange(len(sentence.words)), sentence.word_ids)
