"""The difference between two groups of runs, with its interval and p-value."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxmt.evaluation.sentences import Measure, resampled_scores
from jaxmt.evaluation.significance import RESAMPLES
from jaxmt.evaluation.variance import LEVEL, Seeds, Variance

WIDEST_GAP = 100.0
"""BLEU and chrF lie between 0 and 100, so no interval reaches past this."""
DIVERGED_PERPLEXITY = 1e6
"""This is worse than guessing evenly among the largest vocabulary that jaxmt allows."""


def has_diverged(perplexity: float) -> bool:
    """Return whether a model's weights have blown up, although they are still finite."""
    return perplexity > DIVERGED_PERPLEXITY


@dataclass(frozen=True)
class Scores:
    """One variant's scores on the test set [seed], and on the shared resampled sets [seed, sample]."""

    observed: np.ndarray
    resampled: np.ndarray
    sentences: int = RESAMPLES


def group_scores(measure: Measure, counts: Sequence[np.ndarray], weights: np.ndarray) -> Scores:
    """Score each run's per-sentence counts as they are, and under each row of `weights`."""
    observed = measure(np.array([each.sum(axis=0) for each in counts]))
    resampled = np.array([resampled_scores(measure, each, weights) for each in counts])
    return Scores(observed, resampled, len(counts[0]))


@dataclass(frozen=True)
class Difference:
    """A difference of mean scores. Its statistics are None if the test set is too small to resample."""

    difference: float
    low: float | None
    high: float | None
    p_value: float | None
    smallest_detectable: float | None
    """A true difference of this size would come out significant four times in five."""
    covers_seeds: bool
    """This is False if a side has one run. The interval and p-value then leave out its seed variation."""
    significant: bool | None
    """This is None if seed variation is unknown."""
    seeds_needed: int | None = None
    """If it is not significant, this many seeds would make it detectable. None means a larger test set."""
    test_set_variance: float | None = None
    """This is kept so that the test can be made again without the translations."""


def compare_groups(
    baseline: Scores,
    variant: Scores,
    comparisons: int = 1,
    resamples: bool = True,
    paired: bool = False,
    widest: float = WIDEST_GAP,
) -> Difference:
    """Test the variant's mean score minus the baseline's. `paired` sides are the same runs, seed by seed."""
    difference = float(variant.observed.mean() - baseline.observed.mean())
    sides = seed_samples(baseline.observed, variant.observed, paired)
    if not resamples:
        covers_seeds = all(len(side) > 1 for side in sides)
        return Difference(difference, None, None, None, None, covers_seeds, None)
    gaps = variant.resampled.mean(axis=0) - baseline.resampled.mean(axis=0)
    test_freedom = min(len(gaps), baseline.sentences) - 1
    return assess_difference(
        difference, sides, float(gaps.var(ddof=1)), test_freedom, comparisons, widest
    )


def seed_samples(baseline: np.ndarray, variant: np.ndarray, paired: bool) -> list[np.ndarray]:
    """Return the independent samples of seed variation: both sides, or their paired differences."""
    return [variant - baseline] if paired else [baseline, variant]


def assess_difference(
    difference: float,
    sides: Sequence[np.ndarray],
    test_set_variance: float,
    test_freedom: int,
    comparisons: int,
    widest: float,
) -> Difference:
    """Give a difference its interval and p-value, from `seed_samples` and the test set's variance."""
    seeds = [Seeds(side.var(ddof=1), len(side)) for side in sides if len(side) > 1]
    covers_seeds = len(seeds) == len(sides)
    variance = Variance(seeds, test_set_variance, test_freedom, comparisons)
    p_value = float(variance.p_value(difference))
    margin = round(float(variance.margin()), 12)
    significant = p_value < LEVEL if covers_seeds else None
    return Difference(
        difference=difference,
        low=max(difference - margin, -widest),
        high=min(difference + margin, widest),
        p_value=p_value,
        smallest_detectable=min(round(variance.detectable(), 12), widest),
        covers_seeds=covers_seeds,
        significant=significant,
        seeds_needed=variance.seeds_needed(difference) if significant is False else None,
        test_set_variance=test_set_variance,
    )


tested = assess_difference  # TRANSITIONAL
