"""The lines of a set that count towards its scores, by direction, and how they are resampled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from jaxmt.data.text import has_text
from jaxmt.evaluation.groups import Scores, group_scores
from jaxmt.evaluation.sentences import Measure
from jaxmt.evaluation.significance import (
    FEWEST_SENTENCES,
    bootstrap_weights,
    can_resample,
    randomization_test,
    sum_by_unit,
)


@dataclass(frozen=True, eq=False)
class ScoredLines:
    """Holds some of a set's lines. Their score is the mean of their directions' scores.

    Every array of counts or mask that a method takes has a row for each line of the whole set.

    Attributes:
        rows: The indices of each direction's lines. A set without directions has the one key "".
        references: The first reference of the whole set.
        sources: The sources of the whole set, if they are known.
    """

    rows: dict[str, np.ndarray]
    references: Sequence[str]
    sources: Sequence[str] | None = None

    @classmethod
    def of(
        cls,
        references: Sequence[Sequence[str]],
        sources: Sequence[str] | None = None,
        directions: Sequence[str] | None = None,
    ) -> Self:
        """Return the lines that have text in any reference. `directions` names each line's."""
        rows: dict[str, list[int]] = {}
        for index, versions in enumerate(zip(*references, strict=True)):
            if any(map(has_text, versions)):
                direction = directions[index] if directions else ""
                rows.setdefault(direction, []).append(index)
        arrays = {direction: np.array(indices) for direction, indices in rows.items()}
        return cls(arrays, references[0], sources)

    @property
    def directions(self) -> list[str]:
        """These are the names of the directions, of which a set without languages has none."""
        return [direction for direction in self.rows if direction]

    @property
    def size(self) -> int:
        """This is the number of lines."""
        return sum(map(len, self.rows.values()))

    @property
    def can_resample(self) -> bool:
        """This says whether every direction has enough distinct sentences for the bootstrap."""
        for direction, rows in self.rows.items():
            if not can_resample([self.references[index] for index in rows]):
                return False
            if len(set(self._units[direction])) < FEWEST_SENTENCES:
                return False
        return bool(self.rows)

    def only(self, mask: np.ndarray) -> Self:
        """Return the lines where `mask` is true. A direction that keeps none is dropped."""
        kept = {direction: rows[mask[rows]] for direction, rows in self.rows.items()}
        return replace(
            self, rows={direction: rows for direction, rows in kept.items() if len(rows)}
        )

    def of_direction(self, direction: str) -> Self:
        """Return the lines of one direction."""
        return replace(self, rows={direction: self.rows[direction]})

    def score(self, measure: Measure, counts: np.ndarray) -> float:
        """Return the mean of the directions' scores."""
        totals = np.array([counts[rows].sum(axis=0) for rows in self.rows.values()])
        return float(measure(totals).mean())

    def group_scores(self, measure: Measure, counts: Sequence[np.ndarray]) -> Scores:
        """Score each run's counts as they are, and on the resampled sets that all runs share."""
        by_direction = []
        for direction, rows in self.rows.items():
            units = self._units[direction]
            sums = [sum_by_unit(each[rows], units, self._unit_count) for each in counts]
            by_direction.append(group_scores(measure, sums, self._unit_weights))
        return Scores(
            observed=np.mean([scores.observed for scores in by_direction], axis=0),
            resampled=np.mean([scores.resampled for scores in by_direction], axis=0),
            sentences=self._unit_count,
        )

    def p_value(self, measure: Measure, first: np.ndarray, second: np.ndarray) -> float:
        """Test two systems' counts for a difference, by paired approximate randomisation."""
        return randomization_test(
            measure,
            [first[rows] for rows in self.rows.values()],
            [second[rows] for rows in self.rows.values()],
            list(self._units.values()),
        )

    def count_differing(self, first: np.ndarray, second: np.ndarray) -> int:
        """Return the number of independent sentences on which two systems' counts differ."""
        differs = (first != second).any(axis=1)
        units: set[int] = set()
        for direction, rows in self.rows.items():
            units.update(self._units[direction][differs[rows]])
        return len(units)

    @cached_property
    def _units(self) -> dict[str, np.ndarray]:
        """Number what is resampled: each line, or across directions each sentence with its lines.

        Test sets often translate one text into many languages. A system that fails on a sentence
        then tends to fail in every direction, so those lines are no independent evidence.
        """
        if len(self.rows) < 2:
            return {direction: np.arange(len(rows)) for direction, rows in self.rows.items()}
        indices = np.concatenate(list(self.rows.values()))
        sources = self.sources or self.references
        units = np.zeros(len(self.references), int)
        units[indices] = _linked_pairs([(sources[i], self.references[i]) for i in indices])
        return {direction: units[rows] for direction, rows in self.rows.items()}

    @property
    def _unit_count(self) -> int:
        return max(int(units.max()) for units in self._units.values()) + 1

    @cached_property
    def _unit_weights(self) -> np.ndarray:
        return bootstrap_weights(self._unit_count)


def _linked_pairs(pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    """Number the pairs from 0, with one number for all that a shared sentence links."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes: dict[str, int] = {}
    edges = [[nodes.setdefault(sentence, len(nodes)) for sentence in pair] for pair in pairs]
    starts, ends = np.transpose(edges)
    graph = coo_array((np.ones(len(pairs)), (starts, ends)), shape=(len(nodes), len(nodes)))
    _, components = connected_components(graph, directed=False)
    return components[starts]
