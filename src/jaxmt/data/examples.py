"""Defines the example: a sentence pair, with the config's source that it came from."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jaxmt.config.data import Source
from jaxmt.data.sources import read_pairs
from jaxmt.data.text import Pair


class Example(NamedTuple):
    """Holds a sentence pair and its origin.

    Attributes:
        source: The source sentence, without its tag.
        target: The target sentence.
        origin: The entry of the config that gave the pair, with its tag and weight.
    """

    source: str
    target: str
    origin: Source

    @property
    def pair(self) -> Pair:
        """Return the text that the model reads, tag included, and the text that it should write."""
        return self.tagged(self.source), self.target

    def tagged(self, source: str) -> str:
        """Put this example's tag, if it has one, before the text. An empty text stays empty."""
        if self.origin.tag and source:
            return f"{self.origin.tag} {source}"
        return source

    def bytes_to_hash(self) -> bytes:
        """Return the example's part of a data hash. Runs store those, so it must not change."""
        source, target = self.pair
        text = f"{source}\n{target}\n"
        if self.origin.weight != 1:
            text += f"\0{self.origin.weight}\0"
        return text.encode()


def read_examples(origins: Iterable[Source]) -> Iterator[Example]:
    """Stream every pair of these training sources."""
    for origin in origins:
        for source, target in read_pairs([origin], "train"):
            yield Example(source, target, origin)


def examples_sha256(examples: Iterable[Example]) -> str:
    """Hash the examples' text, tags and weights, in order."""
    digest = hashlib.sha256()
    for example in examples:
        digest.update(example.bytes_to_hash())
    return digest.hexdigest()
