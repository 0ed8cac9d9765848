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
        parts: If the line was split, the translation of each sentence. `log_prob` is then the sum
            over the sentences, and `score` is their mean.
    """

    text: str
    log_prob: float
    score: float
    ids: list[int]
    parts: tuple[str, ...] = ()


class ForcedScore(NamedTuple):
    """A forced score says how likely the model finds a given translation.

    Attributes:
        log_prob: The natural-log probability of the translation.
        tokens: The number of its tokens, with the end token.
    """

    log_prob: float
    tokens: int


def forced_score(token_log_probs: np.ndarray, tokens: int) -> ForcedScore:
    """Sum a padded row of log-probabilities, of which the first `tokens` belong to the target."""
    log_prob = token_log_probs[:tokens].sum(dtype=np.float64)
    return ForcedScore(float(log_prob), tokens)


def to_translations(tokenizer: Tokenizer, hypotheses: Hypotheses) -> list[Translation]:
    """Decode one sentence's hypotheses, and skip the places that search left unused."""
    rows = zip(
        hypotheses.tokens.tolist(),
        hypotheses.log_probs.tolist(),
        hypotheses.scores.tolist(),
        strict=True,
    )
    translations = []
    for tokens, log_prob, score in rows:
        if not np.isfinite(score):
            continue
        ids = tokens[: tokens.index(EOS) + 1]
        text = tokenizer.decode(ids[:-1])
        translations.append(Translation(text, log_prob, score, ids))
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
    for part in parts:
        ids.extend(part.ids[:-1])
    return Translation(
        text=join_sentences(texts),
        log_prob=sum(part.log_prob for part in parts),
        score=statistics.fmean(part.score for part in parts),
        ids=[*ids, EOS],
        parts=tuple(texts),
    )
