"""A tokenizer with one token for each character, for tasks such as inflection."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from jaxmt.config.data import TokenizerConfig
from jaxmt.data.tokenizing.base import Side
from jaxmt.data.tokenizing.shortlists import Words, shared_shortlist_file

SHOWN_SPACE = "▁"
"""A space is shown as this piece, as it is among subwords."""
_SPACES = re.compile("[ \t]+")


class CharacterSplitter:
    """Splits a line into its code points. A run of spaces and tabs is one space."""

    def split(self, line: str) -> list[str]:
        """Return the line's characters."""
        return list(_SPACES.sub(" ", line))

    def join(self, pieces: list[str]) -> str:
        """Return the line that these pieces spell."""
        return "".join(pieces).replace(SHOWN_SPACE, " ")


class Characters(Words):
    """Keeps the training text's characters in one list for both sides. Any other is UNK."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data, CharacterSplitter())

    def pieces(self, ids: Sequence[int], side: Side) -> list[str]:
        """Return the character of each id."""
        return [SHOWN_SPACE if piece == " " else piece for piece in super().pieces(ids, side)]

    def starts_word(self, token: int) -> bool:
        """Return whether this id is the space, which belongs to the word after it."""
        return self.pieces([token], "target") == [SHOWN_SPACE]

    def unknown_characters(self, line: str, side: Side) -> str:
        """Return a source's unknown characters, so that translating it can warn of them.

        A target's are left unknown, as any shortlist's rare tokens are. Otherwise a small corpus
        in a script of thousands of characters would be refused for its validation set.
        """
        if side == "target":
            return ""
        tokens = self._split(line, side)
        return "".join(token for token in tokens if token not in self._ids[side])


def count_characters(
    config: TokenizerConfig, pairs: Iterable[tuple[str, str]], tags: Sequence[str]
) -> Characters:
    """Build a tokenizer from the characters of the pairs, up to `config.vocab_size` of them."""
    splitter = CharacterSplitter()
    counts = Counter[str]()
    for line in chain.from_iterable(pairs):
        counts.update(splitter.split(line))
    return Characters(shared_shortlist_file(counts, config.vocab_size, tags))
