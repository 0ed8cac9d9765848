"""Sets each direction's share of training by `data.temperature` (Arivazhagan et al. 2019).

The shares become weights of the pairs, so the batch plan still addresses every batch by its step.
"""

from typing import NamedTuple

import numpy as np

from jaxmt.config.languages import Direction


class DirectionShare(NamedTuple):
    """Describes one direction's part in training.

    Attributes:
        direction: Its languages.
        pairs: The number of its pairs that are kept.
        share: Its share of the pairs that the batches hold.
    """

    direction: Direction
    pairs: int
    share: float


def tempered(weights: np.ndarray, directions: np.ndarray, temperature: float) -> np.ndarray:
    """Rescale weights, so that a direction's share goes with its size to the power 1/temperature.

    Args:
        weights: Each pair's weight. A direction's size is the sum of its pairs' weights.
        directions: The number of each pair's direction.
        temperature: At 1, nothing changes. At infinity, all directions would have equal shares.

    Returns:
        The new weights, which have the same sum.
    """
    if temperature == 1:
        return weights
    sizes = np.bincount(directions, weights)
    powers = sizes ** (1 / temperature)
    new_sizes = sizes.sum() * powers / powers.sum()
    # Rounding keeps the factor exactly 1 for directions of equal size, or for a single one.
    factors = np.round(new_sizes[directions] / sizes[directions], 12)
    return weights * factors


def direction_shares(
    names: tuple[Direction, ...], directions: np.ndarray, weights: np.ndarray
) -> tuple[DirectionShare, ...]:
    """Return the pairs and share of each named direction, from each pair's number and weight."""
    pairs = np.bincount(directions, minlength=len(names))
    shares = np.bincount(directions, weights, minlength=len(names)) / weights.sum()
    return tuple(
        DirectionShare(name, int(pairs[number]), float(shares[number]))
        for number, name in enumerate(names)
    )


def whole_copies(weights: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Round the pairs' weights to whole numbers, spread evenly, so each direction keeps its sum."""
    copies = np.zeros(len(weights), int)
    for number in np.unique(directions):
        members = np.flatnonzero(directions == number)
        totals = np.rint(np.cumsum(weights[members]))
        copies[members] = np.diff(totals, prepend=0)
    return copies
