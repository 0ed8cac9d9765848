"""The best few continuations of a beam, without sorting the vocabulary, which would cost more than the model.

The best n words lie within the n blocks of words that have the best maxima, so only those are sorted.
The logits are read twice and never copied.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxmt.tokens import EOS


def take(tree: Any, indices: Int[Array, "batch n"]) -> Any:
    """Picks along the second axis, separately for each sentence."""
    rows = jnp.arange(len(indices))[:, None]
    return jax.tree.map(lambda x: x.at[rows, indices].get(mode="promise_in_bounds"), tree)


def best_candidates(
    log_probs: Float[Array, "batch beams"],
    logits: Float[Array, "batch beams vocab"],
    banned: Bool[np.ndarray, "vocab"],
    must_end: Bool[Array, "batch"],
    count: int,
) -> tuple[Array, Array, Array]:
    """The `count` largest of log_probs + log_softmax(logits): their values, beams and words."""
    batch, beams, vocab = logits.shape
    size = min(range(48, 15, -1), key=lambda size: -vocab % size)  # a divisor if there is one, to spare the padding
    padding = -vocab % size
    logits = jnp.pad(logits, ((0, 0), (0, 0), (0, padding)), constant_values=-jnp.inf)
    blocks, banned = logits.reshape(batch, beams, -1, size), np.pad(banned, (0, padding)).reshape(-1, size)
    maxima = blocks.max(axis=-1)
    peak = maxima.max(axis=-1)
    offsets = log_probs - peak - jnp.log(jnp.exp(logits - peak[..., None]).sum(axis=-1))

    spoilt = np.flatnonzero(banned.any(axis=1))
    maxima = maxima.at[..., spoilt].set(jnp.where(banned[spoilt], -jnp.inf, blocks[:, :, spoilt]).max(axis=-1))
    ending = jnp.where(jnp.arange(len(banned)) == EOS // size, logits[..., EOS, None], -jnp.inf)
    maxima = jnp.where(must_end[:, None, None], ending, maxima) + offsets[..., None]
    _, chosen = lax.top_k(maxima.reshape(batch, -1), min(count, beams * len(banned)))

    parents, block = jnp.divmod(chosen, len(banned))
    words = block[..., None] * size + jnp.arange(size)
    allowed = jnp.where(must_end[:, None, None], words == EOS, ~jnp.asarray(banned)[block])
    values = take(blocks.reshape(batch, -1, size), chosen) + take(offsets, parents)[..., None]
    values, places = lax.top_k(jnp.where(allowed, values, -jnp.inf).reshape(batch, -1), count)
    return values, take(parents, places // size), take(words.reshape(batch, -1), places)
