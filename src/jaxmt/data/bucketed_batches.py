"""Plans batches that have one pair in each row, as recurrent models take them."""

import math
from typing import NamedTuple

import numpy as np

from jaxmt.data.batches import BatchPlan, Shape, require_room
from jaxmt.data.bucketing import choose_buckets
from jaxmt.data.epochs import Epochs
from jaxmt.data.training_set import TrainingSet


class _Bucket(NamedTuple):
    """Holds pairs of similar length.

    Attributes:
        entries: The pairs, as indices into the training set.
        epochs: Which of these entries each epoch holds.
        batches: The number of batches that they fill in each epoch.
        shape: The shape of those batches.
    """

    entries: np.ndarray
    epochs: Epochs
    batches: int
    shape: Shape


class BucketedBatches(BatchPlan):
    """Fills each batch from one bucket of similar lengths. Every epoch has as many batches."""

    def __init__(
        self, data: TrainingSet, seed: int, batch_tokens: int, batch_sentences: int | None
    ) -> None:
        if not batch_sentences:
            require_room(batch_tokens, data.target.lengths)
        self.data = data
        self.seed = seed
        bucket_entries = choose_buckets(
            data.source.lengths, data.target.lengths, data.rates, batch_tokens, batch_sentences
        )
        self.buckets = [
            _make_bucket(data, entries, seed, batch_tokens, batch_sentences)
            for entries in bucket_entries
        ]
        self.shapes = [bucket.shape for bucket in self.buckets]

        # Each batch of an epoch is known by its bucket, and its number within that bucket.
        self._batches: list[tuple[int, int]] = []
        for bucket_number, bucket in enumerate(self.buckets):
            self._batches += [(bucket_number, number) for number in range(bucket.batches)]

        self._shuffled_epoch: int | None = None
        self._batch_order = np.empty(0, int)
        self._shuffled_entries: list[np.ndarray] = []

    def pairs(self, step: int) -> tuple[Shape, np.ndarray]:
        """Return the step's shape and its pairs [row, 1], which may be fewer than its rows."""
        epoch, place = divmod(step - 1, len(self._batches))
        if epoch != self._shuffled_epoch:
            self._shuffle(epoch)
        bucket_number, batch_number = self._batches[self._batch_order[place]]
        bucket = self.buckets[bucket_number]
        entries = self._shuffled_entries[bucket_number][batch_number :: bucket.batches]
        return bucket.shape, entries[:, None]

    def steps_in_epoch(self) -> float:
        """Return the number of batches that all buckets fill in an epoch."""
        return len(self._batches)

    def _shuffle(self, epoch: int) -> None:
        """Draw the order of an epoch's batches, and then that of each bucket's pairs."""
        rng = np.random.default_rng([self.seed, epoch])
        self._batch_order = rng.permutation(len(self._batches))
        self._shuffled_entries = []
        for bucket in self.buckets:
            entries = bucket.entries[bucket.epochs.items(epoch)]
            self._shuffled_entries.append(rng.permutation(entries))
        self._shuffled_epoch = epoch


def _make_bucket(
    data: TrainingSet,
    entries: np.ndarray,
    seed: int,
    batch_tokens: int,
    batch_sentences: int | None,
) -> _Bucket:
    """Return the bucket of these entries, with the number and the shape of its batches."""
    epochs = Epochs(data.rates[entries], seed)
    source_length = int(data.source.lengths[entries].max())
    target_length = int(data.target.lengths[entries].max())
    max_rows = batch_sentences or batch_tokens // target_length
    # Spread the pairs evenly, so that an epoch doesn't end in a nearly empty batch.
    fewest_batches = math.ceil(epochs.size / max_rows)
    rows = math.ceil(epochs.size / fewest_batches)
    batches = math.ceil(epochs.size / rows)
    return _Bucket(entries, epochs, batches, Shape(rows, source_length, target_length))
