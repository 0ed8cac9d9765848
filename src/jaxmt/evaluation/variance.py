"""The test of a difference between two variants' mean scores, from the variance that chance gives it.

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
from numpy.typing import ArrayLike
from scipy import stats

LEVEL = 0.05
POWER = 0.8
MOST_SEEDS = 100
SIMULATED_STUDIES = 512
TINY = 1e-60
"""This stands in for a variance of zero, so that identical scores need no division by it."""


class Seeds(NamedTuple):
    """The sample variance of one side's scores over its seeds, and the number of those."""

    variance: float | np.ndarray
    size: int


@dataclass(frozen=True)
class Variance:
    """What chance adds to a difference of mean scores. Arrays stand for many studies at once."""

    seeds: list[Seeds]
    """One entry for each side, or a single one for the differences of paired runs."""
    test_set: float | np.ndarray
    """The variance of the difference over resampled test sets."""
    test_freedom: int
    comparisons: int
    """The number of comparisons, for Bonferroni's correction."""

    def p_value(self, difference: ArrayLike) -> np.ndarray:
        """Return the corrected p-value, which is the largest of those of the separate tests."""
        tails = [
            stats.t.sf(np.abs(difference) / error, freedom) for error, freedom in self._tests()
        ]
        return np.minimum(1.0, 2 * self.comparisons * np.max(tails, axis=0))

    def margin(self) -> np.ndarray:
        """Return the half-width of the interval, which is the largest of those of the separate tests."""
        tail = LEVEL / self.comparisons / 2
        return np.max(
            [error * stats.t.isf(tail, freedom) for error, freedom in self._tests()], axis=0
        )

    def detectable(self) -> float:
        """Return the true difference that four studies in five would find, if these variances are true."""
        simulated = []
        for side, seeds in enumerate(self.seeds):
            simulated.append(Seeds(seeds.variance * _variance_ratios(side, seeds.size), seeds.size))
        test_set = np.full(SIMULATED_STUDIES, self.test_set)
        margins = replace(self, seeds=simulated, test_set=test_set).margin()
        standard_error, _ = self._tests()[0]
        errors = standard_error * stats.norm.ppf(_even_draws()[:, -1])
        return float(np.quantile(margins - errors, POWER))

    def seeds_needed(self, difference: float) -> int | None:
        """Return how many seeds would make this difference detectable, or None if no number would."""

        def is_enough(size: int) -> bool:
            more = [Seeds(seeds.variance, size) for seeds in self.seeds]
            return replace(self, seeds=more).detectable() <= abs(difference)

        if not is_enough(MOST_SEEDS):
            return None
        sizes = range(min(seeds.size for seeds in self.seeds) + 1, MOST_SEEDS)
        return sizes.start + bisect_left(sizes, True, key=is_enough)

    def _tests(self) -> list[tuple[np.ndarray, np.ndarray | float]]:
        """Return the standard error and the degrees of freedom of Welch's test, and then of each side's."""
        sides = [
            (np.maximum(seeds.variance, TINY) / seeds.size, seeds.size - 1) for seeds in self.seeds
        ]
        parts = [*sides, (np.maximum(self.test_set, TINY), self.test_freedom)]
        total = np.sum([variance for variance, _ in parts], axis=0)
        satterthwaite = 1 / sum((variance / total) ** 2 / freedom for variance, freedom in parts)
        return [
            (np.sqrt(variance), freedom) for variance, freedom in [(total, satterthwaite), *sides]
        ]


@cache
def _even_draws() -> np.ndarray:
    """Return uniform draws for each side's variance and for the error. Sobol's need fewer than random ones."""
    return stats.qmc.Sobol(3, seed=0).random(SIMULATED_STUDIES)


@cache
def _variance_ratios(side: int, size: int) -> np.ndarray:
    """Return draws of a sample variance of this many seeds, divided by the true variance."""
    return stats.chi2.ppf(_even_draws()[:, side], size - 1) / (size - 1)
