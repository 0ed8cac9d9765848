"""Corpora that read without error but are plainly not what was meant. A new run is refused on one."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice

from jaxmt.config.data import SPLITS, DataConfig, Source
from jaxmt.data.sources import Pair, read_pairs
from jaxmt.errors import JaxmtError

SAMPLE = 2000
FEWEST = 5
"""Fewer pairs show nothing."""
NEARLY_ALL = 0.9
_AS_IS = "If you mean it, add as_is: true to that source."


def check_sources(config: DataConfig) -> None:
    samples = [
        (split, source, [pair for pair in islice(read_pairs([source], split), SAMPLE) if all(pair)])
        for split in SPLITS
        for source in getattr(config, split)
    ]
    training = [pairs for split, _, pairs in samples if split == "train"]
    lean = _language_guesser([pair for pairs in training for pair in pairs[: SAMPLE // len(training) + 1]])
    for split, source, pairs in samples:
        if source.as_is:
            continue
        where = f"data.{split} ({', '.join(dict.fromkeys(source.files)) or source.corpus or source.tfds})"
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
        if split != "train" and lean and _nearly_all([lean(first) < lean(second) for first, second in pairs[:200]]):
            raise JaxmtError(
                f"{where} has its languages swapped: its source reads like the target of data.train. "
                f"Exchange `source` and `target`. {_AS_IS}"
            )


def _nearly_all(votes: Sequence[bool]) -> bool:
    return len(votes) >= FEWEST and sum(votes) >= NEARLY_ALL * len(votes)


def _is_copy(source: Source, pairs: Sequence[Pair]) -> bool:
    return source.source == source.target or (len(pairs) >= FEWEST and all(first == second for first, second in pairs))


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
    sources, targets = (Counter(gram for pair in pairs[::2] for gram in _trigrams(pair[side])) for side in (0, 1))

    def lean(line: str) -> float:
        return sum(math.log((sources[gram] + 1) / (targets[gram] + 1)) for gram in _trigrams(line))

    unseen = pairs[1 :: 2 * (len(pairs) // 400 + 1)]
    return lean if _nearly_all([lean(first) > 0 > lean(second) for first, second in unseen]) else None
