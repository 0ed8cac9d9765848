"""The interface that every tokenizer has."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import product
from typing import Literal, Protocol, Self

from jaxmt.config.languages import Direction
from jaxmt.data.tags import Tags, split_tag
from jaxmt.data.text import clean, has_text
from jaxmt.errors import JaxmtError, brief, listed, typo_hint

Side = Literal["source", "target"]
SIDES: tuple[Side, Side] = ("source", "target")

SPECIAL_TOKENS = ["<pad>", "<unk>", "</s>"]
"""Every vocabulary begins with these, so their ids are PAD, UNK and EOS."""

UNKNOWN_WORD = "⁇"
"""A translation shows UNK as this sign.

Every sacreBLEU tokenizer counts it as one token, whereas `<unk>` would count as three.
"""

_MARKED_SIDES: tuple[Side, Side] = ("target", "source")
"""A line's language tokens stand in this order."""
_OPTION = {"source": "`from_` (--from)", "target": "`to` (--to)"}
_MOST_LISTED_LANGUAGES = 500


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
    model's prefix or task, the target language's token, the source language's, and a tag. Each is
    optional.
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

    def language_tokens(self, side: Side) -> Mapping[str, str]:
        """Return the token that names each language of a side, or nothing if none is needed."""
        return self.tags.target_tokens if side == "target" else {}

    def languages(self, side: Side) -> list[str]:
        """Return the languages that the model reads or writes. There are none if unnamed."""
        trained = {getattr(direction, side) for direction in self.tags.directions}
        return sorted(self.language_tokens(side) or trained)

    def mark(
        self, lines: Iterable[str], to: str | None = None, from_: str | None = None
    ) -> list[str]:
        """Check the languages, and put the tokens that the model needs for them before each line.

        Args:
            lines: Source sentences. Blank ones stay as they are.
            to: The language to write. It may be left out if the model writes only one, or if the
                lines have their tokens already.
            from_: The language of the lines. Only a model with tokens for them needs it.

        Returns:
            The lines as the model reads them.

        Raises:
            JaxmtError: A language is unknown, is needed and missing, or is not the one that a line
                names itself.
        """
        chosen: dict[Side, str | None] = {"source": from_, "target": to}
        for side in _MARKED_SIDES:
            self._require_known(chosen[side], side)
        tokens = {side: self.language_tokens(side) for side in _MARKED_SIDES}
        if not any(tokens.values()):
            return list(lines)
        return [self._marked(line, chosen, tokens) for line in lines]

    def _require_known(self, language: str | None, side: Side) -> None:
        """Refuse a language that the model does not have on this side."""
        known = self.languages(side)
        if language is None or language in known:
            return
        if not known:
            raise JaxmtError(
                f"This model's {side} language has no name, so {_OPTION[side]} can't be checked. "
                "Leave it out."
            )
        hint = typo_hint(str(language), known)
        raise JaxmtError(
            f"This model has no {side} language {brief(language)}. "
            f"{self._language_list(side)} {hint}".rstrip()
        )

    def _language_list(self, side: Side) -> str:
        return f"Its {side} languages are: {listed(self.languages(side), _MOST_LISTED_LANGUAGES)}."

    def _marked(
        self, line: str, chosen: Mapping[Side, str | None], tokens: Mapping[Side, Mapping[str, str]]
    ) -> str:
        """Return a line with a token for each side that has them: the chosen one, or its own."""
        if not has_text(line):
            return line
        start = []
        text = clean(line)
        for side in _MARKED_SIDES:
            if not tokens[side]:
                continue
            language = chosen[side]
            own_token, text = split_tag(text, tokens[side].values())
            token = own_token if language is None else tokens[side][language]
            if not token:
                raise JaxmtError(
                    f"This model needs to be told the {side} language: give {_OPTION[side]}. "
                    f"{self._language_list(side)}"
                )
            if own_token not in ("", token):
                raise JaxmtError(
                    f"A line starts with {own_token}, but {_OPTION[side]} is {language}. "
                    "Remove the token or the option."
                )
            start.append(token)
        return " ".join([*start, text]).rstrip()

    def start_for(self, direction: Direction | None) -> str:
        """Return the language tokens that stand before a corpus's sources of this direction.

        Raises:
            JaxmtError: The model needs a token, and has none for that language.
        """
        if direction is None:
            return ""
        start = []
        for side in _MARKED_SIDES:
            tokens = self.language_tokens(side)
            if tokens:
                language = getattr(direction, side)
                self._require_known(language, side)
                start.append(tokens[language])
        return " ".join(start)

    def split_start(self, source: str) -> tuple[list[str], str]:
        """Return the parts of a line's start, in their order, and the text to translate."""
        start = []
        text = source
        for choices in [*self._language_choices(), self.tags.known]:
            part, text = split_tag(text, choices)
            if part:
                start.append(part)
        return start, text

    def _language_choices(self) -> list[Collection[str]]:
        """Return the tokens that can stand in each place of a start that holds a language."""
        tokens = [self.language_tokens(side) for side in _MARKED_SIDES]
        return [by_language.values() for by_language in tokens if by_language]

    def possible_starts(self) -> list[list[str]]:
        """Return each start that a source may need. It is empty unless a tag or code is needed."""
        places = self._language_choices()
        if self.tags.required:
            places.append(self.tags.known)
        return [list(start) for start in product(*places)]

    def start_problem(self, source: str) -> str | None:
        """Return what is wrong with a line's start and how to mend it, or None if nothing is."""
        start, text = self.split_start(source)
        return self._language_problem(start) or self._tag_problem(start, text)

    def _language_problem(self, start: list[str]) -> str | None:
        for side in _MARKED_SIDES:
            tokens = self.language_tokens(side).values()
            if tokens and not any(part in tokens for part in start):
                return (
                    f"has no {side} language. Give {_OPTION[side]}, or in a config give the source "
                    f"its `languages`. {self._language_list(side)}"
                )
        return None

    def _tag_problem(self, start: list[str], text: str) -> str | None:
        if not self.tags.required or any(part in self.tags.known for part in start):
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
