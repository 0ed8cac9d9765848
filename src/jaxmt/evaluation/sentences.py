"""Per-sentence counts, from which sacreBLEU gives the score of any resampled test set."""

from collections.abc import Callable, Sequence

import numpy as np
from sacrebleu.metrics.base import Metric

Measure = Callable[[np.ndarray], np.ndarray]
"""From rows of summed counts to scores."""
AT_ONCE = 100
"""Sentences or resamples to hold at a time. A sentence's n-grams take a thousand times the room of its counts."""


def sentence_counts(
    metric: Metric, translations: Sequence[str], references: Sequence[Sequence[str]]
) -> np.ndarray:
    """[sentence, count]. `references` holds one list of lines for each reference."""
    parts = (slice(start, start + AT_ONCE) for start in range(0, len(translations), AT_ONCE))
    counts = (
        metric._extract_corpus_statistics(translations[part], [x[part] for x in references])
        for part in parts
    )
    return np.concatenate([np.array(part, np.float64) for part in counts])


def corpus_scores(metric: Metric, totals: np.ndarray) -> np.ndarray:
    """The corpus score for each row of summed counts."""
    return np.array(
        [metric._compute_score_from_stats(row).score for row in totals.astype(np.int64).tolist()]
    )


def corpus_score(metric: Metric, counts: np.ndarray) -> float:
    return float(corpus_scores(metric, counts.sum(axis=0, keepdims=True))[0])


def perplexities(totals: np.ndarray) -> np.ndarray:
    """For each row of a summed log-probability and a length."""
    return np.exp(np.minimum(-totals[..., 0] / totals[..., 1], 300))


def resampled_scores(measure: Measure, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The corpus score for each row of `weights`, which says how often each sentence counts."""
    parts = (weights[start : start + AT_ONCE] for start in range(0, len(weights), AT_ONCE))
    return np.concatenate([measure(part @ counts) for part in parts])


scores_of = corpus_scores  # TRANSITIONAL
score_of = corpus_score  # TRANSITIONAL
