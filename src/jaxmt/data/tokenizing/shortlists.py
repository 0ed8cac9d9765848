"""The most frequent tokens, where splitting is a rule and not learnt: words, or whatever a user's splitter gives."""

import hashlib
import json
import re
import string
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import regex

from jaxmt.config.data import TokenizerConfig
from jaxmt.data.text import clean
from jaxmt.data.tokenizing.base import SIDES, SPECIAL, UNKNOWN_WORD, Side, Tokenizer
from jaxmt.system import registry
from jaxmt.tokens import EOS, UNK


class Words(Tokenizer):
    """Bahdanau §4.1: each language's most frequent words; every other word is UNK."""

    has_unknown_words = True

    def __init__(self, data: bytes, splitter: Any = None) -> None:
        self.data, content = data, json.loads(data)
        self.words = {side: SPECIAL + content[side] for side in SIDES}
        self.ids = {side: {word: i for i, word in enumerate(content[side], len(SPECIAL))} for side in SIDES}
        self.splitters = dict.fromkeys(SIDES, splitter) if splitter else _splitters(content)
        self.size = max(map(len, self.words.values()))

    def encode(self, lines: Sequence[str], side: Side) -> list[list[int]]:
        ids, split = self.ids[side], self.splitters[side].split
        return [[*(ids.get(word, UNK) for word in split(line)), EOS] for line in lines]

    def encode_words(self, words: Sequence[str], side: Side) -> list[list[int]]:
        # Moses looks at the neighbours, so the line is split whole, and tokens find their word by counting letters.
        ends, letters = list(accumulate(len("".join(word.split())) for word in words)), 0
        groups: list[list[int]] = [[] for _ in words]
        for token in self.splitters[side].split(" ".join(words)):
            groups[min(bisect_right(ends, letters), len(words) - 1)].append(self.ids[side].get(token, UNK))
            letters += len(token)
        return groups

    def decode(self, ids: Sequence[int]) -> str:
        words = zip(ids, self.pieces(ids, "target"), strict=True)
        return clean(self.splitters["target"].join([UNKNOWN_WORD if token == UNK else word for token, word in words]))

    def pieces(self, ids: Sequence[int], side: Side) -> list[str]:
        words = self.words[side]  # the shorter list is padded with ids that never occur
        return [words[i] if i < len(words) else f"<unused {i}>" for i in ids]

    def spellings(self, allow_unknown: bool) -> tuple[bytes | None, ...]:
        words = [word.encode() for word in self.words["target"][len(SPECIAL) :]]
        spelt = [None, UNKNOWN_WORD.encode() if allow_unknown else None, None, *words]
        return (*spelt, *[None] * (self.size - len(spelt)))


class OwnTokens(Words):
    """A registered splitter's tokens, in one list for both languages."""

    def encode_words(self, words: Sequence[str], side: Side) -> list[list[int]]:
        return [ids[:-1] for ids in self.encode(words, side)]

    def behaviour(self) -> Any:
        text = self.decode(range(len(SPECIAL), min(self.size, 2000)))
        forms = text, text.upper(), text.title(), unicodedata.normalize("NFD", text), text.replace(" ", "")
        return text, self.encode([*forms, " ".join(f"a{mark}b {mark}" for mark in string.printable[:94])], "source")


def count_own_tokens(config: TokenizerConfig, pairs: Iterable[tuple[str, str]]) -> OwnTokens:
    splitter, counts, digest = registry.TOKENIZER.find(config.kind)(), Counter[str](), hashlib.sha256()
    for line in (line for pair in pairs for line in pair):
        tokens = list(splitter.split(line))
        counts.update(tokens)
        digest.update(json.dumps(tokens).encode())  # so that other splits are another tokenizer, with other cached ids
    shortlist = [token for token, _ in counts.most_common(config.vocab_size - len(SPECIAL))]
    content = {"splits_sha256": digest.hexdigest(), "source": shortlist, "target": shortlist}
    return OwnTokens(json.dumps(content, ensure_ascii=False).encode(), splitter)


def _splitters(content: dict[str, Any]) -> dict[Side, "_WordSplitter"]:
    """A shortlist that was counted without `keeps_marks` has to be applied without it."""
    return {side: _WordSplitter((content["moses"] or {}).get(side), "keeps_marks" in content) for side in SIDES}


class _WordSplitter:
    def __init__(self, moses_language: str | None, keeps_marks: bool) -> None:
        self.moses = None
        if moses_language:
            from sacremoses import MosesDetokenizer, MosesTokenizer

            self.moses = MosesTokenizer(moses_language), MosesDetokenizer(moses_language)
        if self.moses and keeps_marks:  # Moses would cut a word at a Thai tone mark or a Persian non-joiner
            not_a_letter, padded = self.moses[0].PAD_NOT_ISALNUM
            self.moses[0].PAD_NOT_ISALNUM = re.compile(not_a_letter.pattern.replace("[^", f"[^{_marks()}", 1)), padded

    def split(self, line: str) -> list[str]:
        whole = ["<unk>"] if "<unk>" in line else None  # as other toolkits' output has it
        return self.moses[0].tokenize(line, escape=False, protected_patterns=whole) if self.moses else line.split()

    def join(self, words: list[str]) -> str:
        return self.moses[1].detokenize(words, unescape=False) if self.moses else " ".join(words)


@cache
def _marks() -> str:
    return "".join(regex.findall(r"[\p{M}\p{Cf}]", "".join(map(chr, range(0x20000)))))


def count_words(config: TokenizerConfig, pairs: Iterable[tuple[str, str]]) -> Words:
    rules: dict[str, Any] = (
        {"moses": config.moses.model_dump(), "keeps_marks": True} if config.moses else {"moses": None}
    )
    splitters = _splitters(rules).values()
    counts: list[Counter[str]] = [Counter(), Counter()]
    for pair in pairs:
        for count, splitter, line in zip(counts, splitters, pair, strict=True):
            count.update(splitter.split(line))
    shortlists = {
        side: [word for word, _ in count.most_common(config.vocab_size - len(SPECIAL))]
        for side, count in zip(SIDES, counts, strict=True)
    }
    return Words(json.dumps({**rules, **shortlists}, ensure_ascii=False).encode())
