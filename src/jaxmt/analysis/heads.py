"""How much each head matters, what it looks at, and what is lost without it."""

import logging
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypedDict

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import entr
from jaxtyping import Array

from jaxmt.analysis.words import Sentence
from jaxmt.config.heads import KINDS, Head, heads_named
from jaxmt.decoding.stepper import Stepper
from jaxmt.evaluation.metrics import Scorer
from jaxmt.inference.batching import SHORTEST_FORCED
from jaxmt.inference.head_gates import Gates, gated, open_gates
from jaxmt.inference.translator import Translator
from jaxmt.models.base import Params, Seq2Seq, attention_weights
from jaxmt.system import parallel

log = logging.getLogger(__name__)

GRADIENT_BATCH = 8
"""Each sentence of a batch has its own gradient of every W^O."""
SPARE_BLEU = 1.0
"""Heads are spare if masking them all costs less BLEU than this."""
ROLES = "previous_word", "next_word", "end_token", "entropy"

Sides = tuple[Sequence[Sentence], Sequence[Sentence]]
MaskedBleu = Callable[[Sequence[Head]], float]


class HeadSummary(TypedDict):
    kind: str
    layer: int
    head: int
    importance: float
    previous_word: float | None
    next_word: float | None
    end_token: float | None
    entropy: float


class CurvePoint(TypedDict):
    pruned: int
    by_importance: float
    at_random: list[float]


class SpareHeads(TypedDict):
    count: int
    heads: list[str]
    bleu: float
    bleu_with_all: float
    tolerance: float


class Pruning(TypedDict):
    ranked_on: int
    scored_on: int
    beam: int
    signature: str
    order: list[str]
    curve: list[CurvePoint]
    spare: SpareHeads


def all_heads(translator: Translator) -> list[Head]:
    gates = open_gates(translator.models[0], translator.params[0])
    return [
        Head(kind, i + 1, j + 1)
        for kind in KINDS
        if kind in gates
        for i, j in np.ndindex(gates[kind].shape)
    ]


def _by_head(rows: list[dict[str, np.ndarray]]) -> np.ndarray:
    """[sentence, head, ...], in the order of `all_heads`."""
    kinds = (np.array([row[kind] for row in rows], np.float64) for kind in KINDS if kind in rows[0])
    return np.concatenate([each.reshape(len(rows), -1, *each.shape[3:]) for each in kinds], axis=1)


def gate_gradients(translator: Translator, sides: Sides) -> np.ndarray:
    """[sentence, head]: ∂L/∂ξ with all gates open, where L is minus the sentence's log-probability."""
    ids = [[sentence.ids for sentence in side] for side in sides]
    return _by_head(
        translator.run(
            _gradient_program(translator.models[0]), ids, GRADIENT_BATCH, SHORTEST_FORCED
        )
    )


@lru_cache(64)
def _gradient_program(model: Seq2Seq) -> Callable:
    def program(params: list[Params], batch: tuple[Array, Array]) -> Gates:
        def loss(gates: Gates, source: Array, target: Array) -> Array:
            return (
                -Stepper([model], [gated(params[0], gates)]).force(source[None], target[None]).sum()
            )

        return jax.vmap(jax.grad(loss), (None, 0, 0))(open_gates(model, params[0]), *batch)

    return parallel.map_rows(program)


def roles(translator: Translator, sides: Sides) -> list[dict[str, float | None]]:
    """For each head, the means over its queries. None is what its kind of attention can't look at."""
    ids = [[sentence.ids for sentence in side] for side in sides]
    # From 1, so that padding belongs to no word.
    words = (
        [[owner + 1 for owner in x.word_ids] for x in sides[0]],
        [[n + 1 for n in x.as_input().word_ids] for x in sides[1]],
    )
    sums = _by_head(
        translator.run(_roles_program(translator.models[0]), [*ids, *words], None, SHORTEST_FORCED)
    ).sum(0)
    lacking = {
        "encoder": (),
        "decoder": ("next_word", "end_token"),
        "cross": ("previous_word", "next_word"),
    }
    return [
        {
            role: None if role in lacking[head.kind] else x / queries
            for role, x in zip(ROLES, totals, strict=True)
        }
        for head, (*totals, queries) in zip(all_heads(translator), sums.tolist(), strict=True)
    ]


@lru_cache(64)
def _roles_program(model: Seq2Seq) -> Callable:
    def sums(weights: Array, queries: Array, keys: Array) -> Array:
        """[batch, layer, head, measure], from the number of the word that each query and each key belongs to."""
        queries, keys = queries[:, None, None, :, None], keys[:, None, None, None, :]
        is_end = keys == keys.max(axis=-1, keepdims=True)
        previous, following = (
            weights * (keys == queries - 1),
            weights * ((keys == queries + 1) & ~is_end),
        )
        measures = previous, following, weights * is_end, entr(weights) / np.log(2), weights
        return jnp.stack([jnp.sum(x, axis=(-2, -1), where=queries > 0) for x in measures], axis=-1)

    def program(params: list[Params], batch: tuple[Array, ...]) -> dict[str, Array]:
        source, target = batch[2:]
        axes = {"encoder": (source, source), "decoder": (target, target), "cross": (target, source)}
        return {
            kind: sums(x, *axes[kind])
            for kind, x in attention_weights(model, params[0], *batch[:2]).items()
        }

    return parallel.map_rows(program)


def masked_bleu(
    translator: Translator, sources: list[str], scorer: Scorer, beam: int
) -> MaskedBleu:
    """Return a function from heads to the BLEU without them. It translates once for each set."""
    always = heads_named(translator.settings.mask_heads)

    @lru_cache(None)
    def bleu(heads: frozenset[Head]) -> float:
        translations = translator.translate(sources, beam=beam, mask_heads=[*always, *heads])
        return scorer.scores(translations)["bleu"]

    return lambda heads: bleu(frozenset(heads))


def pruning_curves(
    bleu: MaskedBleu,
    order: list[Head],
    points: int,
    random_orders: int,
) -> list[dict[str, Any]]:
    """Score BLEU at evenly spaced counts of masked heads, taken in `order` and in random orders."""
    rng = np.random.default_rng(0)
    shuffled = [[order[i] for i in rng.permutation(len(order))] for _ in range(random_orders)]
    curve = []
    for count in sorted({len(order) * point // points for point in range(points)}):
        by_importance = bleu(order[:count])
        at_random = [bleu(each[:count]) for each in shuffled]
        log.info(f"{count} of {len(order)} heads pruned: BLEU {by_importance:.2f}")
        curve.append({"pruned": count, "by_importance": by_importance, "at_random": at_random})
    return curve


def spare_heads(bleu: MaskedBleu, order: list[Head], counts: Sequence[int]) -> dict[str, Any]:
    """Find how many of the first heads of `order` can go for under `SPARE_BLEU`.

    `counts` are the curve's points, which start at 0 and are scored already. The search bisects
    from the last of them that is cheap enough to the next. BLEU need not fall steadily, so it finds
    a count that is cheap enough where one more is not, and not always the largest such count.
    """
    whole = bleu([])

    def is_cheap(count: int) -> bool:
        return whole - bleu(order[:count]) < SPARE_BLEU

    cheap = max(filter(is_cheap, counts))
    costly = min((count for count in counts if count > cheap), default=len(order) + 1)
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
        "heads": list(map(str, spare)),
        "bleu": bleu(spare),
        "bleu_with_all": whole,
        "tolerance": SPARE_BLEU,
    }
