"""Metrics that are the mean of one number for each sentence: exact match, and those of users."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from jaxmt.data.text import has_text
from jaxmt.errors import JaxmtError, brief
from jaxmt.evaluation.base import Metric, Texts

SentenceScores = Callable[[list[str], list[str], Sequence[str]], ArrayLike]
"""This takes hypotheses, their references and their sources, and returns a number for each."""


@dataclass(frozen=True, kw_only=True)
class SentenceMetric(Metric):
    """A metric whose score is the mean over sentences, each against its best reference.

    Attributes:
        function: Scores the sentences against one reference.
        code: What the signature says of the function's code.
    """

    function: SentenceScores
    code: str = "jaxmt"

    def __call__(self, texts: Texts) -> np.ndarray:
        """Return each sentence's score and a 1, which sum to the two parts of a mean."""
        values = np.full((len(texts.references), len(texts.hypotheses)), np.nan)
        for row, references in zip(values, texts.references, strict=True):
            lines = [index for index, line in enumerate(references) if has_text(line)]
            if lines:
                row[lines] = self._call(texts, references, lines)
        best = np.nanmax(values, axis=0) if self.higher_is_better else np.nanmin(values, axis=0)
        return np.column_stack([best, np.ones_like(best)])

    def from_totals(self, totals: np.ndarray) -> np.ndarray:
        """Return the mean for each row of a summed score and a number of sentences."""
        return totals[:, 0] / totals[:, 1]

    def signature(self, references: int, tokenizer: str) -> str:
        """Name the metric and its code, in the style of sacreBLEU's signatures."""
        return f"nrefs:{references}|metric:{self.name}|code:{self.code}"

    def _call(self, texts: Texts, references: Sequence[str], lines: list[int]) -> np.ndarray:
        """Call the function on these lines, and refuse anything but a finite number for each."""
        hypotheses = [texts.hypotheses[index] for index in lines]
        sources: Sequence[str] = _MissingSources(self.name, len(lines))
        if texts.sources is not None:
            sources = [texts.sources[index] for index in lines]
        returned = self.function(hypotheses, [references[index] for index in lines], sources)

        try:
            values = np.asarray(returned, np.float64)
        except (TypeError, ValueError):
            values = np.empty(0)
        if values.shape != (len(lines),):
            raise JaxmtError(
                f"The metric '{self.name}' returned {brief(returned)} for {len(lines)} sentences. "
                "Return a list with one number for each sentence."
            )
        for index, value in zip(lines, values, strict=True):
            if not np.isfinite(value):
                raise JaxmtError(
                    f"The metric '{self.name}' gave {value} to the translation "
                    f"{brief(texts.hypotheses[index])}. Return a finite number for any translation."
                )
        return values


@dataclass(frozen=True)
class _MissingSources(Sequence[str]):
    """Stands for sources that were not given, so that only a metric that reads them fails."""

    metric: str
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int | slice) -> NoReturn:
        raise JaxmtError(
            f"The metric '{self.metric}' reads the sources. Give them with `source` (--source)."
        )


def exact_match(
    hypotheses: list[str], references: list[str], sources: Sequence[str]
) -> list[float]:
    """Give 100 to each translation that equals its reference, and 0 to the others."""
    pairs = zip(hypotheses, references, strict=True)
    return [100.0 * (hypothesis == reference) for hypothesis, reference in pairs]
