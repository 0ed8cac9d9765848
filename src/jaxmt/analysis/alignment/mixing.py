"""Mixes the heads of each cross-attention layer into one map that suits word alignment."""

from collections.abc import Callable
from functools import lru_cache

import jax.numpy as jnp
from jax.scipy.special import entr
from jaxtyping import Array, Bool, Float

from jaxmt.analysis.value_norms import weights_and_norms
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.system import parallel
from jaxmt.tokens import PAD

SHARPNESS = 4
"""A head or layer that is twice as informative as another counts 2⁴ times as much."""


@lru_cache(64)
def alignment_program(models: tuple[Seq2Seq, ...], members: tuple[int, ...]) -> Callable:
    """Compile a pass that returns maps [layer, target, source] for these members of an ensemble."""

    def program(params: list[Params], batch: tuple[Array, Array]) -> dict[int, Array]:
        source, target = batch
        maps = {}
        for member in members:
            weights, norms = weights_and_norms(models[member], params[member], source, target)
            contributions = jnp.abs(weights["cross"]) * norms["cross"]  # ‖α f(x)‖
            maps[member] = mix_heads(contributions, target != PAD)
        return maps

    return parallel.map_rows(program)


def mix_heads(
    contributions: Float[Array, "batch layers heads target source"],
    is_token: Bool[Array, "batch target"],
) -> Float[Array, "batch layers target source"]:
    """Sum the heads, each weighted by how much its attention depends on the step.

    A head that always looks at one token, or evenly at all, says nothing about alignment. A row of
    the result sums to 1, or is all zeros if no head looks at the source in that step.
    """
    information = jnp.maximum(_mutual_information(contributions, is_token), 1e-9)
    head_weights = (information / information.max(axis=2, keepdims=True)) ** SHARPNESS
    return _normalize_rows(jnp.sum(contributions * head_weights, axis=2))


def _mutual_information(
    contributions: Float[Array, "batch layers heads target source"],
    is_token: Bool[Array, "batch target"],
) -> Float[Array, "batch layers heads 1 1"]:
    """Return each head's mutual information between the step and the source token, in nats."""
    # A step with no weight on the source has no distribution over it, so it is left out.
    looks_at_source = contributions.sum(axis=-1, keepdims=True) > 0
    is_counted = is_token[:, None, None, :, None] & looks_at_source

    def mean_over_steps(values: Array) -> Array:
        return values.mean(axis=3, keepdims=True, where=is_counted)

    distributions = _normalize_rows(contributions)
    terms = entr(mean_over_steps(distributions)) - mean_over_steps(entr(distributions))
    information = terms.sum(axis=-1, keepdims=True)
    return jnp.where(is_counted.any(axis=3, keepdims=True), information, 0)


def _normalize_rows(weights: Array) -> Array:
    """Scale each row to sum to 1. A row of zeros stays as it is."""
    return weights / jnp.maximum(weights.sum(axis=-1, keepdims=True), 1e-30)
