"""Refuses a new run on a corpus that reads without error, but is plainly not what was meant."""

import logging
from collections.abc import Collection, Sequence
from itertools import islice
from typing import NamedTuple

from jaxmt.config.data import DataConfig, Source, config_key
from jaxmt.config.languages import Direction
from jaxmt.data.language_guesser import LanguageGuesser
from jaxmt.data.sources import read_pairs
from jaxmt.data.text import Pair
from jaxmt.data.tokenizing.base import Side, Tokenizer
from jaxmt.data.tokenizing.shortlists import Words
from jaxmt.data.unknown_characters import NEW_VOCABULARY
from jaxmt.errors import JaxmtError
from jaxmt.tokens import UNK

log = logging.getLogger(__name__)

SAMPLE_PAIRS = 2000
"""Only this many pairs from the start of each source are checked."""
LANGUAGE_TEST_PAIRS = 200
"""The language guesser is slow, so it judges only about this many pairs of a sample."""
MIN_EVIDENCE = 5
"""Fewer pairs or words than this show nothing."""
NEARLY_ALL = 0.9
COPIED_SHARE = 0.98
SUBWORD_MARKERS = ("@@ ", "▁")
REFUSED_UNKNOWN_SHARE = 0.8


class _Sample(NamedTuple):
    """Holds those of a source's first pairs that have text on both sides."""

    split: str
    origin: Source
    direction: Direction | None
    """Is None unless the config trains several directions."""
    pairs: list[Pair]


def check_sources(config: DataConfig, passed: Collection[str] = ()) -> None:
    """Refuse a source with equal sides, subwords, only numbers, or swapped languages.

    `passed` names the splits that a run already has, which are not checked again.
    """
    samples = []
    for split, origins in config.splits.items():
        samples += [_read_sample(config, split, origin) for origin in origins]
    training = [sample for sample in samples if sample.split == "train"]
    guessers = _guessers_by_direction(training)
    # A tag on reversed training pairs marks the other direction, in every split.
    reversed_tags = {
        sample.origin.tag
        for sample in training
        if sample.origin.tag and _is_swapped(sample.pairs, guessers.get(sample.direction))
    }

    for sample in samples:
        # A weak teacher is no mistake in the config, whatever it writes.
        if sample.origin.as_is or sample.origin.translated or sample.split in passed:
            continue
        may_be_reversed = sample.origin.tag in reversed_tags
        guesser = None if may_be_reversed else guessers.get(sample.direction)
        problem = _find_problem(sample, guesser)
        if problem:
            raise JaxmtError(
                f"{describe_source(sample.split, sample.origin)} {problem} "
                "If you mean it, add as_is: true to that source."
            )


def check_vocabulary(
    config: DataConfig,
    tokenizer: Tokenizer,
    side: Side,
    lines: Sequence[str],
    encoded: Sequence[list[int]],
) -> None:
    """Refuse a tokenizer that knows few of the validation words, and warn if it lacks letters.

    `lines` are one side of the validation set, and `encoded` are their ids.
    """
    words = sum(len(line.split()) for line in lines)
    unknown = 0
    for line, ids in zip(lines, encoded, strict=True):
        unknown += _count_unknown_words(tokenizer, side, line, ids)

    is_waived = any(source.as_is for source in config.train)
    if words >= MIN_EVIDENCE and unknown > REFUSED_UNKNOWN_SHARE * words and not is_waived:
        raise JaxmtError(
            f"{unknown / words:.0%} of the words in the validation {side}s are unknown to the "
            "tokenizer. Use subwords, a larger tokenizer.vocab_size or, with train.init_from, "
            "train.new_vocabulary. If you mean it, add as_is: true to the training source."
        )
    # A shortlist leaves out rare words by design.
    if unknown > words / 20 and not isinstance(tokenizer, Words):
        log.warning(
            f"{unknown / words:.0%} of the words in the validation {side}s have letters that this "
            f"tokenizer lacks. To learn one that has them, {NEW_VOCABULARY}."
        )


def _count_unknown_words(tokenizer: Tokenizer, side: Side, line: str, ids: list[int]) -> int:
    """Count the words of a line that have an unknown piece."""
    word_ids = tokenizer.encode_words(line.split(), side)
    unknown_words = sum(UNK in pieces for pieces in word_ids)
    # A custom tokenizer's tokens may span words, so a word may be unknown only when it is alone.
    return min(unknown_words, ids.count(UNK))


def _read_sample(config: DataConfig, split: str, origin: Source) -> _Sample:
    dataset_split = "test" if split in config.tests else split
    first_pairs = islice(read_pairs([origin], dataset_split), SAMPLE_PAIRS)
    pairs = [(source, target) for source, target in first_pairs if source and target]
    direction = origin.direction if len(config.directions) > 1 else None
    return _Sample(split, origin, direction, pairs)


def describe_source(split: str, origin: Source) -> str:
    """Return a source's config key, and its files or its dataset's name."""
    names = origin.files or [getattr(origin, origin.kind)]
    distinct_names = ", ".join(dict.fromkeys(names))
    return f"{config_key(split)} ({distinct_names})"


def _find_problem(sample: _Sample, guesser: LanguageGuesser | None) -> str | None:
    """Return the first thing that is wrong with a sample and its remedy, or None."""
    if _is_copy(sample):
        return (
            "has the same text on both sides, so a model would learn to copy. "
            "Check `source` and `target`."
        )
    marker = _subword_marker(sample.pairs)
    if marker:
        return (
            f"is already split into subwords, marked by '{marker}', and its scores would count "
            "pieces. Give the plain text: jaxmt learns its own subwords."
        )
    if _has_numeric_side(sample.pairs):
        return "has only numbers on one side. Check the columns, which count from 1."
    if _is_swapped(sample.pairs, guesser):
        return (
            "has its languages swapped: its source reads like the targets of data.train. "
            "Exchange `source` and `target`, or to train in both directions give each source its "
            "`languages`."
        )
    return None


def _nearly_all(votes: Sequence[bool], share: float = NEARLY_ALL) -> bool:
    """Return whether there are enough votes to judge by, and at least `share` of them are true."""
    return len(votes) >= MIN_EVIDENCE and sum(votes) >= share * len(votes)


def _is_copy(sample: _Sample) -> bool:
    """Return whether both sides name one file or column, or nearly always hold the same text."""
    if sample.origin.source == sample.origin.target:
        return True
    return _nearly_all([source == target for source, target in sample.pairs], COPIED_SHARE)


def _subword_marker(pairs: Sequence[Pair]) -> str | None:
    """Return the marker of subwords that over a twentieth of the pairs have, or None."""
    for marker in SUBWORD_MARKERS:
        marked = sum(marker in source or marker in target for source, target in pairs)
        if marked > len(pairs) / 20:
            return marker.strip()
    return None


def _has_numeric_side(pairs: Sequence[Pair]) -> bool:
    """Return whether nearly all sources or nearly all targets are numbers, as row ids are."""
    numeric_sources = [source.isdigit() for source, _ in pairs]
    numeric_targets = [target.isdigit() for _, target in pairs]
    return _nearly_all(numeric_sources) or _nearly_all(numeric_targets)


def _guessers_by_direction(
    training: Sequence[_Sample],
) -> dict[Direction | None, LanguageGuesser | None]:
    """Return a guesser for each direction, so that a source is compared only with its like."""
    guessers = {}
    for direction in dict.fromkeys(sample.direction for sample in training):
        samples = [sample for sample in training if sample.direction == direction]
        guessers[direction] = _learn_languages(samples)
    return guessers


def _learn_languages(training: Sequence[_Sample]) -> LanguageGuesser | None:
    """Return a guesser of the source and target languages, or None if it would not be reliable."""
    checked = [
        sample for sample in training if not (sample.origin.as_is or sample.origin.translated)
    ]
    if not checked:
        return None
    # A tagged source may be reversed, so the first untagged one says which language is which.
    untagged = [sample for sample in checked if not sample.origin.tag]
    pairs = untagged[0].pairs if untagged else checked[0].pairs

    # Learn from the even pairs, and test on some of the odd ones.
    guesser = LanguageGuesser(pairs[::2])
    odd_pairs = pairs[1::2]
    stride = len(pairs) // (2 * LANGUAGE_TEST_PAIRS) + 1
    is_right = [
        guesser.log_odds(source) > 0 > guesser.log_odds(target)
        for source, target in odd_pairs[::stride]
    ]
    return guesser if _nearly_all(is_right) else None


def _is_swapped(pairs: Sequence[Pair], guesser: LanguageGuesser | None) -> bool:
    """Return whether nearly every target reads more like the source language than its source."""
    if guesser is None:
        return False
    is_reversed = [
        guesser.log_odds(source) < guesser.log_odds(target)
        for source, target in pairs[:LANGUAGE_TEST_PAIRS]
    ]
    return _nearly_all(is_reversed)
