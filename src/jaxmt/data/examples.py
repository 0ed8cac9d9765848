"""Defines the example: a sentence pair, with the config's source that it came from."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from jaxmt.config.data import DataConfig, Source
from jaxmt.config.languages import Direction
from jaxmt.data.sources import read_pairs
from jaxmt.data.tags import with_start
from jaxmt.data.text import Pair


class Example(NamedTuple):
    """Holds a sentence pair and its origin.

    Attributes:
        source: The source sentence, without its tag.
        target: The target sentence.
        origin: The entry of the config that gave the pair, with its tag and weight.
        direction: The pair's languages, if the config names them.
    """

    source: str
    target: str
    origin: Source
    direction: Direction | None = None

    @property
    def pair(self) -> Pair:
        """Return the text that the model reads, tag included, and the text that it should write."""
        return self.tagged(self.source), self.target

    def tagged(self, source: str) -> str:
        """Put this example's tag, if it has one, before the text. An empty text stays empty."""
        return with_start(self.origin.tag or "", source)

    def reversed(self) -> "Example":
        """Return the pair with its sides and its languages exchanged."""
        assert self.direction
        return Example(self.target, self.source, self.origin, self.direction.reversed())

    def bytes_to_hash(self) -> bytes:
        """Return the example's part of a data hash. Runs store those, so it must not change."""
        source, target = self.pair
        text = f"{source}\n{target}\n"
        if self.origin.weight != 1:
            text += f"\0{self.origin.weight}\0"
        return text.encode()


def read_examples(config: DataConfig, origins: Iterable[Source]) -> Iterator[Example]:
    """Stream every pair of these training sources, in the direction in which it is written."""
    for origin in origins:
        direction = config.direction_of(origin)
        for source, target in read_pairs([origin], "train"):
            yield Example(source, target, origin, direction)


def with_reversed(examples: Iterable[Example]) -> Iterator[Example]:
    """Stream the examples, each followed by its reverse if its origin has `both_directions`."""
    for example in examples:
        yield example
        if example.origin.both_directions:
            yield example.reversed()


def direction_numbers(examples: Iterable[Example], config: DataConfig) -> np.ndarray:
    """Return the index of each example's direction among the config's, or 0 if it has none."""
    number_of: dict[Direction | None, int] = {}
    for number, direction in enumerate(config.directions):
        number_of[direction] = number
    return np.fromiter((number_of.get(example.direction, 0) for example in examples), np.uint16)


def examples_sha256(examples: Iterable[Example]) -> str:
    """Hash the examples' text, tags and weights, in order."""
    digest = hashlib.sha256()
    for example in examples:
        digest.update(example.bytes_to_hash())
    return digest.hexdigest()
