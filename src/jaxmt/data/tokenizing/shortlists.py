"""The most frequent tokens, where splitting is a rule and not learnt: words, or whatever a user's splitter gives."""

import hashlib
import json
import string
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

from jaxmt.config import registry
from jaxmt.config.data import TokenizerConfig
from jaxmt.data.tags import split_tag
from jaxmt.data.text import clean
from jaxmt.data.tokenizing import moses
from jaxmt.data.tokenizing.base import SIDES, SPECIAL_TOKENS, UNKNOWN_WORD, Side, Tokenizer
from jaxmt.errors import JaxmtError
from jaxmt.tokens import EOS, UNK


class Words(Tokenizer):
    """Bahdanau §4.1: each language's most frequent words; every other word is UNK."""

    has_unknown_words = True

    def __init__(self, data: bytes, splitter: Any = None) -> None:
        self.data, content = data, json.loads(data)
        self.words = {side: SPECIAL_TOKENS + content[side] for side in SIDES}
        self.ids = {
            side: {word: i for i, word in enumerate(content[side], len(SPECIAL_TOKENS))} for side in SIDES
        }
        self.rules = {"moses": None} | {
            key: content[key] for key in ("moses", "keeps_marks") if key in content
        }
        self.splitters = dict.fromkeys(SIDES, splitter) if splitter else moses.splitters(self.rules)
        self.size = max(map(len, self.words.values()))
        self.whole_tags = tuple(content.get("tags", ()))
        """The tags that the shortlist holds as words, whatever the splitter would make of them."""

    def _split(self, line: str, side: Side) -> list[str]:
        tag, text = (
            split_tag(line, self.whole_tags) if self.whole_tags and side == "source" else ("", line)
        )
        words = list(self.splitters[side].split(text))
        return [tag, *words] if tag else words

    def encode(self, lines: Sequence[str], side: Side) -> list[list[int]]:
        ids = self.ids[side]
        return [[*(ids.get(word, UNK) for word in self._split(line, side)), EOS] for line in lines]

    def encode_words(self, words: Sequence[str], side: Side) -> list[list[int]]:
        # Moses looks at the neighbours, so the line is split whole, and tokens find their word by counting letters.
        ends, letters = list(accumulate(len("".join(word.split())) for word in words)), 0
        groups: list[list[int]] = [[] for _ in words]
        for token in self._split(" ".join(words), side):
            groups[min(bisect_right(ends, letters), len(words) - 1)].append(
                self.ids[side].get(token, UNK)
            )
            letters += len(token)
        return groups

    def decode(self, ids: Sequence[int]) -> str:
        words = zip(ids, self.pieces(ids, "target"), strict=True)
        return clean(
            self.splitters["target"].join(
                [UNKNOWN_WORD if token == UNK else word for token, word in words]
            )
        )

    def pieces(self, ids: Sequence[int], side: Side) -> list[str]:
        words = self.words[side]  # the shorter list is padded with ids that never occur
        return [words[i] if i < len(words) else f"<unused {i}>" for i in ids]

    def token_bytes(self, allow_unknown: bool) -> tuple[bytes | None, ...]:
        words = [word.encode() for word in self.words["target"][len(SPECIAL_TOKENS) :]]
        spelt = [None, UNKNOWN_WORD.encode() if allow_unknown else None, None, *words]
        return (*spelt, *[None] * (self.size - len(spelt)))


class OwnTokens(Words):
    """A registered splitter's tokens, in one list for both languages."""

    def encode_words(self, words: Sequence[str], side: Side) -> list[list[int]]:
        return [ids[:-1] for ids in self.encode(words, side)]

    def probe_outputs(self) -> Any:
        text = self.decode(range(len(SPECIAL_TOKENS), min(self.size, 2000)))
        forms = (
            text,
            text.upper(),
            text.title(),
            unicodedata.normalize("NFD", text),
            text.replace(" ", ""),
        )
        return text, self.encode(
            [*forms, " ".join(f"a{mark}b {mark}" for mark in string.printable[:94])], "source"
        )


def count_own_tokens(
    config: TokenizerConfig, pairs: Iterable[tuple[str, str]], tags: Sequence[str]
) -> OwnTokens:
    splitter, counts, digest = (
        registry.TOKENIZER.find(config.kind)(),
        Counter[str](),
        hashlib.sha256(),
    )
    for line in (line for pair in pairs for line in pair):
        tokens = list(splitter.split(line))
        counts.update(tokens)
        digest.update(
            json.dumps(tokens).encode()
        )  # so that other splits are another tokenizer, with other cached ids
    shortlist = _shortlist(counts, config.vocab_size, tags)
    content = {
        "splits_sha256": digest.hexdigest(),
        "source": shortlist,
        "target": shortlist,
        **_tag_entry(tags),
    }
    return OwnTokens(json.dumps(content, ensure_ascii=False).encode(), splitter)


def count_words(
    config: TokenizerConfig, spaced: Iterable[tuple[str, str]], tags: Sequence[str]
) -> Words:
    """From pairs that have spaces between their words already."""
    counts: list[Counter[str]] = [Counter(), Counter()]
    for pair in spaced:
        for count, line in zip(counts, pair, strict=True):
            count.update(line.split())
    content = {
        **moses.rules_of(config),
        "source": _shortlist(counts[0], config.vocab_size, tags),
        "target": _shortlist(counts[1], config.vocab_size, ()),
        **_tag_entry(tags),
    }
    return Words(json.dumps(content, ensure_ascii=False).encode())


def _shortlist(counts: Counter[str], vocab_size: int, tags: Sequence[str]) -> list[str]:
    room = vocab_size - len(SPECIAL_TOKENS)
    if len(tags) >= room:
        raise JaxmtError(
            f"tokenizer.vocab_size {vocab_size} leaves no room beside {len(tags)} tags. Raise it."
        )
    frequent = [word for word, _ in counts.most_common(room) if word not in tags]
    return [*tags, *frequent][:room]


def _tag_entry(tags: Sequence[str]) -> dict[str, list[str]]:
    return {"tags": list(tags)} if tags else {}
