"""What every tokenizer does: text to ids, and back."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from jaxmt.tokens import UNK

Side = Literal["source", "target"]
SIDES: tuple[Side, Side] = ("source", "target")
SPECIAL = ["<pad>", "<unk>", "</s>"]
UNKNOWN_WORD = "⁇"
"""How a translation shows UNK. Every one of sacreBLEU's tokenizers counts it as one token, and `<unk>` as three."""


class Tokenizer(ABC):
    """Built from the bytes of its file, which `data` keeps."""

    data: bytes
    size: int
    has_unknown_words = False
    prefix = ""
    """Text that `encode` puts before every source that has none of its own."""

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

    def starts_word(self, token: int) -> bool:
        return True

    def behaviour(self) -> Any:
        """Whatever shows an edit to code that this tokenizer depends on."""
        return None

    def vocabulary(self, side: Side) -> list[str]:
        return self.pieces(range(self.size), side)

    @abstractmethod
    def spellings(self, allow_unknown: bool) -> tuple[bytes | None, ...]:
        """The UTF-8 that each target id writes, or None if it writes nothing: it is special or unused."""


def with_unknown_word(translations: Iterable[str]) -> list[str]:
    """Runs and studies of format 1 stored it as `<unk>`."""
    return [line.replace(SPECIAL[UNK], UNKNOWN_WORD) for line in translations]
