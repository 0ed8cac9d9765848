"""Subword regularisation: splitting the same words into other pieces at random.

SentencePiece can sample too, but its seed does not give the same result in another process.
"""

import math
import random
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from jaxmt.data.tokenizing.subwords import WORD_START, Subwords

DRAWS_FOR_A_WORD = 64
"""This many segmentations are drawn for a word, and each occurrence takes one of them."""
_CACHED_DRAWS = 2**20
_LONGEST_PIECE = 32


class SubwordSampler:
    """Samples segmentations by BPE-dropout or from the unigram model, as suits the tokenizer.

    Args:
        tokenizer: Gives the pieces and their scores.
        strength: The dropout probability for BPE, or the exponent α for a unigram model.
    """

    def __init__(self, tokenizer: Subwords, strength: float) -> None:
        self._strength = strength
        self._pieces = tokenizer.vocabulary("target")
        # These two hold only the pieces that may be split or merged.
        self._ids: dict[str, int] = {}
        self._scores: dict[str, float] = {}
        whole_pieces = tokenizer.whole_pieces()
        for token, piece in enumerate(self._pieces):
            if tokenizer.is_text(token) and piece not in whole_pieces:
                self._ids[piece] = token
                self._scores[piece] = tokenizer.score(token)
        self.sample = self._unigram_sample if tokenizer.is_unigram else self._bpe_dropout
        self._cached_draw = lru_cache(_CACHED_DRAWS)(self._draw)

    def resegment(self, ids: Sequence[int], rng: random.Random) -> list[int]:
        """Return other ids for the same sentence, whose `ids` end in EOS.

        Bytes, tags and EOS stay as they are, and no new piece spans one of them.
        """
        resegmented: list[int] = []
        word = ""
        for token in ids:
            piece = self._pieces[token]
            is_text = self._ids.get(piece) == token
            word_has_ended = not is_text or piece.startswith(WORD_START)
            if word and word_has_ended:
                resegmented += self._cached_draw(word, rng.randrange(DRAWS_FOR_A_WORD))
                word = ""
            if is_text:
                word += piece
            else:
                resegmented.append(token)
        return resegmented

    def _draw(self, word: str, number: int) -> list[int]:
        """Return the ids of one of a word's segmentations. The word and `number` are the seed."""
        rng = random.Random(f"{number} {word}")
        return [self._ids[piece] for piece in self.sample(word, rng)]

    def _bpe_dropout(self, word: str, rng: random.Random) -> list[str]:
        """Apply BPE, but at each step drop each merge by chance (Provilkov et al. 2020)."""
        pieces = list(word)
        # scores[i] is that of merging pieces i and i + 1, or None if the vocabulary lacks it.
        scores = [self._scores.get(left + right) for left, right in pairwise(pieces)]
        while True:
            best = None
            best_score = -math.inf
            for position, score in enumerate(scores):
                # Of equal scores, the leftmost wins.
                if score is not None and rng.random() >= self._strength and score > best_score:
                    best = position
                    best_score = score
            if best is None:
                return pieces
            pieces[best : best + 2] = [pieces[best] + pieces[best + 1]]
            # Only the merges with the new piece's two neighbours have changed.
            first = max(best - 1, 0)
            neighbours = pairwise(pieces[first : best + 2])
            scores[first : best + 2] = [self._scores.get(a + b) for a, b in neighbours]

    def _unigram_sample(self, word: str, rng: random.Random) -> list[str]:
        """Draw a segmentation in proportion to its probability to the power α (Kudo 2018)."""
        # Forward: log_totals[n] is the log of the summed weights of all segmentations of word[:n].
        log_totals = [0.0]
        for end in range(1, len(word) + 1):
            log_weights = self._last_piece_weights(word, end, log_totals)
            log_totals.append(_log_sum_exp(list(log_weights.values())))

        # Backward: draw the last piece, then the one before it, and so on.
        pieces = []
        end = len(word)
        while end > 0:
            log_weights = self._last_piece_weights(word, end, log_totals)
            chances = [math.exp(weight - log_totals[end]) for weight in log_weights.values()]
            start = rng.choices(list(log_weights), chances)[0]
            pieces.append(word[start:end])
            end = start
        return pieces[::-1]

    def _last_piece_weights(self, word: str, end: int, log_totals: list[float]) -> dict[int, float]:
        """Return the log weight of the segmentations of `word[:end]`, for each last piece."""
        log_weights = {}  # by the position at which the last piece starts
        for start in range(max(0, end - _LONGEST_PIECE), end):
            piece = word[start:end]
            if piece in self._ids:
                log_weights[start] = log_totals[start] + self._strength * self._scores[piece]
        return log_weights


def _log_sum_exp(values: list[float]) -> float:
    """Return log(Σ exp(value)). For so few values, this is much faster than SciPy's."""
    largest = max(values)
    return largest + math.log(sum(math.exp(value - largest) for value in values))
