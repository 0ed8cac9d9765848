"""Streams the pairs of `data.train`, without those that would leak or that a filter drops."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

from jaxmt.config.data import DataConfig
from jaxmt.config.languages import Direction
from jaxmt.data.examples import Example, read_examples, with_reversed
from jaxmt.data.filters import FilterChain
from jaxmt.data.train_test_overlap import normalized
from jaxmt.system import hashing
from jaxmt.system.progress import with_progress


class Survey(TypedDict):
    """Holds what one pass over the training text finds.

    Attributes:
        sha256: The hash by which a run knows its training text. It is `read_sha256`, with the pairs
            that are trained on if filters or `languages` have a say in those.
        read_sha256: The hash of the pairs whose source is not that of a held-out pair.
        size: How many pairs are left to train on, reversed ones included.
        direction_sizes: How many of those are in each of the config's directions.
        withheld: How many pairs are left out, because they share a held-out sentence.
        passed: How many pairs the filters kept, before any was reversed.
        filtered: Each filter's name and how many pairs it dropped, in the filters' order.
    """

    sha256: str
    read_sha256: str
    size: int
    direction_sizes: list[int]
    withheld: int
    passed: int
    filtered: list[tuple[str, int]]


class Tally:
    """Collects the hash of the text that one pass reads, and counts the pairs left out."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.withheld = 0
        self.offered = 0
        self.filtered: dict[str, int] = {}


@dataclass(frozen=True)
class TrainingText:
    """Separates the pairs of `data.train` from the pairs that were held out of it."""

    config: DataConfig
    held_out: list[Example]

    @cached_property
    def _held_out_sources(self) -> set[str]:
        return {normalized(example.source) for example in self.held_out}

    @cached_property
    def _held_out_sentences(self) -> set[str]:
        targets = {normalized(example.target) for example in self.held_out}
        return self._held_out_sources | targets

    def with_other_sources(self) -> Iterator[Example]:
        """Stream the pairs whose source sentence is not that of a held-out pair.

        A run knows its training text by the hash of these pairs.
        """
        for example in read_examples(self.config, self.config.train):
            if not self.held_out or normalized(example.source) not in self._held_out_sources:
                yield example

    def would_leak(self, example: Example) -> bool:
        """Return whether training on this pair would show the model a held-out sentence."""
        if not self.held_out:
            return False
        held_out = self._held_out_sentences
        return normalized(example.source) in held_out or normalized(example.target) in held_out

    def without_leaks(self, tally: Tally) -> Iterator[Example]:
        """Stream the pairs that share no held-out sentence, as they are written and unfiltered."""
        for example in self.with_other_sources():
            tally.digest.update(example.bytes_to_hash())
            if self.would_leak(example):
                tally.withheld += 1
            else:
                tally.offered += 1
                yield example

    def examples(self, tally: Tally) -> Iterator[Example]:
        """Stream the pairs to train on. The tally is complete when the stream has ended."""
        filters = FilterChain(self.config.filters)
        yield from with_reversed(filters.apply(self.without_leaks(tally)))
        tally.filtered = filters.counts

    def survey(self) -> Survey:
        """Read the text once, to hash it and to count its pairs."""
        tally = Tally()
        sizes = Counter[Direction | None]()
        trained = hashlib.sha256()
        names_directions = self._names_directions()
        hashes_trained = names_directions or bool(self.config.filters)
        for example in with_progress(self.examples(tally), None, "training pairs"):
            sizes[example.direction] += 1
            if hashes_trained:
                trained.update(example.bytes_to_hash())
            if names_directions:
                trained.update(f"{example.direction}\n".encode())
        sha256 = tally.digest.hexdigest()
        if hashes_trained:
            sha256 = hashing.json_sha256([sha256, trained.hexdigest()])
        return Survey(
            sha256=sha256,
            read_sha256=tally.digest.hexdigest(),
            size=sizes.total(),
            direction_sizes=[sizes[direction] for direction in self.config.directions],
            withheld=tally.withheld,
            passed=tally.offered - sum(tally.filtered.values()),
            filtered=list(tally.filtered.items()),
        )

    def _names_directions(self) -> bool:
        """Return whether the config could give the same text other directions, among several."""
        by_hand = any(source.languages or source.both_directions for source in self.config.train)
        return by_hand and len(self.config.directions) > 1
