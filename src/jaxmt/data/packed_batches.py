"""Plans batches that have several pairs in each row, as the Transformer takes them."""

import math
from pathlib import Path

import numpy as np

from jaxmt.data.batches import NO_PAIR, BatchPlan, Shape, require_room
from jaxmt.data.cache import cached
from jaxmt.data.epochs import Epochs
from jaxmt.data.packing import pack_by_rate
from jaxmt.data.training_set import TrainingSet

MIN_ROW_LENGTH = 64
LENGTH_MULTIPLE = 8
SOURCE_MARGIN = 1.05
"""A source row is this much longer than the ratio of the mean lengths asks for."""


def packed_batches(
    data: TrainingSet, seed: int, batch_tokens: int, row_length: int | None
) -> BatchPlan:
    """Return a packed plan. With `row_length`, longer pairs get separate batches if enough."""
    if not row_length:
        return PackedBatches(data, seed, batch_tokens)
    source_is_long = data.source.lengths > _source_row_length(data, row_length)
    is_long = source_is_long | (data.target.lengths > row_length)
    tokens = data.target.lengths * data.rates
    if min(tokens[is_long].sum(), tokens[~is_long].sum()) < batch_tokens:
        # Pairs that can't fill a batch would be repeated within it.
        return PackedBatches(data, seed, batch_tokens, row_length)
    return ShortAndLongRows(data, seed, batch_tokens, row_length, is_long)


class PackedBatches(BatchPlan):
    """Packs the pairs once into rows of one shape, and shuffles the rows in each epoch."""

    def __init__(
        self, data: TrainingSet, seed: int, batch_tokens: int, min_row_length: int = MIN_ROW_LENGTH
    ) -> None:
        require_room(batch_tokens, data.target.lengths)
        self.data = data
        self.seed = seed
        self.shape = _packed_shape(data, batch_tokens, min_row_length)
        self.shapes = [self.shape]
        self.rows = _packed_rows(data, self.shape)
        # All pairs of a row have the same rate, so its first pair speaks for it.
        self.epochs = Epochs(data.rates[self.rows[:, 0]], seed)
        self._shuffled_epoch: int | None = None
        self._row_order = np.empty(0, int)

    def pairs(self, step: int) -> tuple[Shape, np.ndarray]:
        """Return the step's shape and pairs. A batch may run on into the next epoch."""
        row_numbers = (step - 1) * self.shape.rows + np.arange(self.shape.rows)
        epochs, places = np.divmod(row_numbers, self.epochs.size)
        rows = []
        for epoch in np.unique(epochs):
            order = self._shuffled_rows(int(epoch))
            rows.append(order[places[epochs == epoch]])
        return self.shape, self.rows[np.concatenate(rows)]

    def steps_in_epoch(self) -> float:
        """Return the number of steps in an epoch, which need not be whole."""
        return self.epochs.size / self.shape.rows

    def _shuffled_rows(self, epoch: int) -> np.ndarray:
        """Return an epoch's rows in their order, which is kept for the steps that follow."""
        if epoch != self._shuffled_epoch:
            rng = np.random.default_rng([self.seed, epoch])
            self._row_order = rng.permutation(self.epochs.items(epoch))
            self._shuffled_epoch = epoch
        return self._row_order


class ShortAndLongRows(BatchPlan):
    """Gives the few long pairs separate batches, evenly spread among those of the short pairs.

    Attention's cost grows with the row's length, so one long pair would otherwise slow every row.
    """

    def __init__(
        self, data: TrainingSet, seed: int, batch_tokens: int, row_length: int, is_long: np.ndarray
    ) -> None:
        self.data = data
        self.short_entries = np.flatnonzero(~is_long).astype(np.int32)
        self.long_entries = np.flatnonzero(is_long).astype(np.int32)
        short_data = data.select(self.short_entries, key=f"{data.key} {row_length} 0")
        long_data = data.select(self.long_entries, key=f"{data.key} {row_length} 1")
        self.short = PackedBatches(short_data, seed, batch_tokens, row_length)
        self.long = PackedBatches(long_data, seed, batch_tokens, row_length)
        self.shapes = [self.short.shape, self.long.shape]

    def pairs(self, step: int) -> tuple[Shape, np.ndarray]:
        """Return the next batch of long pairs if one is due, and otherwise of short pairs."""
        long_share = self.long.steps_in_epoch() / self.steps_in_epoch()
        long_steps_before = math.floor((step - 1) * long_share)
        long_steps = math.floor(step * long_share)
        if long_steps > long_steps_before:
            shape, pairs = self.long.pairs(long_steps)
            entries = self.long_entries[pairs]
        else:
            shape, pairs = self.short.pairs(step - long_steps)
            entries = self.short_entries[pairs]
        return shape, np.where(pairs == NO_PAIR, NO_PAIR, entries)

    def steps_in_epoch(self) -> float:
        """Return the number of steps that an epoch of both kinds of pair takes."""
        return self.short.steps_in_epoch() + self.long.steps_in_epoch()


def _packed_shape(data: TrainingSet, batch_tokens: int, min_row_length: int) -> Shape:
    """Return a shape whose rows hold the longest pair, within the budget of target tokens."""
    target_length = max(min_row_length, _round_up(data.target.lengths.max()))
    target_length = min(target_length, batch_tokens)
    longest_source = _round_up(data.source.lengths.max())
    source_length = max(longest_source, _source_row_length(data, target_length))
    return Shape(batch_tokens // target_length, source_length, target_length)


def _packed_rows(data: TrainingSet, shape: Shape) -> np.ndarray:
    """Return the pairs [row, slot] of all rows, memory-mapped from the cache."""

    def build(folder: Path) -> None:
        rows = pack_by_rate(
            data.source.lengths,
            data.target.lengths,
            data.rates,
            source_room=shape.source_length,
            target_room=shape.target_length,
        )
        np.save(folder / "rows.npy", rows)

    folder = cached("rows", [data.key, shape.source_length, shape.target_length], build)
    return np.load(folder / "rows.npy", mmap_mode="r")


def _source_row_length(data: TrainingSet, target_length: int) -> int:
    """Return a length at which the source side seldom stops a row from filling up."""
    in_proportion = target_length * data.source.lengths.mean() / data.target.lengths.mean()
    return _round_up(in_proportion * SOURCE_MARGIN)


def _round_up(length: float) -> int:
    """Round a row's length up to a multiple of `LENGTH_MULTIPLE`."""
    return math.ceil(length / LENGTH_MULTIPLE) * LENGTH_MULTIPLE
