"""Tests a difference between two variants' mean scores against its variance by chance.

It is Welch's test, with one more part of the variance for the choice of test sentences. With few
seeds Welch's test alone is not safe: seeds that agree by chance are taken for seeds that hardly
vary. So the difference must also pass Student's test against each side's own seeds alone.
`python -m experiments.significance` simulates the level and the power.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy  # It loads `scipy.stats`, which takes half a second, on first use.
from numpy.typing import ArrayLike

LEVEL = 0.05
"""A difference is significant if its corrected p-value is below this."""
POWER = 0.8
"""A true difference is detectable if this share of studies would find it significant."""
MAX_SEEDS = 100
"""No study is advised to train more seeds than this."""
SIMULATED_STUDIES = 512
"""The power of a test is estimated from this many."""
TINY = 1e-60
"""This stands in for a variance of zero, so that identical scores need no division by it."""


class Seeds(NamedTuple):
    """This holds the sample variance of one side's scores, and the number of its seeds."""

    variance: float | np.ndarray
    size: int


class _Estimate(NamedTuple):
    """This is an estimated variance of the difference, or of one of its terms."""

    variance: np.ndarray
    degrees_of_freedom: np.ndarray | float

    @property
    def standard_error(self) -> np.ndarray:
        return np.sqrt(self.variance)


@dataclass(frozen=True)
class Variance:
    """This holds the variance that seeds and test sentences give to a difference of mean scores.

    Where a field is an array, its elements stand for many studies at once.
    """

    seeds: list[Seeds]
    """This has an entry for each side, or a single one for the differences of paired runs."""
    test_set: float | np.ndarray
    """This is the variance of the difference over resampled test sets."""
    test_freedom: int
    """This is the degrees of freedom of `test_set`."""
    comparisons: int
    """This is the number of comparisons, for Bonferroni's correction."""

    def p_value(self, difference: ArrayLike) -> np.ndarray:
        """Return the corrected p-value, which is the largest of those of the separate tests."""
        tails = []
        for test in self._tests():
            t_statistic = np.abs(difference) / test.standard_error
            tails.append(scipy.stats.t.sf(t_statistic, test.degrees_of_freedom))
        return np.minimum(1.0, 2 * self.comparisons * np.max(tails, axis=0))

    def margin(self) -> np.ndarray:
        """Return the interval's half-width, which is the largest of those of the separate tests."""
        tail = LEVEL / self.comparisons / 2
        margins = []
        for test in self._tests():
            critical_value = scipy.stats.t.isf(tail, test.degrees_of_freedom)
            margins.append(test.standard_error * critical_value)
        return np.max(margins, axis=0)

    def detectable(self) -> float:
        """Return the true difference that four studies in five would find significant.

        It takes these variances as the true ones, and simulates the studies. Each of those has its
        own sample variances, and so its own margin, and its own error in the difference.
        """
        simulated_seeds = []
        for side, seeds in enumerate(self.seeds):
            sample_variances = seeds.variance * _variance_ratios(side, seeds.size)
            simulated_seeds.append(Seeds(sample_variances, seeds.size))
        test_set = np.full(SIMULATED_STUDIES, self.test_set)
        margins = replace(self, seeds=simulated_seeds, test_set=test_set).margin()

        welch = self._tests()[0]
        errors = welch.standard_error * scipy.stats.norm.ppf(_uniform_draws()[:, -1])
        return float(np.quantile(margins - errors, POWER))

    def seeds_needed(self, difference: float) -> int | None:
        """Return how many seeds would make a difference detectable, or None if too many."""

        def is_enough(size: int) -> bool:
            more_seeds = [Seeds(seeds.variance, size) for seeds in self.seeds]
            return replace(self, seeds=more_seeds).detectable() <= abs(difference)

        if not is_enough(MAX_SEEDS):
            return None
        present_size = min(seeds.size for seeds in self.seeds)
        sizes = range(present_size + 1, MAX_SEEDS)
        return sizes.start + bisect_left(sizes, True, key=is_enough)

    def _tests(self) -> list[_Estimate]:
        """Return the variance that Welch's test uses, and then that of each side's own test."""
        sides = []
        for seeds in self.seeds:
            variance_of_mean = np.maximum(seeds.variance, TINY) / seeds.size
            sides.append(_Estimate(variance_of_mean, seeds.size - 1))
        test_set = _Estimate(np.maximum(self.test_set, TINY), self.test_freedom)
        terms = [*sides, test_set]

        total = np.sum([term.variance for term in terms], axis=0)
        # The Welch-Satterthwaite equation gives the degrees of freedom of a sum of variances.
        inverse = sum((term.variance / total) ** 2 / term.degrees_of_freedom for term in terms)
        return [_Estimate(total, 1 / inverse), *sides]


@cache
def _uniform_draws() -> np.ndarray:
    """Return [study, 3]: a uniform draw for each side's variance, and one for the error.

    A Sobol sequence reaches the same accuracy with fewer draws than random numbers do.
    """
    return scipy.stats.qmc.Sobol(3, seed=0).random(SIMULATED_STUDIES)


@cache
def _variance_ratios(side: int, size: int) -> np.ndarray:
    """Return draws of a sample variance of this many seeds, divided by the true variance."""
    degrees_of_freedom = size - 1
    return scipy.stats.chi2.ppf(_uniform_draws()[:, side], degrees_of_freedom) / degrees_of_freedom
