"""Resamples a test set, to tell whether two systems' outputs differ by more than chance."""

from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics.base import Metric

from jaxmt.evaluation.sentences import CHUNK_SIZE, corpus_score, corpus_scores

SEED = 12345
RESAMPLES = 1000
"""The bootstrap draws this many test sets."""
FEWEST_SENTENCES = 20
"""A test set needs this many distinct sentences for the bootstrap."""
TIE_TOLERANCE = 1e-9
"""Two differences of scores that are this close count as equal."""


def can_resample(references: Sequence[str]) -> bool:
    """Return whether a test set is large enough for the bootstrap.

    A handful of sentences says nothing of how much another handful would differ.
    """
    return len(set(references)) >= FEWEST_SENTENCES


def bootstrap_weights(sentences: int, samples: int = RESAMPLES, seed: int = SEED) -> np.ndarray:
    """Return how often each resampled test set draws each sentence, as [sample, sentence].

    All systems are scored on the same draws, which makes the bootstrap a paired one.
    """
    rng = np.random.default_rng(seed)
    probabilities = np.full(sentences, 1 / sentences)
    draws = [rng.multinomial(sentences, probabilities).astype(np.uint8) for _ in range(samples)]
    return np.array(draws)


def randomization_test(
    metric: Metric, first: np.ndarray, second: np.ndarray, trials: int = 10_000
) -> float:
    """Return the p-value of paired approximate randomisation, from two systems' sentence counts.

    It is how often swapping the systems' outputs at random gives at least the observed difference.
    Ties count, so identical systems get 1.
    """
    observed = abs(corpus_score(metric, first) - corpus_score(metric, second))
    first_totals = first.sum(axis=0)
    second_totals = second.sum(axis=0)
    rng = np.random.default_rng(SEED)
    as_extreme = 0
    for start in range(0, trials, CHUNK_SIZE):
        chunk_trials = min(CHUNK_SIZE, trials - start)
        is_swapped = rng.integers(0, 2, (chunk_trials, len(first)), np.uint8)
        moved_counts = is_swapped @ (second - first)
        first_scores = corpus_scores(metric, first_totals + moved_counts)
        second_scores = corpus_scores(metric, second_totals - moved_counts)
        differences = np.abs(first_scores - second_scores)
        as_extreme += int(np.sum(differences >= observed - TIE_TOLERANCE))
    return (as_extreme + 1) / (trials + 1)
