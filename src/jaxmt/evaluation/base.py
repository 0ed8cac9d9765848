"""The interface that every metric has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Texts(NamedTuple):
    """Holds the lines that a metric scores.

    Attributes:
        hypotheses: The translations.
        references: One list of lines for each reference.
        sources: The source lines, or None if the caller has none.
        tokenizer: The name of the BLEU tokenizer that suits the references.
    """

    hypotheses: Sequence[str]
    references: Sequence[Sequence[str]]
    sources: Sequence[str] | None
    tokenizer: str


@dataclass(frozen=True, kw_only=True)
class Metric(ABC):
    """A metric gives each sentence some counts, and turns their sums into the score of a set.

    So any resampled set is scored without reading its text again.

    Attributes:
        name: What configs, commands and JSON call it.
        label: What tables and plots call it.
        higher_is_better: Whether a higher score means a better translation.
        widest: The largest difference that two scores can have.
        needs_tokenizer: Whether its scores depend on `Texts.tokenizer`.
    """

    name: str
    label: str
    higher_is_better: bool = True
    widest: float = math.inf
    needs_tokenizer: bool = False

    @abstractmethod
    def __call__(self, texts: Texts) -> np.ndarray:
        """Return each sentence's statistics, as [sentence, count]."""

    @abstractmethod
    def from_totals(self, totals: np.ndarray) -> np.ndarray:
        """Return the score for each row of counts that are summed over a set."""

    @abstractmethod
    def signature(self, references: int, tokenizer: str) -> str:
        """Say how scores are computed with this many references and this BLEU tokenizer."""
