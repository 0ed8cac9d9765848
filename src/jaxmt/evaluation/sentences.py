"""Per-sentence counts, whose sums give the score of any resampled test set."""

from collections.abc import Callable

import numpy as np

Measure = Callable[[np.ndarray], np.ndarray]
"""A measure takes rows of counts that are summed over a test set, and returns a score for each."""

CHUNK_SIZE = 100
"""This many sentences or resamples are held at a time.

A sentence's n-grams take a thousand times as much memory as its counts.
"""
MAX_LOG_PERPLEXITY = 300
"""This cap keeps a perplexity finite, and also its square, which a variance needs."""


def perplexities(totals: np.ndarray) -> np.ndarray:
    """Return the perplexity for each row of a summed log-probability and a summed length."""
    log_probs = totals[..., 0]
    lengths = totals[..., 1]
    return np.exp(np.minimum(-log_probs / lengths, MAX_LOG_PERPLEXITY))


def resampled_scores(measure: Measure, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the corpus score for each row of `weights`, which says how often each line counts."""
    scores = []
    for start in range(0, len(weights), CHUNK_SIZE):
        totals = weights[start : start + CHUNK_SIZE] @ counts
        scores.append(measure(totals))
    return np.concatenate(scores)
