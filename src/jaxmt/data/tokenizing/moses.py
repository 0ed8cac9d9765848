"""Splitting into words: at spaces, or by Moses' rules, which are slow enough to want every core."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice
from typing import Any

import regex

from jaxmt.config.data import TokenizerConfig
from jaxmt.data.tokenizing.base import SIDES, Side

Rules = dict[str, Any]
"""As a shortlist's file holds them."""
Pair = tuple[str, str]

CHUNK_PAIRS = 5000


def rules_of(config: TokenizerConfig) -> Rules:
    return (
        {"moses": config.moses.model_dump(), "keeps_marks": True}
        if config.moses
        else {"moses": None}
    )


def splitters(rules: Rules) -> dict[Side, "WordSplitter"]:
    """A shortlist that was counted without `keeps_marks` has to be applied without it."""
    return {
        side: _splitter((rules["moses"] or {}).get(side), "keeps_marks" in rules) for side in SIDES
    }


class WordSplitter:
    def __init__(self, moses_language: str | None, keeps_marks: bool) -> None:
        self.moses = None
        if moses_language:
            from sacremoses import MosesDetokenizer, MosesTokenizer

            self.moses = MosesTokenizer(moses_language), MosesDetokenizer(moses_language)
        if (
            self.moses and keeps_marks
        ):  # Moses would cut a word at a Thai tone mark or a Persian non-joiner
            not_a_letter, padded = self.moses[0].PAD_NOT_ISALNUM
            self.moses[0].PAD_NOT_ISALNUM = (
                re.compile(not_a_letter.pattern.replace("[^", f"[^{_marks()}", 1)),
                padded,
            )

    def split(self, line: str) -> list[str]:
        whole = ["<unk>"] if "<unk>" in line else None  # as other toolkits' output has it
        return (
            self.moses[0].tokenize(line, escape=False, protected_patterns=whole)
            if self.moses
            else line.split()
        )

    def join(self, words: list[str]) -> str:
        return self.moses[1].detokenize(words, unescape=False) if self.moses else " ".join(words)


_splitter = cache(WordSplitter)


@cache
def _marks() -> str:
    return "".join(regex.findall(r"[\p{M}\p{Cf}]", "".join(map(chr, range(0x20000)))))


def split_pairs(rules: Rules, pairs: Iterable[Pair]) -> Iterator[Pair]:
    """The pairs in order, with spaces between their words."""
    from joblib import Parallel, cpu_count, delayed

    pairs = iter(pairs)
    if not rules["moses"]:
        yield from pairs
    # Read here and a few chunks at a time: joblib would read from threads of its own, and without bound.
    while chunks := list(
        filter(None, (list(islice(pairs, CHUNK_PAIRS)) for _ in range(4 * cpu_count())))
    ):
        split = Parallel(-1 if len(chunks) > 1 else 1)(
            delayed(_spaced_chunk)(rules, chunk) for chunk in chunks
        )
        yield from chain.from_iterable(split)


def _spaced_chunk(rules: Rules, pairs: list[Pair]) -> list[Pair]:
    first, second = splitters(rules).values()
    return [
        (" ".join(first.split(source)), " ".join(second.split(target))) for source, target in pairs
    ]


spaced = split_pairs  # TRANSITIONAL
