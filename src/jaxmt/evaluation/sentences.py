"""Per-sentence counts, from which sacreBLEU gives the score of any resampled test set."""

from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics.base import Metric


def sentence_counts(metric: Metric, translations: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
    """[sentence, count]. `references` holds one list of lines for each reference."""
    return np.array(metric._extract_corpus_statistics(translations, references), np.float64)


def scores_of(metric: Metric, totals: np.ndarray) -> np.ndarray:
    """The corpus score for each row of summed counts."""
    return np.array([metric._compute_score_from_stats(row).score for row in totals.astype(np.int64).tolist()])


def score_of(metric: Metric, counts: np.ndarray) -> float:
    return float(scores_of(metric, counts.sum(axis=0, keepdims=True))[0])
