"""Translations and scores, built from the arrays that the compiled programs return."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxmt.data.sentences import join_sentences
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.decoding.mbr import expected_chrf
from jaxmt.decoding.ranking import Hypotheses
from jaxmt.errors import JaxmtError
from jaxmt.tokens import EOS


class Translation(NamedTuple):
    """A translation holds one output of search for one line.

    Attributes:
        text: The detokenised text.
        log_prob: The natural-log probability that the model gives it.
        score: What search ranks by: the log-probability divided by the length penalty, plus the
            coverage penalty. With MBR, it is the expected chrF.
        ids: The target's token ids, with the end token.
        tokens: The piece of the vocabulary that each token stands for, with the end token.
        token_log_probs: The natural-log probability of each of `tokens`. They sum to `log_prob`.
        parts: If the line was split, the translation of each sentence. `log_prob` is then the sum
            over the sentences, `score` is their mean, and `tokens` has each one's end token.
    """

    text: str
    log_prob: float
    score: float
    ids: list[int]
    tokens: list[str]
    token_log_probs: list[float]
    parts: tuple[str, ...] = ()


class ForcedScore(NamedTuple):
    """A forced score says how likely the model finds a given translation.

    Attributes:
        log_prob: The natural-log probability of the translation.
        tokens: The number of its tokens, with the end token.
    """

    log_prob: float
    tokens: int


class TokenScores(NamedTuple):
    """These say how likely the model finds each token of a given translation.

    Attributes:
        log_prob: The natural-log probability of the translation.
        tokens: The piece of the vocabulary that each token stands for, with the end token.
        token_log_probs: The natural-log probability of each of `tokens`. They sum to `log_prob`.
    """

    log_prob: float
    tokens: list[str]
    token_log_probs: list[float]


def token_scores(tokenizer: Tokenizer, ids: list[int], padded_log_probs: np.ndarray) -> TokenScores:
    """Pair a target's tokens with the first entries of a padded row of log-probabilities."""
    log_probs = padded_log_probs[: len(ids)]
    total = float(log_probs.sum(dtype=np.float64))
    return TokenScores(total, tokenizer.pieces(ids, "target"), log_probs.tolist())


def to_translations(tokenizer: Tokenizer, hypotheses: Hypotheses) -> list[Translation]:
    """Decode one sentence's hypotheses, and skip the places that search left unused."""
    rows = zip(
        hypotheses.tokens.tolist(),
        hypotheses.log_probs.tolist(),
        hypotheses.scores.tolist(),
        hypotheses.token_log_probs,
        strict=True,
    )
    translations = []
    for tokens, log_prob, score, padded_log_probs in rows:
        if not np.isfinite(score):
            continue
        ids = tokens[: tokens.index(EOS) + 1]
        text = tokenizer.decode(ids[:-1])
        pieces = tokenizer.pieces(ids, "target")
        token_log_probs = padded_log_probs[: len(ids)].tolist()
        translations.append(Translation(text, log_prob, score, ids, pieces, token_log_probs))
    if not translations:
        raise JaxmtError(
            "The model's scores are not finite. Train it again with a lower learning rate."
        )
    return translations


def without_duplicates(translations: Sequence[Translation]) -> list[Translation]:
    """Keep only the first translation with each text."""
    by_text: dict[str, Translation] = {}
    for translation in translations:
        by_text.setdefault(translation.text, translation)
    return list(by_text.values())


def rank_by_expected_chrf(samples: Sequence[Translation]) -> list[Translation]:
    """Return the distinct samples, best first, each scored by its mean chrF against them all."""
    utilities = expected_chrf([sample.text for sample in samples]).tolist()
    rescored = []
    for sample, utility in zip(samples, utilities, strict=True):
        rescored.append(sample._replace(score=utility))
    return sorted(without_duplicates(rescored), key=lambda sample: -sample.score)


def join_n_best_lists(n_best_lists: Sequence[Sequence[Translation]]) -> list[Translation]:
    """Join the sentences' best translations, then their second best, and so on.

    A sentence whose list is shorter than the others repeats its last translation.
    """
    joined = []
    for rank in range(max(map(len, n_best_lists))):
        parts = [n_best[min(rank, len(n_best) - 1)] for n_best in n_best_lists]
        joined.append(_join(parts))
    return joined


def _join(parts: Sequence[Translation]) -> Translation:
    """Make the translation of a line from one translation of each of its sentences."""
    texts = [part.text for part in parts]
    ids = []
    tokens = []
    token_log_probs = []
    for part in parts:
        ids.extend(part.ids[:-1])
        tokens.extend(part.tokens)
        token_log_probs.extend(part.token_log_probs)
    return Translation(
        text=join_sentences(texts),
        log_prob=sum(part.log_prob for part in parts),
        score=statistics.fmean(part.score for part in parts),
        ids=[*ids, EOS],
        tokens=tokens,
        token_log_probs=token_log_probs,
        parts=tuple(texts),
    )
