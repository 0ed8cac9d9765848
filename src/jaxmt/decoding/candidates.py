"""Finds a beam's best continuations without sorting the vocabulary, which costs more than a step.

The vocabulary is cut into blocks. The best n tokens lie within the n blocks that have the best
maxima, so only those are sorted. The logits are read twice and never copied.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PyTree

from jaxmt.decoding.constraint import Constraint


class Candidates(NamedTuple):
    """Hypotheses that are extended by one token, the most probable first."""

    log_probs: Float[Array, "batch count"]
    parents: Int[Array, "batch count"]
    """The beam that each extends."""
    words: Int[Array, "batch count"]


def take(tree: PyTree, indices: Int[Array, "batch n"]) -> PyTree:
    """Pick along the second axis of each array, separately for each sentence."""
    rows = jnp.arange(len(indices))[:, None]
    return jax.tree.map(lambda x: x.at[rows, indices].get(mode="promise_in_bounds"), tree)


def best_candidates(
    log_probs: Float[Array, "batch beams"],
    logits: Float[Array, "batch beams vocab"],
    constraint: Constraint,
    rules: Int[Array, "batch beams"],
    count: int,
) -> Candidates:
    """Return the `count` largest of `log_probs + log_softmax(logits)` that the rules allow."""
    batch = len(logits)
    blocks = in_blocks(logits)
    size = blocks.shape[-1]
    kinds = np.pad(constraint.kinds, (0, -len(constraint.kinds) % size)).reshape(-1, size)

    # A candidate's log-probability is its logit plus its beam's offset.
    maxima = blocks.max(axis=-1)
    peak = maxima.max(axis=-1)
    offsets = log_probs - peak - jnp.log(jnp.exp(logits - peak[..., None]).sum(axis=-1))

    maxima = _allowed_maxima(blocks, maxima, constraint.allowed[:, kinds], rules)
    totals = (maxima + offsets[..., None]).reshape(batch, -1)
    _, chosen = lax.top_k(totals, min(count, totals.shape[1]))
    parents, block = jnp.divmod(chosen, len(kinds))

    words = block[..., None] * size + jnp.arange(size)
    word_kinds = jnp.asarray(kinds)[block]
    is_allowed = jnp.asarray(constraint.allowed)[take(rules, parents)[..., None], word_kinds]
    values = take(blocks.reshape(batch, -1, size), chosen) + take(offsets, parents)[..., None]
    values, places = lax.top_k(jnp.where(is_allowed, values, -jnp.inf).reshape(batch, -1), count)
    return Candidates(values, take(parents, places // size), take(words.reshape(batch, -1), places))


def in_blocks(logits: Float[Array, "... vocab"]) -> Float[Array, "... blocks size"]:
    """Cut the vocabulary into blocks, of the size from 16 to 48 that needs the least padding."""
    *batch, vocab = logits.shape
    size = min(range(48, 15, -1), key=lambda size: -vocab % size)
    padding = [(0, 0)] * len(batch) + [(0, -vocab % size)]
    return jnp.pad(logits, padding, constant_values=-jnp.inf).reshape(*batch, -1, size)


def _allowed_maxima(
    blocks: Float[Array, "batch beams blocks size"],
    maxima: Float[Array, "batch beams blocks"],
    allowed: np.ndarray,
    rules: Int[Array, "batch beams"],
) -> Float[Array, "batch beams blocks"]:
    """Return each block's best logit among the tokens that `allowed[rule, block]` marks.

    Under every rule, all but a few blocks are allowed or banned whole. Only those few are read.
    """
    is_mixed = (allowed.any(axis=2) & ~allowed.all(axis=2)).any(axis=0)
    mixed = np.flatnonzero(is_mixed)
    maxima = jnp.where(jnp.asarray(allowed[:, :, 0])[rules], maxima, -jnp.inf)
    within = jnp.where(jnp.asarray(allowed[:, mixed])[rules], blocks[:, :, mixed], -jnp.inf)
    return maxima.at[..., mixed].set(within.max(axis=-1))
