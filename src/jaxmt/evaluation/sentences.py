"""Per-sentence counts, from which sacreBLEU gives the score of any resampled test set."""

from collections.abc import Callable, Sequence

import numpy as np
from sacrebleu.metrics.base import Metric

Measure = Callable[[np.ndarray], np.ndarray]
"""A measure takes rows of counts that are summed over a test set, and returns a score for each."""

CHUNK_SIZE = 100
"""This many sentences or resamples are held at a time.

A sentence's n-grams take a thousand times as much memory as its counts.
"""
MAX_LOG_PERPLEXITY = 300
"""This cap keeps a perplexity finite, and also its square, which a variance needs."""


def sentence_counts(
    metric: Metric, translations: Sequence[str], references: Sequence[Sequence[str]]
) -> np.ndarray:
    """Return the metric's statistics for each sentence, as [sentence, count].

    `references` holds one list of lines for each reference.
    """
    counts = []
    for start in range(0, len(translations), CHUNK_SIZE):
        chunk = slice(start, start + CHUNK_SIZE)
        chunk_references = [lines[chunk] for lines in references]
        statistics = metric._extract_corpus_statistics(translations[chunk], chunk_references)
        counts.append(np.array(statistics, np.float64))
    return np.concatenate(counts)


def corpus_scores(metric: Metric, totals: np.ndarray) -> np.ndarray:
    """Return the corpus score for each row of summed counts."""
    rows = totals.astype(np.int64).tolist()
    return np.array([metric._compute_score_from_stats(row).score for row in rows])


def corpus_score(metric: Metric, counts: np.ndarray) -> float:
    """Return the score of one corpus, from its counts [sentence, count]."""
    totals = counts.sum(axis=0, keepdims=True)
    return float(corpus_scores(metric, totals)[0])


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
