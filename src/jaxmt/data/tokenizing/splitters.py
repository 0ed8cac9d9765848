"""Splitters, which cut a line into words by a fixed rule."""

from collections.abc import Iterable
from typing import Protocol


class Splitter(Protocol):
    """Cuts a line into tokens and joins them again. `jaxmt.register_tokenizer` takes one."""

    def split(self, line: str, /) -> Iterable[str]:
        """Return the line's tokens."""

    def join(self, tokens: list[str], /) -> str:
        """Return the line that these tokens make."""


class SpaceSplitter:
    """Splits a line at white space."""

    def split(self, line: str) -> list[str]:
        """Return the line's words."""
        return line.split()

    def join(self, words: list[str]) -> str:
        """Return the words with a space between them."""
        return " ".join(words)
