"""Whether a difference is more than chance: between two systems' outputs, and between two groups of runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sacrebleu.metrics.base import Metric

from jaxmt.evaluation.sentences import AT_ONCE, Measure, resampled_scores, score_of, scores_of

LEVEL = 0.05
POWER = 0.8
SEED = 12345
FEWEST_SENTENCES = 20
MOST_SEEDS = 100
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


def group_scores(measure: Measure, counts: Sequence[np.ndarray], weights: np.ndarray) -> Scores:
    observed = measure(np.array([each.sum(axis=0) for each in counts]))
    return Scores(observed, np.array([resampled_scores(measure, each, weights) for each in counts]))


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
    seeds_needed: int | None = None
    """If it is not significant: how many would make it detectable. None if the test set is too small for any."""


@dataclass(frozen=True)
class Noise:
    """In a difference of mean scores."""

    seeds: list[tuple[float, Any]]
    """For each side, the variance over its seeds, and their number."""
    test_variance: float
    comparisons: int
    samples: int = 1000

    @classmethod
    def with_margin(cls, margin: float, seeds: list[tuple[float, Any]], comparisons: int) -> "Noise":
        """The one that gave an interval of this half-width."""
        variances = np.linspace(0, margin, 2000) ** 2
        margins = cls(seeds, variances, comparisons).margin()  # type: ignore[arg-type]
        return cls(seeds, variances[np.flatnonzero(margins <= margin).max(initial=0)], comparisons)

    def _t(self) -> Any:
        """Student's, with Satterthwaite's degrees of freedom."""
        from scipy import stats  # large, and `compare` has no use for it

        parts = [(variance / count, count - 1) for variance, count in self.seeds]
        parts.append((np.maximum(self.test_variance, 1e-60), self.samples - 1))
        variance = sum(part for part, _ in parts)
        return stats.t(1 / sum((part / variance) ** 2 / freedom for part, freedom in parts), scale=variance**0.5)

    def p_value(self, difference: float) -> float:
        return min(1.0, float(self.comparisons * 2 * self._t().sf(abs(difference))))

    def margin(self) -> Any:
        return self._t().isf(LEVEL / self.comparisons / 2)

    def detectable(self) -> Any:
        return self.margin() + self._t().ppf(POWER)

    def seeds_needed(self, difference: float) -> int | None:
        more = np.arange(min(count for _, count in self.seeds) + 1, MOST_SEEDS + 1)
        enough = replace(self, seeds=[(variance, more) for variance, _ in self.seeds]).detectable() <= abs(difference)
        return next(iter(more[enough].tolist()), None)


def compare_groups(
    baseline: Scores,
    variant: Scores,
    comparisons: int = 1,
    resamples: bool = True,
    paired: bool = False,
    widest: float = WIDEST_GAP,
) -> Difference:
    """The difference of the mean scores, with Bonferroni's correction for `comparisons` of them.

    Its variance has a part from each side's seeds, as in Welch's test, and a part from the choice of test sentences,
    from the paired bootstrap. `paired` sides are the same runs, so they have one part: that of their differences.
    """
    difference = float(variant.observed.mean() - baseline.observed.mean())
    sides = [variant.observed - baseline.observed] if paired else [baseline.observed, variant.observed]
    repeated = [each for each in sides if len(each) > 1]
    covers_seeds = len(repeated) == len(sides)
    if not resamples:
        return Difference(difference, None, None, None, None, covers_seeds, None)
    gaps = variant.resampled.mean(axis=0) - baseline.resampled.mean(axis=0)
    noise = Noise([(each.var(ddof=1), len(each)) for each in repeated], gaps.var(ddof=1), comparisons, len(gaps))
    p_value, margin = noise.p_value(difference), round(float(noise.margin()), 12)
    significant = p_value < LEVEL if covers_seeds else None
    low, high = max(difference - margin, -widest), min(difference + margin, widest)
    detectable = min(round(float(noise.detectable()), 12), widest)
    needed = noise.seeds_needed(difference) if significant is False else None
    return Difference(difference, low, high, p_value, detectable, covers_seeds, significant, needed)
