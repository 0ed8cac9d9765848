"""The best few continuations of a beam, without sorting the vocabulary, which would cost more than the model.

The best n words lie within the n blocks of words that have the best maxima, so only those are sorted.
The logits are read twice and never copied.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxmt.decoding.utf8_constraint import Utf8Constraint


def take(tree: Any, indices: Int[Array, "batch n"]) -> Any:
    """Picks along the second axis, separately for each sentence."""
    rows = jnp.arange(len(indices))[:, None]
    return jax.tree.map(lambda x: x.at[rows, indices].get(mode="promise_in_bounds"), tree)


def best_candidates(
    log_probs: Float[Array, "batch beams"],
    logits: Float[Array, "batch beams vocab"],
    spelling: Utf8Constraint,
    rules: Int[Array, "batch beams"],
    count: int,
) -> tuple[Array, Array, Array]:
    """The `count` largest of log_probs + log_softmax(logits) that the rules allow: their values, beams and words."""
    batch, beams, vocab = logits.shape
    size = min(
        range(48, 15, -1), key=lambda size: -vocab % size
    )  # a divisor if there is one, to spare the padding
    padding = -vocab % size
    logits = jnp.pad(logits, ((0, 0), (0, 0), (0, padding)), constant_values=-jnp.inf)
    blocks, kinds = (
        logits.reshape(batch, beams, -1, size),
        np.pad(spelling.kinds, (0, padding)).reshape(-1, size),
    )
    maxima = blocks.max(axis=-1)
    peak = maxima.max(axis=-1)
    offsets = log_probs - peak - jnp.log(jnp.exp(logits - peak[..., None]).sum(axis=-1))

    # Under any rule, all but a few blocks are allowed or banned whole.
    by_block = spelling.allowed[:, kinds]
    mixed = np.flatnonzero((by_block.any(axis=2) & ~by_block.all(axis=2)).any(axis=0))
    maxima = jnp.where(jnp.asarray(by_block[:, :, 0])[rules], maxima, -jnp.inf)
    within = jnp.where(jnp.asarray(by_block[:, mixed])[rules], blocks[:, :, mixed], -jnp.inf)
    maxima = maxima.at[..., mixed].set(within.max(axis=-1)) + offsets[..., None]
    _, chosen = lax.top_k(maxima.reshape(batch, -1), min(count, beams * len(kinds)))

    parents, block = jnp.divmod(chosen, len(kinds))
    words = block[..., None] * size + jnp.arange(size)
    allowed = jnp.asarray(spelling.allowed)[
        take(rules, parents)[..., None], jnp.asarray(kinds)[block]
    ]
    values = take(blocks.reshape(batch, -1, size), chosen) + take(offsets, parents)[..., None]
    values, places = lax.top_k(jnp.where(allowed, values, -jnp.inf).reshape(batch, -1), count)
    return values, take(parents, places // size), take(words.reshape(batch, -1), places)
