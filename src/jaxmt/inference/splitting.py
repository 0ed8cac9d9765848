"""Translates a line of several sentences one sentence at a time.

A model that was trained on single sentences often stops after the first, with no sign of trouble.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxmt.config.schema import DecodeConfig
from jaxmt.data.sentences import split_sentences
from jaxmt.data.text import clean
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.inference.results import Translation, join_n_best_lists

MIN_LENGTH_SHARE = 0.75
"""A line's translation has lost text if it is under this share of its sentences' translations."""


class Place(NamedTuple):
    """A place names a whole line of the input, or one of its sentences."""

    line: int
    sentence: int = 0
    """This counts from 1, and 0 is the whole line."""


Search = Callable[[dict[Place, list[int]]], dict[Place, list[Translation]]]
"""A search takes the source ids of each place, and returns the n-best list of each."""


def sentences_of(tokenizer: Tokenizer, line: str) -> list[str]:
    """Return the line's sentences, each with the line's prefix and tag."""
    starts, text = tokenizer.split_start(clean(line))
    return [" ".join([*starts, sentence]) for sentence in split_sentences(text)]


def encode_sentences(
    tokenizer: Tokenizer, lines: Sequence[str], first_line: int
) -> dict[int, list[list[int]]]:
    """Return the ids of each sentence, by line number, for the lines that have several."""
    encoded = {}
    for number, line in enumerate(lines, first_line):
        sentences = sentences_of(tokenizer, line)
        if len(sentences) > 1:
            encoded[number] = tokenizer.encode(sentences, "source")
    return encoded


def effective_settings(config: DecodeConfig, lines: Sequence[str]) -> DecodeConfig:
    """Return the settings, with splitting off if it could change none of these lines."""
    if config.split_sentences == "never":
        return config
    if any(len(split_sentences(line)) > 1 for line in lines):
        return config
    return config.model_copy(update={"split_sentences": "never"})


def search_lines(
    search: Search,
    lines: dict[int, list[int]],
    sentences: dict[int, list[list[int]]],
    must_split: Callable[[list[int]], bool],
) -> dict[int, list[Translation]]:
    """Translate each line whole, or by sentences if it must be split or comes out far too short.

    Args:
        search: Translates all lines and sentences in one call, so that they share batches.
        lines: The ids of each whole line, by its number.
        sentences: The ids of each sentence, for the lines that have several.
        must_split: Says from a line's ids whether to split it without trying it whole.

    Returns:
        The n-best list of each line, by its number.
    """
    sources = {}
    for number, ids in lines.items():
        is_always_split = number in sentences and must_split(ids)
        if not is_always_split:
            sources[Place(number)] = ids
    for number, parts in sentences.items():
        for sentence, ids in enumerate(parts, 1):
            sources[Place(number, sentence)] = ids

    found = search(sources)

    chosen = {number: found[Place(number)] for number in lines if Place(number) in found}
    for number, parts in sentences.items():
        places = [Place(number, sentence) for sentence in range(1, len(parts) + 1)]
        joined = join_n_best_lists([found[place] for place in places])
        if number not in chosen or _has_lost_text(chosen[number][0], joined[0]):
            chosen[number] = joined
    return chosen


def _has_lost_text(whole: Translation, by_sentences: Translation) -> bool:
    """Return whether a line's translation is far shorter than those of its sentences together."""
    return len(whole.text) < MIN_LENGTH_SHARE * len(by_sentences.text)
