"""Minimum Bayes risk: of many samples, prefer the one most like the others."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

ORDERS, BETA = 6, 2


def expected_chrf(samples: Sequence[str]) -> np.ndarray:
    """Each sample's mean chrF against all the samples, which stand in for the unknown reference."""
    distinct, which, repeats = np.unique(
        np.array(samples, object), return_inverse=True, return_counts=True
    )
    return (pairwise_chrf(distinct.tolist()) @ repeats / len(samples))[which]


def pairwise_chrf(texts: Sequence[str]) -> np.ndarray:
    """sacreBLEU's sentence chrF, as [hypothesis, reference]. N-grams are counted once a text, not once a pair."""
    texts = ["".join(text.split()) for text in texts]
    precision, recall, orders = np.zeros((3, len(texts), len(texts)))
    for n in range(1, ORDERS + 1):
        counts = _ngram_counts(texts, n)
        matches, totals = (
            np.array([np.minimum(row, counts).sum(axis=1) for row in counts]),
            counts.sum(axis=1),
        )
        precision += matches / np.maximum(totals, 1)[:, None]
        recall += matches / np.maximum(totals, 1)
        orders += np.outer(totals > 0, totals > 0)
    f_score = (1 + BETA**2) * precision * recall / np.maximum(BETA**2 * precision + recall, 1e-30)
    return 100 * f_score / np.maximum(orders, 1)


def _ngram_counts(texts: Sequence[str], n: int) -> np.ndarray:
    columns: dict[str, int] = {}
    rows = [
        Counter(columns.setdefault(t[i : i + n], len(columns)) for i in range(len(t) - n + 1))
        for t in texts
    ]
    counts = np.zeros((len(texts), len(columns)), np.int32)
    for count, row in zip(counts, rows, strict=True):
        count[list(row)] = list(row.values())
    return counts
