"""Holds the training pairs as token ids, ready to be made into batches."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxmt.data.mixing import DirectionShare
from jaxmt.system import storage

HASHES_FILE = "hashes.npy"
LENGTH_STATS_FILE = "enough.json"


class Sentences:
    """Holds the ids of many sentences in one flat array, which may be memory-mapped.

    Attributes:
        ids: The ids of all sentences, end to end.
        lengths: The number of ids in each sentence.
        starts: The index in `ids` at which each sentence starts.
    """

    def __init__(
        self, ids: np.ndarray, lengths: np.ndarray, starts: np.ndarray | None = None
    ) -> None:
        if starts is None:
            starts = np.cumsum(lengths, dtype=np.int64) - lengths
        self.ids = ids
        self.lengths = lengths
        self.starts = starts

    def select(self, indices: np.ndarray) -> "Sentences":
        """Return the sentences at these indices, without copying their ids."""
        return Sentences(self.ids, self.lengths[indices], self.starts[indices])

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> np.ndarray:
        start = self.starts[index]
        return self.ids[start : start + self.lengths[index]]


class LengthStats(NamedTuple):
    """Says how long the training pairs are, before any is dropped for its length.

    Attributes:
        max_length: The `data.max_length` that would keep 99% of the pairs.
        max_words: The `data.max_words` that would, or 0 if the config sets no such limit.
        longest: The number of tokens in the longest sentence.
    """

    max_length: int
    max_words: int
    longest: int


@dataclass(frozen=True)
class TrainingSet:
    """Holds the entries that batches are made of.

    A pair has one entry for each copy that its weight asks for, and for each sampled segmentation.

    Attributes:
        source: The source ids of each entry.
        target: The target ids of each entry.
        rates: The share of the batch plan's epochs that hold each entry. The highest is 1.
        pair_numbers: Which of the kept pairs each entry is.
        counts: How many pairs were `kept`, and how many were dropped as `empty`, `too_long` or
            `beyond_max_pairs`.
        key: A cache key that changes whenever the entries do.
        epoch_pairs: The number of pairs in an epoch, which is the sum of the pairs' weights.
        folder: The cache folder of the encoded corpus, if the set was made from one.
        directions: The pairs and the share of each direction that the config names.
    """

    source: Sentences
    target: Sentences
    rates: np.ndarray
    pair_numbers: np.ndarray
    counts: dict[str, int]
    key: str
    epoch_pairs: float
    folder: Path | None = None
    directions: tuple[DirectionShare, ...] = ()

    @classmethod
    def unweighted(cls, source: Sentences, target: Sentences, key: str) -> "TrainingSet":
        """Return the set that holds each of these pairs once."""
        size = len(source)
        return cls(
            source=source,
            target=target,
            rates=np.ones(size),
            pair_numbers=np.arange(size),
            counts={"kept": size},
            key=key,
            epoch_pairs=size,
        )

    def select(self, entries: np.ndarray, key: str) -> "TrainingSet":
        """Return the set of the entries at these indices, under the given cache key."""
        return replace(
            self,
            source=self.source.select(entries),
            target=self.target.select(entries),
            rates=self.rates[entries],
            pair_numbers=self.pair_numbers[entries],
            key=key,
        )

    def mean_lengths(self) -> tuple[float, float]:
        """Return the mean numbers of source and target tokens in a sampled pair."""
        source = np.average(self.source.lengths, weights=self.rates)
        target = np.average(self.target.lengths, weights=self.rates)
        return float(source), float(target)

    @property
    def epoch_tokens(self) -> float:
        """Return the target tokens in an epoch, counting each pair as often as its weight says."""
        _, target_length = self.mean_lengths()
        return self.epoch_pairs * target_length

    def hashes(self) -> np.ndarray:
        """Return the sentence hashes [pair, side] of the pairs that were kept."""
        assert self.folder
        return np.load(self.folder / HASHES_FILE, mmap_mode="r")

    def length_stats(self) -> LengthStats:
        """Return how long the corpus's pairs are, the dropped ones included."""
        assert self.folder
        return LengthStats(**storage.read_json(self.folder / LENGTH_STATS_FILE))
