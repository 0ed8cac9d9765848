"""Resamples a test set, to tell whether two systems' outputs differ by more than chance."""

from collections.abc import Sequence

import numpy as np

from jaxmt.evaluation.sentences import CHUNK_SIZE, Measure

SEED = 12345
RESAMPLES = 1000
"""The bootstrap draws this many test sets."""
FEWEST_SENTENCES = 20
"""A test set needs this many distinct sentences for the bootstrap."""
TIE_TOLERANCE = 1e-9
"""Two differences of scores that are this close count as equal."""


def can_resample(references: Sequence[str]) -> bool:
    """Return whether a test set is large enough for the bootstrap.

    A handful of sentences says nothing of how much another handful would differ.
    """
    return len(set(references)) >= FEWEST_SENTENCES


def bootstrap_weights(sentences: int, samples: int = RESAMPLES, seed: int = SEED) -> np.ndarray:
    """Return how often each resampled test set draws each sentence, as [sample, sentence].

    All systems are scored on the same draws, which makes the bootstrap a paired one.
    """
    rng = np.random.default_rng(seed)
    probabilities = np.full(sentences, 1 / sentences)
    weights = np.empty((samples, sentences), np.uint8)
    for row in weights:
        row[:] = rng.multinomial(sentences, probabilities)
    return weights


def sum_by_unit(counts: np.ndarray, units: np.ndarray, unit_count: int) -> np.ndarray:
    """Add up the counts of the sentences that are resampled together, as [unit, count]."""
    sums = np.zeros((unit_count, counts.shape[1]))
    np.add.at(sums, units, counts)
    return sums


def randomization_test(
    measure: Measure,
    first: Sequence[np.ndarray],
    second: Sequence[np.ndarray],
    units: Sequence[np.ndarray],
    trials: int = 10_000,
) -> float:
    """Return the p-value of paired approximate randomisation.

    It is how often swapping the systems' outputs at random gives at least the observed difference
    in the mean over directions. Ties count, so identical systems get 1.

    Args:
        measure: Turns summed counts into scores.
        first: One system's counts in each direction, as [sentence, count].
        second: The other system's.
        units: A number for each sentence of each direction. Equal numbers are swapped together.
        trials: The number of random swaps.
    """
    unit_count = max(numbers.max() for numbers in units) + 1
    # Swapping a unit moves these counts from the second system to the first.
    moved_by_unit = []
    for ours, theirs, numbers in zip(first, second, units, strict=True):
        moved_by_unit.append(sum_by_unit(theirs - ours, numbers, unit_count))

    def differences(is_swapped: np.ndarray) -> np.ndarray:
        by_direction = []
        for ours, theirs, moved in zip(first, second, moved_by_unit, strict=True):
            moved_counts = is_swapped @ moved
            our_scores = measure(ours.sum(axis=0) + moved_counts)
            their_scores = measure(theirs.sum(axis=0) - moved_counts)
            by_direction.append(our_scores - their_scores)
        return np.abs(np.mean(by_direction, axis=0))

    observed = differences(np.zeros((1, unit_count), np.uint8))[0]
    rng = np.random.default_rng(SEED)
    as_extreme = 0
    for start in range(0, trials, CHUNK_SIZE):
        chunk_trials = min(CHUNK_SIZE, trials - start)
        is_swapped = rng.integers(0, 2, (chunk_trials, unit_count), np.uint8)
        as_extreme += int(np.sum(differences(is_swapped) >= observed - TIE_TOLERANCE))
    return (as_extreme + 1) / (trials + 1)
