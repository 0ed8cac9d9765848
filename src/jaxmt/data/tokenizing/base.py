"""What every tokenizer does: text to ids, and back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Any, Literal, Self

from jaxmt.data.tags import Tags, split_tag
from jaxmt.errors import brief

Side = Literal["source", "target"]
SIDES: tuple[Side, Side] = ("source", "target")
SPECIAL_TOKENS = ["<pad>", "<unk>", "</s>"]
UNKNOWN_WORD = "⁇"
"""How a translation shows UNK. Every one of sacreBLEU's tokenizers counts it as one token, and `<unk>` as three."""


class Tokenizer(ABC):
    """Built from the bytes of its file, which `data` keeps."""

    data: bytes
    size: int
    has_unknown_words = False
    prefix = ""
    """Text that `encode` puts before every source that has none of its own."""
    tags = Tags()
    """The tags of the model that uses this tokenizer. Its run keeps them, and not the tokenizer's file."""

    @abstractmethod
    def encode(self, lines: Sequence[str], side: Side) -> list[list[int]]:
        """Each line's ids, ending in EOS."""

    @abstractmethod
    def encode_words(self, words: Sequence[str], side: Side) -> list[list[int]]:
        """The ids of a sentence's words, grouped by word, without EOS or the prefix."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str:
        """Target ids, without EOS, as one line of text."""

    @abstractmethod
    def pieces(self, ids: Sequence[int], side: Side) -> list[str]: ...

    def prefix_for(self, source: str) -> str:
        return ""

    def with_tags(self, tags: Tags) -> Self:
        """Return a copy for a model that was trained with these tags."""
        tagged = copy(self)
        tagged.tags = tags
        return tagged

    def split_start(self, source: str) -> tuple[list[str], str]:
        """Return the prefix and the tag with which a line starts, if any, and the text to translate."""
        tag, text = split_tag(source, self.tags.known)
        return [tag] if tag else [], text

    def possible_starts(self) -> list[list[str]]:
        """Return the ways in which a source may start: with nothing, unless the model needs a tag or a code."""
        return [[tag] for tag in self.tags.known] if self.tags.required else [[]]

    def start_problem(self, source: str) -> str | None:
        """Say what is wrong with the way that a line starts, and the remedy; or return None."""
        starts, text = self.split_start(source)
        if not self.tags.required or any(start in self.tags.known for start in starts):
            return None
        return (
            f"starts with {brief(text.partition(' ')[0])}, but every source that this model was trained on had a tag. "
            f"Begin each line with one of {', '.join(self.tags.known)}, or in a config give the source a `tag`."
        )

    def unknown_characters(self, line: str, side: Side) -> str:
        """Return the line's characters that the vocabulary can't spell. A shortlist's rare words don't count."""
        return ""

    def starts_word(self, token: int) -> bool:
        return True

    def probe_outputs(self) -> Any:
        """Whatever shows an edit to code that this tokenizer depends on."""
        return None

    def vocabulary(self, side: Side) -> list[str]:
        return self.pieces(range(self.size), side)

    @abstractmethod
    def token_bytes(self, allow_unknown: bool) -> tuple[bytes | None, ...]:
        """The UTF-8 that each target id writes, or None if it writes nothing: it is special or unused."""

    def spellings(self, allow_unknown: bool) -> tuple[bytes | None, ...]:  # TRANSITIONAL
        return self.token_bytes(allow_unknown)

    def behaviour(self) -> object:  # TRANSITIONAL
        return self.probe_outputs()


SPECIAL = SPECIAL_TOKENS  # TRANSITIONAL
