"""The `Scorer`, from which every score in jaxmt comes."""

import logging
import unicodedata
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Self, TypeVar, cast

import numpy as np

from jaxmt.data.eval_sets import EvalSet
from jaxmt.data.text import BOM, clean, has_text, require_parallel
from jaxmt.errors import JaxmtError, listed
from jaxmt.evaluation.base import Metric, Texts
from jaxmt.evaluation.registry import DEFAULT_METRICS, find_metric
from jaxmt.evaluation.sacrebleu_metrics import (
    SacreBleuMetric,
    cannot_find_words,
    resolve_bleu_tokenizer,
)
from jaxmt.evaluation.scored_lines import ScoredLines
from jaxmt.evaluation.scores import (
    CorpusScores,
    DirectionScores,
    MetricScores,
    mean_over_directions,
    metric_scores,
)

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Counts = dict[str, np.ndarray]
"""These are each metric's statistics [line, count], by the metric's name."""


class Scorer:
    """Scores translations against fixed references. It takes raw text, and cleans it itself.

    A line with no text in any reference is left out. With `directions`, each direction is scored by
    itself, and the set's score is their mean.

    Args:
        references: One list of lines for each reference.
        tokenizer: The name of a BLEU tokenizer of sacreBLEU's, or "auto" for the one that suits
            each direction.
        metrics: The names of the metrics.
        sources: The source lines without tags or language tokens, for the metrics that read them.
        directions: The direction of each line, such as "es-gn".

    Attributes:
        metrics: The metrics, by name.
        references: The cleaned lines of each reference.
        lines: The lines that are scored.

    Raises:
        JaxmtError: If a reference or a direction has no text, a metric is unknown, or the tokenizer
            can't be chosen or loaded.
    """

    def __init__(
        self,
        references: Sequence[Sequence[str]],
        tokenizer: str = "auto",
        metrics: Iterable[str] = DEFAULT_METRICS,
        sources: Sequence[str] | None = None,
        directions: Sequence[str] | None = None,
    ) -> None:
        has_sentences = [any(map(has_text, lines)) for lines in references]
        if not references or not all(has_sentences):
            raise JaxmtError(
                "There are no sentences to score: a reference is empty, or has only blank lines."
            )
        self.metrics: dict[str, Metric] = {name: find_metric(name) for name in metrics}
        self.references = [list(map(clean, lines)) for lines in references]
        self._raw_references = references
        self._sources = None if sources is None else list(map(clean, sources))
        self.lines = ScoredLines.of(self.references, self._sources, directions)

        # These are the rows of each direction, with those that have no reference.
        names = np.array(directions or [""] * len(references[0]))
        self._all_rows = {str(name): np.flatnonzero(names == name) for name in self.lines.rows}
        unscored = sorted(set(names.tolist()) - self.lines.rows.keys())
        if unscored:
            raise JaxmtError(
                f"The references of {listed(unscored)} are all blank. Leave out that direction."
            )

        self._tokenizers = {}
        for direction, rows in self.lines.rows.items():
            self._tokenizers[direction] = self._choose_tokenizer(tokenizer, rows)

    @classmethod
    def of(cls, eval_set: EvalSet, tokenizer: str, metrics: Iterable[str]) -> Self:
        """Return the scorer of a validation or test set, with its sources and directions."""
        return cls(
            eval_set.references, tokenizer, metrics, eval_set.plain_sources, eval_set.directions
        )

    @property
    def tokenizer(self) -> str:
        """This names the BLEU tokenizer, or is "auto" if the directions need different ones."""
        names = set(self._tokenizers.values())
        return names.pop() if len(names) == 1 else "auto"

    def only(self, mask: np.ndarray) -> Self:
        """Return a scorer that ignores the lines where `mask` is false, but still takes them."""
        subset = copy(self)
        subset.lines = self.lines.only(mask)
        subset._all_rows = {name: rows[mask[rows]] for name, rows in self._all_rows.items()}
        return subset

    def counts(self, translations: Sequence[str]) -> Counts:
        """Return each metric's statistics for the cleaned translations, with 0 where unscored."""
        # sacreBLEU would silently score lists of unequal length.
        require_parallel(translation=translations, reference=self.references[0])
        cleaned = list(map(clean, translations))
        expects_raw_text = self.tokenizer != "none" and not _looks_tokenised(self.references[0])
        if expects_raw_text and _looks_tokenised(cleaned):
            log.warning(
                "Many lines end in a tokenized period (' .'), and the references don't. "
                "It looks like you forgot to detokenize, which may hurt the score."
            )
        return {name: self._count(metric, cleaned) for name, metric in self.metrics.items()}

    def scores(self, translations: Sequence[str], counts: Counts | None = None) -> CorpusScores:
        """Return each metric's score and signature. Give `counts` if you have them already."""
        if counts is None:
            counts = self.counts(translations)
        notes = self._notes(translations)
        by_direction = {}
        for direction in self.lines.rows:
            scores = self._score_direction(direction, counts, notes)
            as_given = self._score_as_given(direction, translations) if notes else None
            if as_given:
                scores["as_given"] = as_given
            by_direction[direction] = scores
        if not self.lines.directions:
            return by_direction[""]
        return mean_over_directions(by_direction)

    def try_metrics(self) -> None:
        """Score two references against themselves, so that a faulty metric fails at once."""
        rows = next(iter(self.lines.rows.values()))[:2]
        is_tried = np.isin(np.arange(len(self.references[0])), rows)
        self.only(is_tried).counts(self.references[0])

    def _choose_tokenizer(self, name: str, rows: np.ndarray) -> str:
        """Return the BLEU tokenizer for these lines, and refuse one that can't be loaded."""
        references = _take(self.references[0], rows)
        users = [metric for metric in self.metrics.values() if metric.needs_tokenizer]
        if not users:
            return name
        tokenizer = resolve_bleu_tokenizer(name, references)
        for metric in users:
            metric.signature(len(self.references), tokenizer)  # This loads the tokenizer.
        if cannot_find_words(name, references):
            log.warning(
                f"The references have no spaces between words, so {users[0].label} with {name} "
                "means little. Use auto."
            )
        return tokenizer

    def _count(self, metric: Metric, translations: Sequence[str]) -> np.ndarray:
        """Return a metric's statistics. It is called once for all lines with the same tokenizer."""
        groups: dict[str, list[int]] = {}
        for direction, rows in self.lines.rows.items():
            tokenizer = self._tokenizers[direction] if metric.needs_tokenizer else "none"
            groups.setdefault(tokenizer, []).extend(rows)

        parts = []
        for tokenizer, indices in groups.items():
            references = [_take(lines, indices) for lines in self.references]
            sources = None if self._sources is None else _take(self._sources, indices)
            parts.append(
                metric(Texts(_take(translations, indices), references, sources, tokenizer))
            )
        counts = np.zeros((len(translations), parts[0].shape[1]))
        counts[np.concatenate(list(groups.values()))] = np.concatenate(parts)
        return counts

    def _notes(self, translations: Sequence[str]) -> str:
        """Return the end of a signature, which says why sacreBLEU's command may score otherwise."""
        notes = ""
        if any(self._empty_references(direction) for direction in self.lines.rows):
            notes += "|empty:skipped"
        normalizations = _normalizations([*self._raw_references, translations])
        if normalizations:
            notes += f"|norm:{normalizations}"
        return notes

    def _empty_references(self, direction: str) -> int:
        return len(self._all_rows[direction]) - len(self.lines.rows[direction])

    def _score_direction(self, direction: str, counts: Counts, notes: str) -> DirectionScores:
        lines = self.lines.of_direction(direction)
        values = {}
        signatures = {}
        for name, metric in self.metrics.items():
            values[name] = lines.score(metric.from_totals, counts[name])
            signatures[name] = self._signature(metric, direction) + notes
        scores = {**metric_scores(values, signatures), "sentences": lines.size}
        if self._empty_references(direction):
            scores["empty_references"] = self._empty_references(direction)
        return cast(DirectionScores, scores)

    def _score_as_given(self, direction: str, translations: Sequence[str]) -> MetricScores:
        """Return what sacreBLEU's command gives for the raw text of all of a direction's lines."""
        rows = self._all_rows[direction]
        references = [_take(lines, rows) for lines in self._raw_references]
        texts = Texts(_take(translations, rows), references, None, self._tokenizers[direction])
        values = {}
        signatures = {}
        for name, metric in self.metrics.items():
            if isinstance(metric, SacreBleuMetric):
                totals = metric(texts).sum(axis=0, keepdims=True)
                values[name] = float(metric.from_totals(totals)[0])
                signatures[name] = self._signature(metric, direction)
        return metric_scores(values, signatures)

    def _signature(self, metric: Metric, direction: str) -> str:
        return metric.signature(len(self.references), self._tokenizers[direction])


def _take(items: Sequence[Item], rows: Iterable[int]) -> list[Item]:
    return [items[index] for index in rows]


def _normalizations(texts: Sequence[Sequence[str]]) -> str:
    """Name what cleaning changes in these texts and sacreBLEU would not: "bom", "nfc" or both."""
    lines: list[str] = []
    for text in texts:
        lines.extend(text)
    names = []
    if any(BOM in line for line in lines):
        names.append("bom")
    if not all(unicodedata.is_normalized("NFC", line) for line in lines):
        names.append("nfc")
    return "+".join(names)


def _looks_tokenised(lines: Sequence[str]) -> bool:
    """Return whether 100 lines, or half of all lines, end in a space and a full stop.

    sacreBLEU's own test waits for 100 such lines, so it would pass any small file.
    """
    tokenised_lines = sum(line.endswith(" .") for line in lines)
    return tokenised_lines >= min(100, len(lines) / 2)
