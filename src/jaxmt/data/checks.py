"""Corpora that read without error but are plainly not what was meant. A new run is refused on one."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import islice

from jaxmt.config.data import DataConfig, Source, config_key
from jaxmt.data.sources import read_pairs
from jaxmt.data.text import Pair
from jaxmt.data.tokenizing.base import Side, Tokenizer
from jaxmt.data.tokenizing.shortlists import Words
from jaxmt.data.unknown_characters import NEW_VOCABULARY
from jaxmt.errors import JaxmtError
from jaxmt.tokens import UNK

log = logging.getLogger(__name__)

SAMPLE = 2000
FEWEST = 5
"""Fewer pairs show nothing."""
NEARLY_ALL = 0.9
_AS_IS = "If you mean it, add as_is: true to that source."


def check_sources(config: DataConfig, passed: Collection[str] = ()) -> None:
    """`passed` names the splits that a run has already."""

    def sample(source: Source, split: str) -> list[Pair]:
        return [pair for pair in islice(read_pairs([source], split), SAMPLE) if all(pair)]

    samples = [
        (split, source, sample(source, "test" if split in config.tests else split))
        for split, sources in config.splits.items()
        for source in sources
    ]
    # A tagged source may be a reversed one, so the first plain source says which language is which.
    training = [(source, pairs) for split, source, pairs in samples if split == "train"]
    model_source, model_pairs = min(
        training, key=lambda sample: (sample[0].as_is, bool(sample[0].tag))
    )
    lean = None if model_source.as_is else _language_guesser(model_pairs)

    def is_swapped(pairs: Sequence[Pair]) -> bool:
        return lean is not None and _nearly_all(
            [lean(first) < lean(second) for first, second in pairs[:200]]
        )

    reversed_tags = {source.tag for source, pairs in training if source.tag and is_swapped(pairs)}
    for split, source, pairs in samples:
        if source.as_is or split in passed:
            continue
        where = f"{config_key(split)} ({', '.join(dict.fromkeys(source.files)) or getattr(source, source.kind)})"
        if _is_copy(source, pairs):
            raise JaxmtError(
                f"{where} has the same text on both sides, so a model would learn to copy. "
                f"Check `source` and `target`. {_AS_IS}"
            )
        if marker := _subword_marker(pairs):
            raise JaxmtError(
                f"{where} is already split into subwords, marked by '{marker}', and its scores would count pieces. "
                f"Give the plain text: jaxmt learns its own subwords. {_AS_IS}"
            )
        if any(_nearly_all([pair[side].isdigit() for pair in pairs]) for side in (0, 1)):
            raise JaxmtError(
                f"{where} has only numbers on one side. Check the columns, which count from 1. {_AS_IS}"
            )
        if source.tag not in reversed_tags and is_swapped(pairs):
            raise JaxmtError(
                f"{where} has its languages swapped: its source reads like the targets of data.train. "
                f"Exchange `source` and `target`, or to train in both directions give it a `tag`. {_AS_IS}"
            )


def check_vocabulary(
    config: DataConfig,
    tokenizer: Tokenizer,
    side: Side,
    lines: Sequence[str],
    encoded: Sequence[list[int]],
) -> None:
    """`lines` are the validation set's, and `encoded` their ids. A word counts as unknown if any piece of it is."""
    alone = (
        sum(UNK in ids for ids in tokenizer.encode_words(line.split(), side)) for line in lines
    )
    in_line = (ids.count(UNK) for ids in encoded)  # a user's tokens may span words
    unknown, words = sum(map(min, alone, in_line)), sum(len(line.split()) for line in lines)
    if (
        words >= FEWEST
        and unknown > 0.8 * words
        and not any(source.as_is for source in config.train)
    ):
        raise JaxmtError(
            f"{unknown / words:.0%} of the words in the validation {side}s are unknown to the tokenizer. Use subwords, "
            "a larger tokenizer.vocab_size or, with train.init_from, train.new_vocabulary. "
            "If you mean it, add as_is: true to the training source."
        )
    if unknown > words / 20 and not isinstance(tokenizer, Words):
        log.warning(
            f"{unknown / words:.0%} of the words in the validation {side}s have letters that this tokenizer lacks. "
            f"To learn one that has them, {NEW_VOCABULARY}."
        )


def _nearly_all(votes: Sequence[bool]) -> bool:
    return len(votes) >= FEWEST and sum(votes) >= NEARLY_ALL * len(votes)


def _is_copy(source: Source, pairs: Sequence[Pair]) -> bool:
    return source.source == source.target or (
        len(pairs) >= FEWEST and sum(a == b for a, b in pairs) >= 0.98 * len(pairs)
    )


def _subword_marker(pairs: Sequence[Pair]) -> str | None:
    for marker in "@@ ", "▁":
        if sum(marker in first or marker in second for first, second in pairs) > len(pairs) / 20:
            return marker.strip()
    return None


def _trigrams(line: str) -> list[str]:
    line = f" {line[:300].casefold()} "
    return [line[i : i + 3] for i in range(len(line) - 2)]


def _language_guesser(pairs: Sequence[Pair]) -> Callable[[str], float] | None:
    """How much more a line reads like a source than a target, by naive Bayes. None if it can't tell them apart."""
    sources, targets = (
        Counter(gram for pair in pairs[::2] for gram in _trigrams(pair[side])) for side in (0, 1)
    )

    def lean(line: str) -> float:
        return sum(math.log((sources[gram] + 1) / (targets[gram] + 1)) for gram in _trigrams(line))

    unseen = pairs[1 :: 2 * (len(pairs) // 400 + 1)]
    return (
        lean if _nearly_all([lean(first) > 0 > lean(second) for first, second in unseen]) else None
    )
