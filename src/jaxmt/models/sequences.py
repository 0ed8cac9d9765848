"""What a row of ids says about itself: sentence boundaries, positions and attention masks.

A row holds one sentence or several, each ending in EOS, and then padding.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxmt.tokens import EOS, PAD

Ids = Int[Array, "batch length"]
Positions = Int[Array, "batch length"] | None
Vectors = Float[Array, "batch length width"]
Heads = Float[Array, "batch heads length size"]


def previous_tokens(ids: Ids) -> Ids:
    """The decoder's input. Every sentence starts from EOS, in a packed row the one before it."""
    return jnp.pad(ids[:, :-1], ((0, 0), (1, 0)), constant_values=EOS)


def sentence_numbers(ids: Ids) -> Ids:
    """Which sentence of its row each token belongs to, from 1; 0 for padding."""
    return jnp.where(ids == PAD, 0, jnp.cumsum(previous_tokens(ids) == EOS, axis=1))


def token_positions(ids: Ids) -> Ids:
    """Each token's position within its own sentence, from 0."""
    index = jnp.arange(ids.shape[1])
    return index - lax.cummax(jnp.where(previous_tokens(ids) == EOS, index, 0), axis=1)


def same_sentence(queries: Ids, keys: Ids) -> Bool[Array, "batch 1 queries keys"]:
    return sentence_numbers(queries)[:, None, :, None] == sentence_numbers(keys)[:, None, None, :]


def causal(length: int) -> Bool[Array, "length length"]:
    return jnp.tri(length, dtype=bool)
