"""Tells a corpus's source language from its target language."""

import math
from collections import Counter
from collections.abc import Iterable

from jaxmt.data.text import Pair

MAX_CHARACTERS = 300
"""Only this much of the start of a line is looked at."""


class LanguageGuesser:
    """Classifies a line by naive Bayes over character trigrams, with add-one smoothing."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self._source_counts: Counter[str] = Counter()
        self._target_counts: Counter[str] = Counter()
        for source, target in pairs:
            self._source_counts.update(_trigrams(source))
            self._target_counts.update(_trigrams(target))

    def log_odds(self, line: str) -> float:
        """Return a score that is above 0 if the line reads like a source, and below if a target."""
        return sum(map(self._trigram_log_odds, _trigrams(line)))

    def _trigram_log_odds(self, trigram: str) -> float:
        in_sources = self._source_counts[trigram] + 1
        in_targets = self._target_counts[trigram] + 1
        return math.log(in_sources / in_targets)


def _trigrams(line: str) -> list[str]:
    padded = f" {line[:MAX_CHARACTERS].casefold()} "
    return [padded[start : start + 3] for start in range(len(padded) - 2)]
