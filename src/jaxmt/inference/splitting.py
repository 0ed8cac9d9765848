"""Translates a line of several sentences one sentence at a time.

A model that was trained on single sentences often stops after the first, with no sign of trouble.
"""

import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxmt.config.schema import DecodeConfig
from jaxmt.data.sentences import join_sentences, split_sentences
from jaxmt.data.text import clean
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.tokens import EOS

FAR_SHORTER = 0.75
"""A whole translation has lost text if it is shorter than this share of its sentences' translations."""


class Translation(NamedTuple):
    text: str
    log_prob: float
    score: float
    """The log-probability divided by the length penalty, which search ranks by. With MBR, the expected chrF."""
    ids: list[int]
    parts: tuple[str, ...] = ()
    """If the line was split, each sentence's translation. Their `log_prob` is summed, and `score` averaged."""


class Place(NamedTuple):
    line: int
    sentence: int = 0
    """This counts from 1, and 0 is the whole line."""


Search = Callable[[dict[Place, list[int]]], dict[Place, list[Translation]]]


def sentences_of(tokenizer: Tokenizer, line: str) -> list[str]:
    """Return the line's sentences, each with the line's prefix and tag."""
    starts, text = tokenizer.split_start(clean(line))
    return [" ".join([*starts, sentence]) for sentence in split_sentences(text)]


def effective_settings(config: DecodeConfig, lines: Sequence[str]) -> DecodeConfig:
    """Return the settings, with splitting off if it could change none of these lines."""
    if config.split_sentences == "never" or any(len(split_sentences(line)) > 1 for line in lines):
        return config
    return config.model_copy(update={"split_sentences": "never"})


def search_lines(
    search: Search,
    lines: dict[int, list[int]],
    sentences: dict[int, list[list[int]]],
    must_split: Callable[[list[int]], bool],
) -> dict[int, list[Translation]]:
    """Translate each line whole, or by its `sentences` if it must be split or its translation is cut short."""
    sources = {
        Place(line): ids
        for line, ids in lines.items()
        if not (line in sentences and must_split(ids))
    }
    for line, parts in sentences.items():
        sources |= {Place(line, number): ids for number, ids in enumerate(parts, 1)}
    found = search(sources)
    chosen = {line: found[Place(line)] for line in lines if Place(line) in found}
    for line, parts in sentences.items():
        joined = _joined([found[Place(line, number + 1)] for number in range(len(parts))])
        if line not in chosen or len(chosen[line][0].text) < FAR_SHORTER * len(joined[0].text):
            chosen[line] = joined
    return chosen


def _joined(lists: list[list[Translation]]) -> list[Translation]:
    """Join the sentences' best translations, then their second best, and so on."""
    joined = []
    for rank in range(max(map(len, lists))):
        parts = [translations[min(rank, len(translations) - 1)] for translations in lists]
        joined.append(
            Translation(
                text=join_sentences([part.text for part in parts]),
                log_prob=sum(part.log_prob for part in parts),
                score=statistics.fmean(part.score for part in parts),
                ids=[*(token for part in parts for token in part.ids[:-1]), EOS],
                parts=tuple(part.text for part in parts),
            )
        )
    return joined


in_force = effective_settings  # TRANSITIONAL
