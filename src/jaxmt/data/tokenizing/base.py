"""The interface that every tokenizer has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import Literal, Protocol, Self

from jaxmt.data.tags import Tags, split_tag
from jaxmt.errors import brief

Side = Literal["source", "target"]
SIDES: tuple[Side, Side] = ("source", "target")

SPECIAL_TOKENS = ["<pad>", "<unk>", "</s>"]
"""Every vocabulary begins with these, so their ids are PAD, UNK and EOS."""

UNKNOWN_WORD = "⁇"
"""A translation shows UNK as this sign.

Every sacreBLEU tokenizer counts it as one token, whereas `<unk>` would count as three.
"""


class Presplitter(Protocol):
    """Splits a corpus into words ahead of a tokenizer, so that this slow step can be cached."""

    @property
    def key(self) -> object:
        """Return a JSON value that changes whenever the result of `split` could change."""

    def split(self, pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
        """Yield the pairs in order, with one space between their words."""


class Tokenizer(ABC):
    """Turns lines of text into token ids, and ids into text.

    A source line may have a *start* before the text to translate. The start consists of an imported
    model's prefix, language code or task, then of a tag. Each is optional.
    """

    data: bytes
    """The tokenizer is built from these bytes, which are the content of its file."""
    size: int
    """Ids run from 0 to `size - 1`, and include the special tokens."""
    has_unknown_words = False
    """This is true if some text can only be encoded as UNK."""
    prefix = ""
    """`encode` puts this text before every source line that has no prefix yet."""
    tags = Tags()
    """The model was trained with these tags. The run stores them, not the tokenizer's file."""
    whole_tags: tuple[str, ...] = ()
    """A word shortlist keeps these tags as single words, however its rules would split them."""

    @abstractmethod
    def encode(self, lines: Sequence[str], side: Side) -> list[list[int]]:
        """Turn lines into token ids.

        Args:
            lines: The text, one sentence in each item.
            side: `source` or `target`. Some tokenizers have a vocabulary for each.

        Returns:
            The ids of each line, ending in EOS.
        """

    @abstractmethod
    def encode_words(self, words: Sequence[str], side: Side) -> list[list[int]]:
        """Turn one sentence into token ids that are grouped by word.

        Args:
            words: The sentence's words.
            side: `source` or `target`.

        Returns:
            The ids of each word, without EOS or the prefix.
        """

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str:
        """Turn target ids into text.

        Args:
            ids: One sentence's ids, without EOS.

        Returns:
            One line of text.
        """

    @abstractmethod
    def pieces(self, ids: Sequence[int], side: Side) -> list[str]:
        """Look ids up in the vocabulary.

        Args:
            ids: Any token ids.
            side: `source` or `target`.

        Returns:
            The subword, word or special token that each id stands for.
        """

    @abstractmethod
    def token_bytes(self, allow_unknown: bool) -> tuple[bytes | None, ...]:
        """Return the UTF-8 bytes that each target id writes, or None for a special or unused id.

        With `allow_unknown`, UNK writes `UNKNOWN_WORD` if the vocabulary needs it.
        """

    def vocabulary(self, side: Side) -> list[str]:
        """Return the piece of every id, in the order of the ids."""
        return self.pieces(range(self.size), side)

    def starts_word(self, token: int) -> bool:
        """Return whether this target id begins a new word."""
        return True

    def unknown_characters(self, line: str, side: Side) -> str:
        """Return the line's characters that the vocabulary cannot encode.

        A word shortlist returns none, because it is meant to leave rare words unknown.
        """
        return ""

    def with_tags(self, tags: Tags) -> Self:
        """Return a copy for a model that was trained with these tags."""
        tagged = copy(self)
        tagged.tags = tags
        return tagged

    def prefix_for(self, source: str) -> str:
        """Return the text that `encode` puts before this source line, which may be empty."""
        return ""

    def split_start(self, source: str) -> tuple[list[str], str]:
        """Return the parts of a line's start (prefix, then tag), and the text to translate."""
        tag, text = split_tag(source, self.tags.known)
        if tag:
            return [tag], text
        return [], text

    def possible_starts(self) -> list[list[str]]:
        """Return each start that a source may need. It is empty unless a tag or code is needed."""
        if self.tags.required:
            return [[tag] for tag in self.tags.known]
        return [[]]

    def start_problem(self, source: str) -> str | None:
        """Return what is wrong with a line's start and how to mend it, or None if nothing is."""
        if not self.tags.required:
            return None
        start, text = self.split_start(source)
        if any(part in self.tags.known for part in start):
            return None
        first_word = text.partition(" ")[0]
        tags = ", ".join(self.tags.known)
        return (
            f"starts with {brief(first_word)}, but every source that this model was trained on "
            f"had a tag. Begin each line with one of {tags}, or in a config give the source a "
            "`tag`."
        )

    def presplitter(self) -> Presplitter | None:
        """Return the slow first step of `encode`, if there is one that a corpus should cache."""
        return None

    def for_presplit_text(self) -> "Tokenizer":
        """Return a tokenizer that gives the same ids for text that `presplitter` has split."""
        return self

    def probe_outputs(self) -> tuple[str, list[list[int]]] | None:
        """Return a sample of decoded text and encoded ids that an edit to custom code would change.

        The model's fingerprint includes it. A tokenizer without custom code returns None.
        """
        return None
