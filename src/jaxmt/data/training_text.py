"""Streams the pairs of `data.train`, without those that would leak a held-out sentence."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

from jaxmt.config.data import Source
from jaxmt.data.examples import Example, read_examples
from jaxmt.data.train_test_overlap import normalized


class Survey(TypedDict):
    """Holds what one pass over the training text finds.

    Attributes:
        sha256: The hash of the pairs whose source is not that of a held-out pair.
        size: How many of those pairs are left to train on.
        withheld: How many of them are left out, because they share a held-out sentence.
    """

    sha256: str
    size: int
    withheld: int


@dataclass(frozen=True)
class TrainingText:
    """Separates the pairs of `data.train` from the pairs that were held out of it."""

    sources: tuple[Source, ...]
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
        for example in read_examples(self.sources):
            if not self.held_out or normalized(example.source) not in self._held_out_sources:
                yield example

    def would_leak(self, example: Example) -> bool:
        """Return whether training on this pair would show the model a held-out sentence."""
        if not self.held_out:
            return False
        held_out = self._held_out_sentences
        return normalized(example.source) in held_out or normalized(example.target) in held_out

    def survey(self) -> Survey:
        """Read the text once, to hash it and to count its pairs."""
        digest = hashlib.sha256()
        size = 0
        withheld = 0
        for example in self.with_other_sources():
            digest.update(example.bytes_to_hash())
            if self.would_leak(example):
                withheld += 1
            else:
                size += 1
        return Survey(sha256=digest.hexdigest(), size=size, withheld=withheld)
