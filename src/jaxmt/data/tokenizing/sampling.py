"""Other ways to split the same words into pieces, as a regulariser.

SentencePiece can sample too, but not from a seed that gives the same result in another process.
"""

import math
import random
from collections.abc import Sequence
from functools import lru_cache

from jaxmt.data.tokenizing.subwords import Subwords

DRAWS_FOR_A_WORD = 64
"""A word's segmentations are drawn once, and each occurrence takes one of them."""


class SubwordSampler:
    def __init__(self, tokenizer: Subwords, strength: float) -> None:
        self.tokenizer, self.strength, self.pieces = (
            tokenizer,
            strength,
            tokenizer.vocabulary("target"),
        )
        whole = tokenizer.whole_pieces()
        self.ids = {
            piece: token
            for token, piece in enumerate(self.pieces)
            if tokenizer.is_text(token) and piece not in whole
        }
        self.scores = {piece: tokenizer.score(token) for piece, token in self.ids.items()}
        self.sample = self._unigram_sample if tokenizer.is_unigram else self._bpe_dropout
        self._drawn = lru_cache(2**20)(self._draw)

    def resegment(self, ids: Sequence[int], rng: random.Random) -> list[int]:
        """Bytes, tags and the end token stay as they are, and bound the stretches that are split anew."""
        result: list[int] = []
        word = ""
        for token in ids:
            piece = self.pieces[token]
            is_text = self.ids.get(piece) == token
            if word and (not is_text or piece.startswith("▁")):
                result += self._drawn(word, rng.randrange(DRAWS_FOR_A_WORD))
                word = ""
            if is_text:
                word += piece
            else:
                result.append(token)
        return result

    def _draw(self, word: str, number: int) -> list[int]:
        return [self.ids[piece] for piece in self.sample(word, random.Random(f"{number} {word}"))]

    def _bpe_dropout(self, word: str, rng: random.Random) -> list[str]:
        """Provilkov et al. 2020: make the best merge, but at each step leave out each possible one by chance."""
        pieces = list(word)
        while True:
            pairs = (pieces[i] + pieces[i + 1] for i in range(len(pieces) - 1))
            merges = [
                (self.scores[x], -i)
                for i, x in enumerate(pairs)
                if x in self.ids and rng.random() >= self.strength
            ]
            if not merges:
                return pieces
            i = -max(merges)[1]
            pieces[i : i + 2] = [pieces[i] + pieces[i + 1]]

    def _unigram_sample(self, word: str, rng: random.Random) -> list[str]:
        """Kudo 2018: any segmentation, in proportion to its probability to the power α."""

        def endings(end: int) -> dict[int, float]:
            starts = (
                start for start in range(max(0, end - 32), end) if word[start:end] in self.ids
            )
            return {
                start: totals[start] + self.strength * self.scores[word[start:end]]
                for start in starts
            }

        totals = [0.0]  # the log of the summed weights of all segmentations of each prefix
        for end in range(1, len(word) + 1):
            weights = endings(end).values()
            totals.append(
                max(weights) + math.log(sum(math.exp(each - max(weights)) for each in weights))
            )
        pieces, end = list[str](), len(word)
        while end:
            options = endings(end)
            (start,) = rng.choices(
                list(options), [math.exp(each - totals[end]) for each in options.values()]
            )
            pieces, end = [word[start:end], *pieces], start
        return pieces
