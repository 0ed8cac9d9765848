"""Scores several systems' outputs, and tests each against the first on the same sentences."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict, cast

import numpy as np

from jaxmt.data.inputs import Lines
from jaxmt.evaluation.base import Metric
from jaxmt.evaluation.metrics import Scorer
from jaxmt.evaluation.scored_lines import ScoredLines
from jaxmt.evaluation.scores import (
    CorpusScores,
    DirectionScores,
    MetricScores,
    signature_key,
    signatures_of,
    values_of,
)

MIN_DIFFERING_SENTENCES = 6
"""If two systems differ on fewer, p is above 0.05 even when one system wins on them all."""


class PairedTest(TypedDict, total=False):
    """This is the result of testing one system against the baseline, by one metric.

    Attributes:
        interval: The 95% paired bootstrap interval of its score minus the baseline's. It is None
            for under 20 distinct sentences, or if the systems differ on only one to five.
        p_value: The p-value of that difference, from paired approximate randomisation.
        p_corrected: That p-value after Bonferroni's correction for the number of systems tested.
    """

    interval: list[float] | None
    p_value: float
    p_corrected: float


class SystemScores(PairedTest):
    """These are one system's scores, each under its metric's name, such as `bleu` or `chrf++`.

    All systems but the baseline have each metric's test under `NAME_interval`, `NAME_p_value` and
    `NAME_p_corrected`. The keys without a name repeat the test by the first metric.

    Attributes:
        name: The path of the file or the run, or "system N" for a list of lines.
        as_given: The scores of all lines without cleaning, only if those can differ.
        by_direction: With several languages, the scores of each direction.
    """

    name: str
    bleu: NotRequired[float]
    chrf: NotRequired[float]
    as_given: NotRequired[MetricScores]
    by_direction: NotRequired[dict[str, DirectionScores]]


class Comparison(TypedDict):
    """A comparison holds the scores of several systems on one test set.

    Attributes:
        systems: The systems in the order given. The first is the baseline.
        metrics: The names of the metrics.
        sentences: The number of sentences scored.
        empty_references: The number of other sentences, which have no reference, if there are any.
        signature: sacreBLEU's signature of the BLEU scores.
        chrf_signature: That of the chrF scores. Any other metric has a key of this form.
    """

    systems: list[SystemScores]
    metrics: list[str]
    sentences: int
    empty_references: NotRequired[int]
    signature: NotRequired[str]
    chrf_signature: NotRequired[str]


def compare_systems(scorer: Scorer, outputs: Sequence[Lines]) -> Comparison:
    """Score each system's output, and test each one after the first against the first."""
    counts = [scorer.counts(output.lines) for output in outputs]
    scores = []
    systems = []
    for output, system_counts in zip(outputs, counts, strict=True):
        system_scores = scorer.scores(output.lines, system_counts)
        scores.append(system_scores)
        systems.append(_system_row(output.name, system_scores))

    names = list(scorer.metrics)
    for name, metric in scorer.metrics.items():
        tests = _test_against_first(metric, [each[name] for each in counts], scorer.lines)
        for system, test in zip(systems[1:], tests, strict=True):
            if name == names[0]:
                system.update(test)
            system.update({f"{name}_{key}": value for key, value in test.items()})

    comparison: dict[str, object] = {"systems": systems, "metrics": names}
    comparison |= _entries(scores[0], "sentences", "empty_references")
    for name in names:
        # The longest signature is the one that says most about what was cleaned.
        signatures = [signatures_of(system_scores)[name] for system_scores in scores]
        comparison[signature_key(name)] = max(signatures, key=len)
    return cast(Comparison, comparison)


def _system_row(name: str, scores: CorpusScores) -> dict[str, object]:
    return {"name": name, **values_of(scores), **_entries(scores, "as_given", "by_direction")}


def _entries(scores: CorpusScores, *keys: str) -> dict[str, object]:
    """Return those of these keys that the scores have, with their values."""
    return {key: value for key, value in scores.items() if key in keys}


def _test_against_first(
    metric: Metric, counts: Sequence[np.ndarray], lines: ScoredLines
) -> list[PairedTest]:
    """Test each system's counts after the first against the first."""
    baseline, *others = counts
    resampled = None
    if lines.can_resample:
        resampled = lines.group_scores(metric.from_totals, counts).resampled
    tests = []
    for index, other in enumerate(others, 1):
        too_few_differ = 0 < lines.count_differing(baseline, other) < MIN_DIFFERING_SENTENCES
        interval = None
        if resampled is not None and not too_few_differ:
            interval = np.quantile(resampled[index] - resampled[0], [0.025, 0.975]).tolist()
        p_value = lines.p_value(metric.from_totals, baseline, other)
        p_corrected = min(1.0, p_value * len(others))
        tests.append(PairedTest(interval=interval, p_value=p_value, p_corrected=p_corrected))
    return tests
