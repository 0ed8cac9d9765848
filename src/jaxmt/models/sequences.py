"""What a row of ids says about itself: sentence boundaries, positions and attention masks.

A row holds one sentence or several, each ending in EOS, and then padding.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxmt.models.attention import Positions
from jaxmt.tokens import EOS, PAD

Ids = Int[Array, "batch length"]
Vectors = Float[Array, "batch length width"]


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


class Pattern(NamedTuple):
    """Who may attend to whom, and where they stand: the last three arguments of `MultiHeadAttention`."""

    mask: Bool[Array, "batch 1 queries keys"]
    bias: Float[Array, "batch heads queries keys"] | None
    positions: Positions

    def biased(self, position_bias: Callable[..., Array] | None) -> "Pattern":
        return self._replace(bias=position_bias(*self.positions)) if position_bias else self


def attention_pattern(queries: Ids, keys: Ids, causal: bool = False) -> Pattern:
    """A token attends within its own sentence. Vaswani §3.2.3: in the decoder, only to positions up to its own."""
    mask = sentence_numbers(queries)[:, None, :, None] == sentence_numbers(keys)[:, None, None, :]
    if causal:
        mask &= jnp.tri(queries.shape[1], dtype=bool)
    return Pattern(
        mask,
        None,
        Positions(
            token_positions(queries)[:, None, :, None], token_positions(keys)[:, None, None, :]
        ),
    )
