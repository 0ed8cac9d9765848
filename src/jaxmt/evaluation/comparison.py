"""Scores several systems' outputs, and tests each against the first on the same sentences."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
from sacrebleu.metrics.base import Metric

from jaxmt.data.inputs import Lines
from jaxmt.evaluation.metrics import CorpusScores, MetricScores, Scorer
from jaxmt.evaluation.sentences import corpus_scores, resampled_scores
from jaxmt.evaluation.significance import bootstrap_weights, can_resample, randomization_test

MIN_DIFFERING_SENTENCES = 6
"""If two systems differ on fewer, p is above 0.05 even when one system wins on them all."""


class SystemScores(TypedDict):
    """These are one system's scores. All systems but the baseline also have their test results.

    Attributes:
        name: The file's path, or "system N" for a list of lines.
        bleu: The BLEU score.
        chrf: The chrF score.
        as_given: The scores without cleaning, only if cleaning changed the text.
        interval: The 95% paired bootstrap interval of its BLEU minus the baseline's. It is None
            for under 20 distinct sentences, or if the systems differ on only one to five.
        p_value: The p-value of that difference, from paired approximate randomisation.
        p_corrected: That p-value after Bonferroni's correction for the number of systems tested.
        chrf_interval: The same as `interval`, for chrF.
        chrf_p_value: The same as `p_value`, for chrF.
        chrf_p_corrected: The same as `p_corrected`, for chrF.
    """

    name: str
    bleu: float
    chrf: float
    as_given: NotRequired[MetricScores]
    interval: NotRequired[list[float] | None]
    p_value: NotRequired[float]
    p_corrected: NotRequired[float]
    chrf_interval: NotRequired[list[float] | None]
    chrf_p_value: NotRequired[float]
    chrf_p_corrected: NotRequired[float]


class Comparison(TypedDict):
    """A comparison holds the scores of several systems on one test set.

    Attributes:
        systems: The systems in the order given. The first is the baseline.
        signature: sacreBLEU's signature of the BLEU scores.
        chrf_signature: sacreBLEU's signature of the chrF scores.
    """

    systems: list[SystemScores]
    signature: str
    chrf_signature: str


class _PairedTest(NamedTuple):
    """This is the result of testing one system against the baseline, by one metric."""

    interval: list[float] | None
    p_value: float
    p_corrected: float


def compare_systems(scorer: Scorer, outputs: Sequence[Lines]) -> Comparison:
    """Score each system's output, and test each one after the first against the first."""
    counts = [scorer.counts(output.lines) for output in outputs]
    scores = []
    systems = []
    for output, system_counts in zip(outputs, counts, strict=True):
        system_scores = scorer.scores(output.lines, system_counts)
        scores.append(system_scores)
        systems.append(_system_row(output.name, system_scores))

    references = scorer.references[0]
    weights = bootstrap_weights(len(references))
    tests = {}
    for name, metric in scorer.metrics.items():
        metric_counts = [system_counts[name] for system_counts in counts]
        tests[name] = _test_against_first(metric, metric_counts, weights, can_resample(references))

    for system, bleu, chrf in zip(systems[1:], tests["bleu"], tests["chrf"], strict=True):
        system["interval"] = bleu.interval
        system["p_value"] = bleu.p_value
        system["p_corrected"] = bleu.p_corrected
        system["chrf_interval"] = chrf.interval
        system["chrf_p_value"] = chrf.p_value
        system["chrf_p_corrected"] = chrf.p_corrected

    # The longest signature is the one that says most about what was cleaned.
    return {
        "systems": systems,
        "signature": max((system["signature"] for system in scores), key=len),
        "chrf_signature": max((system["chrf_signature"] for system in scores), key=len),
    }


def _system_row(name: str, scores: CorpusScores) -> SystemScores:
    row: SystemScores = {"name": name, "bleu": scores["bleu"], "chrf": scores["chrf"]}
    if "as_given" in scores:
        row["as_given"] = scores["as_given"]
    return row


def _test_against_first(
    metric: Metric, counts: Sequence[np.ndarray], weights: np.ndarray, is_large_enough: bool
) -> list[_PairedTest]:
    """Test each system's counts after the first against the first, with the bootstrap `weights`."""
    baseline, *others = counts
    measure = partial(corpus_scores, metric)
    resampled_baseline = resampled_scores(measure, baseline, weights)
    tests = []
    for other in others:
        differing_sentences = (other != baseline).any(axis=1).sum()
        too_few_differ = 0 < differing_sentences < MIN_DIFFERING_SENTENCES
        interval = None
        if is_large_enough and not too_few_differ:
            differences = resampled_scores(measure, other, weights) - resampled_baseline
            interval = np.quantile(differences, [0.025, 0.975]).tolist()
        p_value = randomization_test(metric, baseline, other)
        p_corrected = min(1.0, p_value * len(others))
        tests.append(_PairedTest(interval, p_value, p_corrected))
    return tests
