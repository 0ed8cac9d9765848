"""Which items an epoch holds, when some are sampled at a rate below 1."""

import numpy as np


class Epochs:
    """Items with the same rate take turns, so at a rate of 0.1 each appears once in ten epochs."""

    def __init__(self, rates: np.ndarray, seed: int) -> None:
        self.size = max(1, round(float(rates.sum())))
        """The number of items in every epoch."""
        rng = np.random.default_rng(seed)
        self.queues: list[np.ndarray] = []
        self.amounts: list[float] = []
        for rate in np.unique(rates):
            items = np.flatnonzero(rates == rate)
            self.queues.append(items if rate == 1 else rng.permutation(items))
            self.amounts.append(float(rate) * len(items))

    def items(self, epoch: int) -> np.ndarray:
        """Return the items of an epoch, which counts from 0, in ascending order."""
        starts = self._drawn_from_each(epoch * self.size)
        ends = self._drawn_from_each((epoch + 1) * self.size)
        turns = zip(self.queues, starts, ends, strict=True)
        drawn = [queue[np.arange(start, end) % len(queue)] for queue, start, end in turns]
        return np.sort(np.concatenate(drawn), kind="stable")

    def _drawn_from_each(self, total: int) -> list[int]:
        """Share out the first `total` draws in proportion, so that no share falls as the total grows."""
        shares = []
        for number, amount in enumerate(self.amounts):
            share = int(total * (amount / sum(self.amounts[number:])))
            shares.append(share)
            total -= share
        return shares
