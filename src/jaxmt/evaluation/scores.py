"""The scores of a set of translations, as JSON holds them: each under its metric's name."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NotRequired, TypedDict, cast


class MetricScores(TypedDict, total=False):
    """These are the scores by each metric that was asked for. The keys below are the default ones.

    Any other metric adds the keys `NAME` and `NAME_signature`, such as `chrf++_signature`.

    Attributes:
        bleu: The BLEU score, from 0 to 100.
        signature: sacreBLEU's signature of that score.
        chrf: The chrF score, from 0 to 100.
        chrf_signature: sacreBLEU's signature of that score.
    """

    bleu: float
    signature: str
    chrf: float
    chrf_signature: str


class CorpusScores(MetricScores):
    """These are the scores of the cleaned text. They add the keys below to those of the metrics.

    Attributes:
        sentences: The number of sentences scored.
        empty_references: The number of other sentences, which have no reference, if there are any.
        as_given: The scores by sacreBLEU's metrics of all lines without cleaning, only if cleaning
            changed the text or a line was left out.
        by_direction: With several languages, the scores of each direction, such as `es-gn`. The
            scores beside this key are then the means over the directions, and the counts are sums.
    """

    sentences: int
    empty_references: NotRequired[int]
    as_given: NotRequired[MetricScores]
    by_direction: NotRequired[dict[str, "DirectionScores"]]


class DirectionScores(CorpusScores):
    """These are the scores of one direction. Those of a model add the keys below.

    Attributes:
        perplexity: The perplexity per token of the first reference.
        character_perplexity: The perplexity per character, where the whole set has one.
    """

    perplexity: NotRequired[float]
    character_perplexity: NotRequired[float]


def signature_key(name: str) -> str:
    """Return the key of a metric's signature."""
    return "signature" if name == "bleu" else f"{name}_signature"


def values_of(scores: Mapping[str, Any]) -> dict[str, float]:
    """Return each metric's score by its name. A key names a metric if it has a signature."""
    return {name: value for name, value in scores.items() if signature_key(name) in scores}


def signatures_of(scores: Mapping[str, Any]) -> dict[str, str]:
    """Return each metric's signature by its name."""
    return {name: scores[signature_key(name)] for name in values_of(scores)}


def metric_scores(values: Mapping[str, float], signatures: Mapping[str, str]) -> MetricScores:
    """Put each metric's score and signature under their keys."""
    scores: dict[str, float | str] = {}
    for name, value in values.items():
        scores[name] = value
        scores[signature_key(name)] = signatures[name]
    return cast(MetricScores, scores)


def mean_over_directions(by_direction: dict[str, DirectionScores]) -> CorpusScores:
    """Return the scores of a set of several directions, each of which counts equally."""
    directions = list(by_direction.values())
    scores: CorpusScores = {
        **_mean_scores(directions),
        "sentences": sum(each["sentences"] for each in directions),
    }
    empty_references = sum(each.get("empty_references", 0) for each in directions)
    if empty_references:
        scores["empty_references"] = empty_references
    if "as_given" in directions[0]:
        scores["as_given"] = _mean_scores([each["as_given"] for each in directions])
    scores["by_direction"] = by_direction
    return scores


def _mean_scores(directions: Sequence[MetricScores]) -> MetricScores:
    values = {}
    signatures = {}
    for name in values_of(directions[0]):
        values[name] = fmean(values_of(each)[name] for each in directions)
        signatures[name] = _joint_signature([signatures_of(each)[name] for each in directions])
    return metric_scores(values, signatures)


def _joint_signature(signatures: Sequence[str]) -> str:
    """Return the signature of a mean, with all values of a field that varies: `tok:13a,zh`."""
    if len(signatures) == 1:
        return signatures[0]
    fields = []
    for versions in zip(*(signature.split("|") for signature in signatures), strict=True):
        key, _, _ = versions[0].partition(":")
        values = sorted({version.removeprefix(f"{key}:") for version in versions})
        fields.append(f"{key}:{','.join(values)}")
    return "|".join([*fields, f"directions:{len(signatures)}"])
