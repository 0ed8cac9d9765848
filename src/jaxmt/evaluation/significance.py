"""Resampling a test set, to tell whether two systems' outputs differ by more than chance."""

from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics.base import Metric

from jaxmt.evaluation.sentences import AT_ONCE, corpus_score, corpus_scores

SEED = 12345
RESAMPLES = 1000
FEWEST_SENTENCES = 20


def can_resample(references: Sequence[str]) -> bool:
    """A handful of sentences says nothing of how much another handful would differ."""
    return len(set(references)) >= FEWEST_SENTENCES


def bootstrap_weights(sentences: int, samples: int = RESAMPLES, seed: int = SEED) -> np.ndarray:
    """How often each sentence is drawn into each resampled test set. All systems share one draw."""
    rng, chances = np.random.default_rng(seed), np.full(sentences, 1 / sentences)
    return np.array([rng.multinomial(sentences, chances).astype(np.uint8) for _ in range(samples)])


def randomization_test(
    metric: Metric, first: np.ndarray, second: np.ndarray, trials: int = 10_000
) -> float:
    """The p-value: how often swapping the systems' outputs at random gives at least the observed gap.

    Ties count, so identical systems get 1.
    """
    observed, rng, extreme = (
        abs(corpus_score(metric, first) - corpus_score(metric, second)),
        np.random.default_rng(SEED),
        0,
    )
    for done in range(0, trials, AT_ONCE):
        moved = rng.integers(0, 2, (min(AT_ONCE, trials - done), len(first)), np.uint8) @ (
            second - first
        )
        gaps = corpus_scores(metric, first.sum(axis=0) + moved) - corpus_scores(
            metric, second.sum(axis=0) - moved
        )
        extreme += int(np.sum(np.abs(gaps) >= observed - 1e-9))
    return (extreme + 1) / (trials + 1)
