"""Tokenizers that split text by a fixed rule, and keep a shortlist of the most frequent tokens."""

import hashlib
import json
import string
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import NotRequired, TypedDict

from jaxmt.config import registry
from jaxmt.config.data import TokenizerConfig
from jaxmt.data.tags import split_tag
from jaxmt.data.text import clean
from jaxmt.data.tokenizing import moses
from jaxmt.data.tokenizing.base import (
    SIDES,
    SPECIAL_TOKENS,
    UNKNOWN_WORD,
    Presplitter,
    Side,
    Tokenizer,
)
from jaxmt.data.tokenizing.splitters import SpaceSplitter, Splitter
from jaxmt.errors import JaxmtError
from jaxmt.tokens import EOS, UNK

_PROBED_IDS = 2000
_VISIBLE_ASCII = string.digits + string.ascii_letters + string.punctuation


class _ShortlistFile(TypedDict):
    """Describes `tokenizer.json`. Its lists of words leave out the special tokens."""

    source: list[str]
    target: list[str]
    tags: NotRequired[list[str]]
    moses: NotRequired[dict[str, str] | None]
    keeps_marks: NotRequired[bool]
    splits_sha256: NotRequired[str]
    """This hashes a custom splitter's output, so that other splits never share cached ids."""


class Words(Tokenizer):
    """Keeps each language's most frequent words, and reads every other as UNK (Bahdanau §4.1).

    Args:
        data: The content of the tokenizer's file.
        splitter: Splits both languages, in place of the rules that the file gives.
    """

    has_unknown_words = True

    def __init__(self, data: bytes, splitter: Splitter | None = None) -> None:
        self.data = data
        stored: _ShortlistFile = json.loads(data)
        self.rules = moses.Rules(moses=stored.get("moses"))
        if "keeps_marks" in stored:
            self.rules["keeps_marks"] = stored["keeps_marks"]
        self.whole_tags = tuple(stored.get("tags", ()))

        self._words: dict[Side, list[str]] = {}
        self._ids: dict[Side, dict[str, int]] = {}
        self._splitters: dict[Side, Splitter] = {}
        for side in SIDES:
            self._words[side] = SPECIAL_TOKENS + stored[side]
            numbered = enumerate(stored[side], start=len(SPECIAL_TOKENS))
            self._ids[side] = {word: token for token, word in numbered}
            if splitter is None:
                self._splitters[side] = moses.splitter_for(self.rules, side)
            else:
                self._splitters[side] = splitter
        self.size = max(len(words) for words in self._words.values())

    def _split(self, line: str, side: Side) -> list[str]:
        """Return the line's words. A source's language token and tag are not split."""
        tags = []
        while self.whole_tags and side == "source":
            tag, line = split_tag(line, self.whole_tags)
            if not tag:
                break
            tags.append(tag)
        return [*tags, *self._splitters[side].split(line)]

    def encode(self, lines: Sequence[str], side: Side) -> list[list[int]]:
        """Return the ids of each line's words, ending in EOS."""
        id_of = self._ids[side]
        encoded = []
        for line in lines:
            ids = [id_of.get(word, UNK) for word in self._split(line, side)]
            encoded.append([*ids, EOS])
        return encoded

    def encode_words(self, words: Sequence[str], side: Side) -> list[list[int]]:
        """Return the ids of each word. Moses may split one word into several tokens.

        Its rules look at the neighbouring words, so the line is split as a whole. Each token is
        then matched to its word by counting characters.
        """
        word_lengths = [len("".join(word.split())) for word in words]
        word_ends = list(accumulate(word_lengths))
        groups: list[list[int]] = [[] for _ in words]
        position = 0
        for piece in self._split(" ".join(words), side):
            word_index = min(bisect_right(word_ends, position), len(words) - 1)
            groups[word_index].append(self._ids[side].get(piece, UNK))
            position += len(piece.strip())  # A space that is a token goes with the next word.
        return groups

    def decode(self, ids: Sequence[int]) -> str:
        """Return the words as one line, with `UNKNOWN_WORD` for UNK."""
        words = self.pieces(ids, "target")
        for position, token in enumerate(ids):
            if token == UNK:
                words[position] = UNKNOWN_WORD
        return clean(self._splitters["target"].join(words))

    def pieces(self, ids: Sequence[int], side: Side) -> list[str]:
        """Return the word of each id. The shorter shortlist is padded with ids that never occur."""
        words = self._words[side]
        return [words[token] if token < len(words) else f"<unused {token}>" for token in ids]

    def token_bytes(self, allow_unknown: bool) -> tuple[bytes | None, ...]:
        """Return the UTF-8 of each target word, or None for a special or unused id."""
        written: list[bytes | None] = [None] * self.size
        if allow_unknown:
            written[UNK] = UNKNOWN_WORD.encode()
        words = self._words["target"]
        for token in range(len(SPECIAL_TOKENS), len(words)):
            written[token] = words[token].encode()
        return tuple(written)

    def presplitter(self) -> Presplitter | None:
        """Return Moses' splitting, or None if this shortlist does not use it."""
        if self.rules["moses"]:
            return moses.MosesPresplitter(self.rules)
        return None

    def for_presplit_text(self) -> Tokenizer:
        """Return the same shortlist for text that Moses has split already."""
        if self.rules["moses"]:
            return Words(self.data, SpaceSplitter())
        return self


class CustomTokens(Words):
    """Keeps the most frequent tokens of a registered splitter, in one list for both languages."""

    def encode_words(self, words: Sequence[str], side: Side) -> list[list[int]]:
        """Return the ids of each word, which is split by itself."""
        return [ids[:-1] for ids in self.encode(words, side)]

    def probe_outputs(self) -> tuple[str, list[list[int]]]:
        """Return the frequent tokens as text, and the ids of variants of that text.

        The variants show an edit to how the splitter treats case, accents, spaces or punctuation.
        """
        frequent_ids = range(len(SPECIAL_TOKENS), min(self.size, _PROBED_IDS))
        text = self.decode(frequent_ids)
        variants = [
            text,
            text.upper(),
            text.title(),
            unicodedata.normalize("NFD", text),
            text.replace(" ", ""),
            " ".join(f"a{character}b {character}" for character in _VISIBLE_ASCII),
        ]
        return text, self.encode(variants, "source")


def count_custom_tokens(
    config: TokenizerConfig, pairs: Iterable[tuple[str, str]], tags: Sequence[str]
) -> CustomTokens:
    """Build a tokenizer from the tokens into which a registered splitter cuts the pairs."""
    splitter: Splitter = registry.TOKENIZER.find(config.kind)()
    counts = Counter[str]()
    splits_hash = hashlib.sha256()
    for line in chain.from_iterable(pairs):
        tokens = list(splitter.split(line))
        counts.update(tokens)
        splits_hash.update(json.dumps(tokens).encode())
    shortlist = _shortlist(counts, config.vocab_size, tags)
    stored: _ShortlistFile = {
        "splits_sha256": splits_hash.hexdigest(),
        "source": shortlist,
        "target": shortlist,
    }
    return CustomTokens(_file_content(stored, tags), splitter)


def shared_shortlist_file(counts: Counter[str], vocab_size: int, tags: Sequence[str]) -> bytes:
    """Return the content of a tokenizer's file that has one shortlist for both sides."""
    shortlist = _shortlist(counts, vocab_size, tags)
    return _file_content({"source": shortlist, "target": shortlist}, tags)


def count_words(
    config: TokenizerConfig, presplit: Iterable[tuple[str, str]], tags: Sequence[str]
) -> Words:
    """Build a word shortlist from pairs that have spaces between their words already."""
    source_counts = Counter[str]()
    target_counts = Counter[str]()
    for source, target in presplit:
        source_counts.update(source.split())
        target_counts.update(target.split())
    stored: _ShortlistFile = {
        **moses.rules_of(config),
        "source": _shortlist(source_counts, config.vocab_size, tags),
        "target": _shortlist(target_counts, config.vocab_size, tags=()),
    }
    return Words(_file_content(stored, tags))


def _shortlist(counts: Counter[str], vocab_size: int, tags: Sequence[str]) -> list[str]:
    """Return the tags, then as many of the most frequent words as fit in the vocabulary."""
    room = vocab_size - len(SPECIAL_TOKENS)
    if len(tags) >= room:
        raise JaxmtError(
            f"tokenizer.vocab_size {vocab_size} leaves no room beside {len(tags)} tags. Raise it."
        )
    frequent = [word for word, _ in counts.most_common(room) if word not in tags]
    return [*tags, *frequent][:room]


def _file_content(stored: _ShortlistFile, tags: Sequence[str]) -> bytes:
    """Return the bytes of `tokenizer.json`, which has the key `tags` only if there are any."""
    if tags:
        stored = {**stored, "tags": list(tags)}
    return json.dumps(stored, ensure_ascii=False).encode()
