"""Decides which items an epoch holds, when some are sampled at a rate below 1."""

import numpy as np


class Epochs:
    """Lets items with the same rate take turns, so that at 0.1 each is in one epoch of ten.

    Attributes:
        size: The number of items in every epoch.
    """

    def __init__(self, rates: np.ndarray, seed: int) -> None:
        self.size = max(1, round(float(rates.sum())))
        # Each distinct rate has a circular queue of its items.
        self._queues: list[np.ndarray] = []
        self._draws_per_epoch: list[float] = []
        rng = np.random.default_rng(seed)
        for rate in np.unique(rates):
            items = np.flatnonzero(rates == rate)
            self._queues.append(items if rate == 1 else rng.permutation(items))
            self._draws_per_epoch.append(float(rate) * len(items))

    def items(self, epoch: int) -> np.ndarray:
        """Return the items of an epoch in ascending order. Epochs count from 0."""
        starts = self._draws_from_each_queue(epoch * self.size)
        ends = self._draws_from_each_queue((epoch + 1) * self.size)
        drawn = []
        for queue, start, end in zip(self._queues, starts, ends, strict=True):
            places = np.arange(start, end) % len(queue)
            drawn.append(queue[places])
        return np.sort(np.concatenate(drawn), kind="stable")

    def _draws_from_each_queue(self, total: int) -> list[int]:
        """Divide the first `total` draws among the queues, in proportion.

        Each queue takes its share of what the earlier ones left. Rounded this way, no queue's
        count falls as the total grows.
        """
        counts = []
        remaining = total
        for number, draws in enumerate(self._draws_per_epoch):
            share = draws / sum(self._draws_per_epoch[number:])
            count = int(remaining * share)
            counts.append(count)
            remaining -= count
        return counts
