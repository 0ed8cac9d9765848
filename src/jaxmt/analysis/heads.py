"""How much each head matters, what it looks at, and what is lost without it."""

import logging
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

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
from jaxmt.inference.translator import Translator
from jaxmt.models.base import Params, Seq2Seq, attention_weights
from jaxmt.models.heads import Gates, gated, open_gates
from jaxmt.system import parallel

log = logging.getLogger(__name__)

GRADIENT_BATCH = 8
"""Each sentence of a batch has its own gradient of every W^O."""
ROLES = "previous_word", "next_word", "end_token", "entropy"

Sides = tuple[Sequence[Sentence], Sequence[Sentence]]


def all_heads(translator: Translator) -> list[Head]:
    gates = open_gates(translator.models[0], translator.params[0])
    return [Head(kind, i + 1, j + 1) for kind in KINDS if kind in gates for i, j in np.ndindex(gates[kind].shape)]


def _by_head(rows: list[dict[str, np.ndarray]]) -> np.ndarray:
    """[sentence, head, ...], in the order of `all_heads`."""
    kinds = (np.array([row[kind] for row in rows], np.float64) for kind in KINDS if kind in rows[0])
    return np.concatenate([each.reshape(len(rows), -1, *each.shape[3:]) for each in kinds], axis=1)


def gate_gradients(translator: Translator, sides: Sides) -> np.ndarray:
    """[sentence, head]: ∂L/∂ξ with all gates open, where L is minus the sentence's log-probability."""
    ids = [[sentence.ids for sentence in side] for side in sides]
    return _by_head(translator.run(_gradient_program(translator.models[0]), ids, GRADIENT_BATCH, SHORTEST_FORCED))


@lru_cache(64)
def _gradient_program(model: Seq2Seq) -> Callable:
    def program(params: list[Params], batch: tuple[Array, Array]) -> Gates:
        def loss(gates: Gates, source: Array, target: Array) -> Array:
            return -Stepper([model], [gated(params[0], gates)]).force(source[None], target[None]).sum()

        return jax.vmap(jax.grad(loss), (None, 0, 0))(open_gates(model, params[0]), *batch)

    return parallel.map_rows(program)


def roles(translator: Translator, sides: Sides) -> list[dict[str, float | None]]:
    """For each head, the means over its queries. None is what its kind of attention can't look at."""
    ids = [[sentence.ids for sentence in side] for side in sides]
    # From 1, so that padding belongs to no word.
    words = (
        [[owner + 1 for owner in x.owners] for x in sides[0]],
        [[n + 1 for n in x.as_input().owners] for x in sides[1]],
    )
    sums = _by_head(translator.run(_roles_program(translator.models[0]), [*ids, *words], None, SHORTEST_FORCED)).sum(0)
    lacking = {"encoder": (), "decoder": ("next_word", "end_token"), "cross": ("previous_word", "next_word")}
    return [
        {role: None if role in lacking[head.kind] else x / queries for role, x in zip(ROLES, totals, strict=True)}
        for head, (*totals, queries) in zip(all_heads(translator), sums.tolist(), strict=True)
    ]


@lru_cache(64)
def _roles_program(model: Seq2Seq) -> Callable:
    def sums(weights: Array, queries: Array, keys: Array) -> Array:
        """[batch, layer, head, measure], from the number of the word that each query and each key belongs to."""
        queries, keys = queries[:, None, None, :, None], keys[:, None, None, None, :]
        is_end = keys == keys.max(axis=-1, keepdims=True)
        previous, following = weights * (keys == queries - 1), weights * ((keys == queries + 1) & ~is_end)
        measures = previous, following, weights * is_end, entr(weights) / np.log(2), weights
        return jnp.stack([jnp.sum(x, axis=(-2, -1), where=queries > 0) for x in measures], axis=-1)

    def program(params: list[Params], batch: tuple[Array, ...]) -> dict[str, Array]:
        source, target = batch[2:]
        axes = {"encoder": (source, source), "decoder": (target, target), "cross": (target, source)}
        return {kind: sums(x, *axes[kind]) for kind, x in attention_weights(model, params[0], *batch[:2]).items()}

    return parallel.map_rows(program)


def pruning_curves(
    translator: Translator,
    order: list[Head],
    sources: list[str],
    scorer: Scorer,
    points: int,
    random_orders: int,
    beam: int,
) -> list[dict[str, Any]]:
    """BLEU with none of the heads masked, then the first 1 / `points` of `order`, and so on; and at random."""
    rng, always = np.random.default_rng(0), heads_named(translator.settings.mask_heads)
    shuffled = [[order[i] for i in rng.permutation(len(order))] for _ in range(random_orders)]

    @lru_cache(None)
    def bleu(heads: frozenset[Head]) -> float:
        return scorer.scores(translator.translate(sources, beam=beam, mask_heads=[*always, *heads]))["bleu"]

    curve = []
    for count in sorted({len(order) * point // points for point in range(points)}):
        by_importance, *at_random = (bleu(frozenset(each[:count])) for each in (order, *shuffled))
        log.info(f"{count} of {len(order)} heads pruned: BLEU {by_importance:.2f}")
        curve.append({"pruned": count, "by_importance": by_importance, "at_random": at_random})
    return curve
