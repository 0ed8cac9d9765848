"""Masks more and more attention heads, and measures the BLEU that is lost."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypedDict

import numpy as np

from jaxmt.config.heads import Head, heads_named
from jaxmt.evaluation.metrics import Scorer
from jaxmt.inference.translator import Translator

log = logging.getLogger(__name__)

BLEU_TOLERANCE = 1.0
"""Heads are spare if masking them all costs less BLEU than this."""

MaskedBleu = Callable[[Sequence[Head]], float]
"""This function returns the model's BLEU without the given heads."""


class CurvePoint(TypedDict):
    """A point of the pruning curves gives the BLEU with some number of heads masked.

    Attributes:
        pruned: The number of heads masked.
        by_importance: The BLEU without the least important heads.
        at_random: The BLEU without the first heads of each random order.
    """

    pruned: int
    by_importance: float
    at_random: list[float]


class SpareHeads(TypedDict):
    """These are the least important heads that can be masked together at little cost.

    Attributes:
        count: How many they are.
        heads: Their names, as `mask_heads` takes them.
        bleu: The BLEU without them.
        bleu_with_all: The BLEU with them.
        tolerance: The BLEU that masking them must cost less than.
    """

    count: int
    heads: list[str]
    bleu: float
    bleu_with_all: float
    tolerance: float


class Pruning(TypedDict):
    """This is the result of pruning a model's heads.

    Attributes:
        ranked_on: The number of pairs on which the heads were ranked.
        scored_on: The number of other pairs on which BLEU was scored.
        beam: The beam size of those translations.
        signature: sacreBLEU's signature of the scores.
        order: The names of all heads, least important first.
        curve: The BLEU at evenly spaced numbers of masked heads.
        spare: The heads that can go.
    """

    ranked_on: int
    scored_on: int
    beam: int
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
) -> Pruning:
    """Rank the heads, and score BLEU as they are masked in that order.

    Args:
        translator: The model.
        heads: All of its heads.
        sensitivities: Their `gate_sensitivities` [sentence, head], on the pairs that rank them.
        sources: Other sentences, on which BLEU is scored.
        references: Their correct translations.
        points: The number of points on each curve.
        random_orders: The number of curves that mask heads in a random order, to compare with.
        beam: The beam size.

    Returns:
        The order, the curves, and the heads that can go.
    """
    ranking = np.argsort(sensitivities.sum(axis=0), kind="stable")
    order = [heads[index] for index in ranking]
    scorer = Scorer([references], translator.settings.bleu_tokenizer)
    bleu = _masked_bleu(translator, sources, scorer, beam)
    curve = _pruning_curves(bleu, order, points, random_orders)
    return {
        "ranked_on": len(sensitivities),
        "scored_on": len(sources),
        "beam": beam,
        "signature": scorer.scores(references)["signature"],
        "order": [str(head) for head in order],
        "curve": curve,
        "spare": spare_heads(bleu, order, [point["pruned"] for point in curve]),
    }


def _masked_bleu(
    translator: Translator, sources: list[str], scorer: Scorer, beam: int
) -> MaskedBleu:
    """Return a function from heads to the BLEU without them. It translates once for each set."""
    already_masked = heads_named(translator.settings.mask_heads)

    @cache
    def bleu(heads: frozenset[Head]) -> float:
        mask = [*already_masked, *heads]
        translations = translator.translate(sources, beam=beam, mask_heads=mask)
        return scorer.scores(translations)["bleu"]

    return lambda heads: bleu(frozenset(heads))


def _pruning_curves(
    bleu: MaskedBleu, order: list[Head], points: int, random_orders: int
) -> list[CurvePoint]:
    """Score BLEU at evenly spaced counts of masked heads, taken in `order` and in random orders."""
    rng = np.random.default_rng(0)
    shuffled_orders = []
    for _ in range(random_orders):
        shuffled_orders.append([order[index] for index in rng.permutation(len(order))])

    counts = {len(order) * point // points for point in range(points)}
    curve: list[CurvePoint] = []
    for count in sorted(counts):
        by_importance = bleu(order[:count])
        at_random = [bleu(shuffled[:count]) for shuffled in shuffled_orders]
        log.info(f"{count} of {len(order)} heads pruned: BLEU {by_importance:.2f}")
        curve.append({"pruned": count, "by_importance": by_importance, "at_random": at_random})
    return curve


def spare_heads(bleu: MaskedBleu, order: list[Head], counts: Sequence[int]) -> SpareHeads:
    """Find how many of the first heads of `order` can go for under `BLEU_TOLERANCE`.

    `counts` are the curve's points, which start at 0 and are scored already. The search bisects
    from the last of them that is cheap enough to the next. BLEU need not fall steadily, so it finds
    a count that is cheap enough where one more is not, and not always the largest such count.
    """
    bleu_with_all = bleu([])

    def is_cheap(count: int) -> bool:
        return bleu_with_all - bleu(order[:count]) < BLEU_TOLERANCE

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
    return {
        "count": cheap,
        "heads": [str(head) for head in spare],
        "bleu": bleu(spare),
        "bleu_with_all": bleu_with_all,
        "tolerance": BLEU_TOLERANCE,
    }
