"""Tests the difference between two groups of runs, and gives its interval and p-value."""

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
    """These are one variant's scores, for each of its seeds."""

    observed: np.ndarray
    """These are the scores on the test set, as [seed]."""
    resampled: np.ndarray
    """These are the scores on the resampled sets that all variants share, as [seed, sample]."""
    sentences: int = RESAMPLES
    """The size of the test set limits the degrees of freedom of its variance."""


def group_scores(measure: Measure, counts: Sequence[np.ndarray], weights: np.ndarray) -> Scores:
    """Score each run's per-sentence counts as they are, and under each row of `weights`."""
    totals = np.array([run_counts.sum(axis=0) for run_counts in counts])
    observed = measure(totals)
    resampled = np.array([resampled_scores(measure, run_counts, weights) for run_counts in counts])
    return Scores(observed, resampled, len(counts[0]))


@dataclass(frozen=True)
class Difference:
    """This is a difference of mean scores, with its test.

    The statistics are None if the test set is too small to resample.
    """

    difference: float
    low: float | None
    """The 95% interval starts here. It is corrected for the number of comparisons."""
    high: float | None
    p_value: float | None
    smallest_detectable: float | None
    """A true difference of this size would come out significant four times in five."""
    covers_seeds: bool
    """This is False if a side has one run, whose seed variation the test then leaves out."""
    significant: bool | None
    """This is None if seed variation is unknown."""
    seeds_needed: int | None = None
    """If the difference is not significant, this many seeds would make it detectable.

    None then means that it needs a larger test set.
    """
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
    """Test the variant's mean score minus the baseline's.

    Args:
        baseline: The scores of the baseline's runs.
        variant: The scores of the variant's runs.
        comparisons: The number of comparisons in the study, for Bonferroni's correction.
        resamples: Whether the test set is large enough to resample. If not, there is no test.
        paired: Whether both sides are the same runs, seed by seed.
        widest: The largest difference that the measure allows, which bounds the interval.

    Returns:
        The difference, with its interval and p-value.
    """
    difference = float(variant.observed.mean() - baseline.observed.mean())
    sides = seed_samples(baseline.observed, variant.observed, paired)
    if not resamples:
        return Difference(
            difference=difference,
            low=None,
            high=None,
            p_value=None,
            smallest_detectable=None,
            covers_seeds=all(len(side) > 1 for side in sides),
            significant=None,
        )
    resampled_differences = variant.resampled.mean(axis=0) - baseline.resampled.mean(axis=0)
    test_set_variance = float(resampled_differences.var(ddof=1))
    test_freedom = min(len(resampled_differences), baseline.sentences) - 1
    return assess_difference(
        difference, sides, test_set_variance, test_freedom, comparisons, widest
    )


def seed_samples(baseline: np.ndarray, variant: np.ndarray, paired: bool) -> list[np.ndarray]:
    """Return the independent samples of seed variation: both sides, or their differences."""
    return [variant - baseline] if paired else [baseline, variant]


def assess_difference(
    difference: float,
    sides: Sequence[np.ndarray],
    test_set_variance: float,
    test_freedom: int,
    comparisons: int,
    widest: float,
) -> Difference:
    """Give a difference its interval and p-value.

    `sides` come from `seed_samples`. `test_freedom` is the degrees of freedom of the test set's
    variance. The other arguments are as for `compare_groups`.
    """
    seeds = [Seeds(side.var(ddof=1), len(side)) for side in sides if len(side) > 1]
    covers_seeds = len(seeds) == len(sides)
    variance = Variance(seeds, test_set_variance, test_freedom, comparisons)
    p_value = float(variance.p_value(difference))
    margin = round(float(variance.margin()), 12)
    smallest_detectable = round(variance.detectable(), 12)

    significant = None
    seeds_needed = None
    if covers_seeds:
        significant = p_value < LEVEL
        if not significant:
            seeds_needed = variance.seeds_needed(difference)
    return Difference(
        difference=difference,
        low=max(difference - margin, -widest),
        high=min(difference + margin, widest),
        p_value=p_value,
        smallest_detectable=min(smallest_detectable, widest),
        covers_seeds=covers_seeds,
        significant=significant,
        seeds_needed=seeds_needed,
        test_set_variance=test_set_variance,
    )
