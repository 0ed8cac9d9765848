"""Splitting text into words by the rules of the Moses toolkit."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from itertools import islice
from typing import NotRequired, TypedDict

import regex

from jaxmt.config.data import TokenizerConfig
from jaxmt.data.tokenizing.base import Side
from jaxmt.data.tokenizing.splitters import SpaceSplitter, Splitter

Pair = tuple[str, str]

CHUNK_PAIRS = 5000
"""A worker process is given this many pairs at a time."""
_CHUNKS_PER_CORE = 4


class Rules(TypedDict):
    """Says how text is split into words. A word shortlist's file stores these keys."""

    moses: dict[str, str] | None
    """This gives the language of `source` and of `target`. None means splitting at spaces."""
    keeps_marks: NotRequired[bool]
    """Combining marks stay in their words. A shortlist counted without this is applied without."""


def rules_of(config: TokenizerConfig) -> Rules:
    """Return the rules for a new word shortlist."""
    if config.moses is None:
        return {"moses": None}
    return {"moses": config.moses.model_dump(), "keeps_marks": True}


class MosesSplitter:
    """Splits and joins the words of one language."""

    def __init__(self, language: str, keeps_marks: bool) -> None:
        from sacremoses import MosesDetokenizer, MosesTokenizer

        self._tokenizer = MosesTokenizer(language)
        self._detokenizer = MosesDetokenizer(language)
        if keeps_marks:
            # Moses puts spaces around all but letters and digits, so it would cut a word at a Thai
            # tone mark or a Persian non-joiner.
            not_alphanumeric, replacement = self._tokenizer.PAD_NOT_ISALNUM
            pattern = not_alphanumeric.pattern.replace("[^", f"[^{_marks_and_joiners()}", 1)
            self._tokenizer.PAD_NOT_ISALNUM = (re.compile(pattern), replacement)

    def split(self, line: str) -> list[str]:
        """Return the line's words. `<unk>`, which other toolkits write, stays one word."""
        protected = ["<unk>"] if "<unk>" in line else None
        return self._tokenizer.tokenize(line, escape=False, protected_patterns=protected)

    def join(self, words: list[str]) -> str:
        """Return the words as one line, spaced as the language is written."""
        return self._detokenizer.detokenize(words, unescape=False)


_cached_splitter = cache(MosesSplitter)


@cache
def _marks_and_joiners() -> str:
    """Return the combining marks and format characters of Unicode's first two planes."""
    characters = "".join(map(chr, range(0x20000)))
    return "".join(regex.findall(r"[\p{M}\p{Cf}]", characters))


def splitter_for(rules: Rules, side: Side) -> Splitter:
    """Return the splitter that these rules give one side."""
    languages = rules["moses"]
    if not languages or not languages.get(side):
        return SpaceSplitter()
    return _cached_splitter(languages[side], "keeps_marks" in rules)


@dataclass(frozen=True)
class MosesPresplitter:
    """Splits a whole corpus by Moses' rules."""

    rules: Rules

    @property
    def key(self) -> tuple[Rules, str]:
        """Return all that the result depends on: the rules and the version of sacremoses."""
        return self.rules, version("sacremoses")

    def split(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        """Yield the pairs in order, with one space between their words."""
        return split_pairs(self.rules, pairs)


def split_pairs(rules: Rules, pairs: Iterable[Pair]) -> Iterator[Pair]:
    """Yield the pairs in order, with spaces between their words.

    Moses' rules are slow, so they run on every core.
    """
    from joblib import Parallel, cpu_count, delayed

    if not rules["moses"]:
        yield from pairs
        return
    remaining = iter(pairs)
    while True:
        # Given the stream itself, joblib would read it from its own threads, and without bound.
        chunks = _next_chunks(remaining, _CHUNKS_PER_CORE * cpu_count())
        if not chunks:
            return
        parallel = Parallel(n_jobs=-1 if len(chunks) > 1 else 1)
        jobs = [delayed(_split_chunk)(rules, chunk) for chunk in chunks]
        for split_chunk in parallel(jobs):
            yield from split_chunk


def _next_chunks(pairs: Iterator[Pair], most: int) -> list[list[Pair]]:
    """Read up to `most` chunks of pairs."""
    chunks = []
    for _ in range(most):
        chunk = list(islice(pairs, CHUNK_PAIRS))
        if not chunk:
            break
        chunks.append(chunk)
    return chunks


def _split_chunk(rules: Rules, pairs: list[Pair]) -> list[Pair]:
    source_splitter = splitter_for(rules, "source")
    target_splitter = splitter_for(rules, "target")
    split = []
    for source, target in pairs:
        source_words = source_splitter.split(source)
        target_words = target_splitter.split(target)
        split.append((" ".join(source_words), " ".join(target_words)))
    return split
