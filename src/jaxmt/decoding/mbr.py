"""Minimum Bayes risk: of many samples, prefer the one that is most like the others."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

MAX_ORDER = 6
"""chrF counts character n-grams up to this length."""
BETA = 2
"""chrF weighs recall this many times as much as precision."""


def expected_chrf(samples: Sequence[str]) -> np.ndarray:
    """Return each sample's mean chrF against all samples, which stand in for the reference."""
    distinct, which, repeats = np.unique(
        np.array(samples, object), return_inverse=True, return_counts=True
    )
    means = pairwise_chrf(distinct.tolist()) @ repeats / len(samples)
    return means[which]


def pairwise_chrf(texts: Sequence[str]) -> np.ndarray:
    """Return sacreBLEU's sentence chrF for every pair of texts, as [hypothesis, reference].

    The n-grams are counted once for each text, and not once for each pair.
    """
    texts = ["".join(text.split()) for text in texts]
    shape = (len(texts), len(texts))
    precision = np.zeros(shape)
    recall = np.zeros(shape)
    orders = np.zeros(shape)  # How many lengths of n-gram both texts have.
    for order in range(1, MAX_ORDER + 1):
        counts = _ngram_counts(texts, order)
        matches = np.array([np.minimum(row, counts).sum(axis=1) for row in counts])
        totals = counts.sum(axis=1)
        precision += matches / np.maximum(totals, 1)[:, None]
        recall += matches / np.maximum(totals, 1)
        orders += np.outer(totals > 0, totals > 0)
    f_score = (1 + BETA**2) * precision * recall / np.maximum(BETA**2 * precision + recall, 1e-30)
    return 100 * f_score / np.maximum(orders, 1)


def _ngram_counts(texts: Sequence[str], order: int) -> np.ndarray:
    """Return a matrix of counts, with a row for each text and a column for each n-gram."""
    column_of: dict[str, int] = {}
    rows = []
    for text in texts:
        ngrams = [text[start : start + order] for start in range(len(text) - order + 1)]
        rows.append(Counter(column_of.setdefault(ngram, len(column_of)) for ngram in ngrams))
    counts = np.zeros((len(texts), len(column_of)), np.int32)
    for index, row in enumerate(rows):
        counts[index, list(row)] = list(row.values())
    return counts
