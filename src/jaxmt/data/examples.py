"""A sentence pair, with the source in the config that it came from."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jaxmt.config.data import Source
from jaxmt.data.sources import Pair, read_pairs


class Example(NamedTuple):
    source: str
    """The sentence without its tag."""
    target: str
    origin: Source

    @property
    def pair(self) -> Pair:
        """The text that the model reads, tag included, and the text that it should write."""
        return self.tagged(self.source), self.target

    def tagged(self, source: str) -> str:
        """Put this example's tag, if it has one, before the text."""
        return f"{self.origin.tag} {source}" if self.origin.tag and source else source


def read_examples(origins: Iterable[Source]) -> Iterator[Example]:
    """Stream every pair of these training sources."""
    for origin in origins:
        for source, target in read_pairs([origin], "train"):
            yield Example(source, target, origin)
