"""Whether a difference is more than chance: between two systems' outputs, and between two groups of runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sacrebleu.metrics.base import Metric

from jaxmt.evaluation.sentences import AT_ONCE, score_of, scores_of

LEVEL = 0.05
POWER = 0.8
SEED = 12345
FEWEST_SENTENCES = 20
WIDEST_GAP = 100.0
"""Both scores lie between 0 and 100."""


def can_resample(references: Sequence[str]) -> bool:
    """A handful of sentences says nothing of how much another handful would differ."""
    return len(set(references)) >= FEWEST_SENTENCES


def bootstrap_weights(sentences: int, samples: int = 1000, seed: int = SEED) -> np.ndarray:
    """How often each sentence is drawn into each resampled test set. All systems share one draw."""
    rng, chances = np.random.default_rng(seed), np.full(sentences, 1 / sentences)
    return np.array([rng.multinomial(sentences, chances).astype(np.uint8) for _ in range(samples)])


def randomization_test(metric: Metric, first: np.ndarray, second: np.ndarray, trials: int = 10_000) -> float:
    """The p-value: how often swapping the systems' outputs at random gives at least the observed gap.

    Ties count, so identical systems get 1.
    """
    observed, rng, extreme = abs(score_of(metric, first) - score_of(metric, second)), np.random.default_rng(SEED), 0
    for done in range(0, trials, AT_ONCE):
        moved = rng.integers(0, 2, (min(AT_ONCE, trials - done), len(first)), np.uint8) @ (second - first)
        gaps = scores_of(metric, first.sum(axis=0) + moved) - scores_of(metric, second.sum(axis=0) - moved)
        extreme += int(np.sum(np.abs(gaps) >= observed - 1e-9))
    return (extreme + 1) / (trials + 1)


@dataclass(frozen=True)
class Scores:
    """One variant's runs on the test set [seed], and on the shared resampled test sets [seed, sample]."""

    observed: np.ndarray
    resampled: np.ndarray


@dataclass(frozen=True)
class Difference:
    difference: float
    low: float | None
    """The next three too are None if the test set is too small to resample."""
    high: float | None
    p_value: float | None
    smallest_detectable: float | None
    """A true difference of this size would come out significant four times in five."""
    covers_seeds: bool
    """False if a side has one run: the interval and p-value then leave out its seed variation."""
    significant: bool | None
    """None if seed variation is unknown."""


def compare_groups(baseline: Scores, variant: Scores, comparisons: int = 1, resamples: bool = True) -> Difference:
    """The difference of the mean scores, with Bonferroni's correction for `comparisons` of them.

    Its variance has a part from each side's seeds, as in Welch's test, and a part from the choice of
    test sentences, from the paired bootstrap. Satterthwaite's rule gives the degrees of freedom.
    """
    from scipy import stats  # large, and `compare` has no use for it

    difference = float(variant.observed.mean() - baseline.observed.mean())
    repeated = [side.observed for side in (baseline, variant) if len(side.observed) > 1]
    seed_parts = [(scores.var(ddof=1) / len(scores), len(scores) - 1) for scores in repeated]
    gaps = variant.resampled.mean(axis=0) - baseline.resampled.mean(axis=0)
    parts = [*seed_parts, (gaps.var(ddof=1), len(gaps) - 1)]
    variance, covers_seeds = sum(part for part, _ in parts), len(repeated) == 2
    if not resamples:
        return Difference(difference, None, None, None, None, covers_seeds, None)
    if variance == 0:
        p_value, margin, detectable = float(difference == 0), 0.0, 0.0
    else:
        t, error = stats.t(variance**2 / sum(part**2 / freedom for part, freedom in parts)), variance**0.5
        p_value = min(1.0, float(comparisons * 2 * t.sf(abs(difference) / error)))
        margin = float(t.isf(LEVEL / comparisons / 2) * error)
        detectable = margin + float(t.ppf(POWER) * error)
    significant = p_value < LEVEL if covers_seeds else None
    low, high = max(difference - margin, -WIDEST_GAP), min(difference + margin, WIDEST_GAP)
    return Difference(difference, low, high, p_value, min(detectable, WIDEST_GAP), covers_seeds, significant)
