"""Masks more and more attention heads, and measures the score that is lost."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from typing import NotRequired, TypedDict, cast

import numpy as np

from jaxmt.config.heads import Head, heads_named
from jaxmt.evaluation.base import Metric
from jaxmt.evaluation.metrics import Scorer
from jaxmt.evaluation.registry import format_score
from jaxmt.evaluation.scores import signatures_of, values_of
from jaxmt.inference.translator import Translator

log = logging.getLogger(__name__)

MaskedScore = Callable[[Sequence[Head]], float]
"""This function returns the model's score without the given heads."""


class CurvePoint(TypedDict):
    """A point of the pruning curves gives the score with some number of heads masked.

    Attributes:
        pruned: The number of heads masked.
        by_importance: The score without the least important heads.
        at_random: The score without the first heads of each random order.
    """

    pruned: int
    by_importance: float
    at_random: list[float]


class SpareHeads(TypedDict):
    """These are the least important heads that can be masked together at little cost.

    Attributes:
        count: How many they are.
        heads: Their names, as `mask_heads` takes them.
        bleu: The score without them. This key is the metric's name.
        bleu_with_all: The score with them. This key also starts with the metric's name.
        tolerance: The score that masking them must cost less than.
    """

    count: int
    heads: list[str]
    bleu: NotRequired[float]
    bleu_with_all: NotRequired[float]
    tolerance: float


class Pruning(TypedDict):
    """This is the result of pruning a model's heads.

    Attributes:
        ranked_on: The number of pairs on which the heads were ranked.
        scored_on: The number of other pairs which were scored.
        beam: The beam size of those translations.
        metric: The name of the metric.
        signature: The signature of the scores.
        order: The names of all heads, least important first.
        curve: The score at evenly spaced numbers of masked heads.
        spare: The heads that can go.
    """

    ranked_on: int
    scored_on: int
    beam: int
    metric: str
    signature: str
    order: list[str]
    curve: list[CurvePoint]
    spare: SpareHeads


def prune_heads(
    translator: Translator,
    heads: Sequence[Head],
    sensitivities: np.ndarray,
    sources: list[str],
    references: list[str],
    *,
    points: int,
    random_orders: int,
    beam: int,
    metric: str,
    tolerance: float,
) -> Pruning:
    """Rank the heads, and score the model as they are masked in that order.

    Args:
        translator: The model.
        heads: All of its heads.
        sensitivities: Their `gate_sensitivities` [sentence, head], on the pairs that rank them.
        sources: Other sentences, which are scored.
        references: Their correct translations.
        points: The number of points on each curve.
        random_orders: The number of curves that mask heads in a random order, to compare with.
        beam: The beam size.
        metric: The name of the metric.
        tolerance: Heads are spare if masking them all costs less than this.

    Returns:
        The order, the curves, and the heads that can go.
    """
    ranking = np.argsort(sensitivities.sum(axis=0), kind="stable")
    order = [heads[index] for index in ranking]
    plain_sources = [translator.tokenizer.split_start(line)[1] for line in sources]
    scorer = Scorer([references], translator.settings.bleu_tokenizer, [metric], plain_sources)
    score = _masked_score(translator, sources, scorer, metric, beam)
    curve = _pruning_curves(score, scorer.metrics[metric], order, points, random_orders)
    counts = [point["pruned"] for point in curve]
    return {
        "ranked_on": len(sensitivities),
        "scored_on": len(sources),
        "beam": beam,
        "metric": metric,
        "signature": signatures_of(scorer.scores(references))[metric],
        "order": [str(head) for head in order],
        "curve": curve,
        "spare": spare_heads(score, order, counts, scorer.metrics[metric], tolerance),
    }


def _masked_score(
    translator: Translator, sources: list[str], scorer: Scorer, metric: str, beam: int
) -> MaskedScore:
    """Return a function from heads to the score without them. It translates once for each set."""
    already_masked = heads_named(translator.settings.mask_heads)

    @cache
    def score(heads: frozenset[Head]) -> float:
        mask = [*already_masked, *heads]
        translations = translator.translate(sources, beam=beam, mask_heads=mask)
        return values_of(scorer.scores(translations))[metric]

    return lambda heads: score(frozenset(heads))


def _pruning_curves(
    score: MaskedScore, metric: Metric, order: list[Head], points: int, random_orders: int
) -> list[CurvePoint]:
    """Score evenly spaced counts of masked heads, taken in `order` and in random orders."""
    rng = np.random.default_rng(0)
    shuffled_orders = []
    for _ in range(random_orders):
        shuffled_orders.append([order[index] for index in rng.permutation(len(order))])

    counts = {len(order) * point // points for point in range(points)}
    curve: list[CurvePoint] = []
    for count in sorted(counts):
        by_importance = score(order[:count])
        at_random = [score(shuffled[:count]) for shuffled in shuffled_orders]
        shown = format_score(metric.name, by_importance)
        log.info(f"{count} of {len(order)} heads pruned: {metric.label} {shown}")
        curve.append({"pruned": count, "by_importance": by_importance, "at_random": at_random})
    return curve


def spare_heads(
    score: MaskedScore, order: list[Head], counts: Sequence[int], metric: Metric, tolerance: float
) -> SpareHeads:
    """Find how many of the first heads of `order` can go for under `tolerance`.

    `counts` are the curve's points, which start at 0 and are scored already. The search bisects
    from the last of them that is cheap enough to the next. A score need not worsen steadily, so it
    finds a count that is cheap enough where one more is not, and not always the largest such count.
    """
    with_all = score([])

    def is_cheap(count: int) -> bool:
        drop = with_all - score(order[:count])
        cost = drop if metric.higher_is_better else -drop
        return cost < tolerance

    cheap = max(count for count in counts if is_cheap(count))
    larger_counts = [count for count in counts if count > cheap]
    costly = min(larger_counts, default=len(order) + 1)
    while costly - cheap > 1:
        middle = (cheap + costly) // 2
        log.info(f"Trying without {middle} of {len(order)} heads")
        if is_cheap(middle):
            cheap = middle
        else:
            costly = middle

    spare = order[:cheap]
    found = {
        "count": cheap,
        "heads": [str(head) for head in spare],
        metric.name: score(spare),
        f"{metric.name}_with_all": with_all,
        "tolerance": tolerance,
    }
    return cast(SpareHeads, found)
