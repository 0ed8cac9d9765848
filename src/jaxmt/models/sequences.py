"""Positions and attention masks, derived from the ids alone.

A row of ids holds one sentence or several ("packing"), each ending in EOS, and then padding:

    ids                5 6 EOS 7 EOS PAD
    sentence_numbers   1 1 1   2 2   0
    token_positions    0 1 2   0 1   (any)
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxmt.tokens import EOS, PAD

Ids = Int[Array, "batch length"]
Vectors = Float[Array, "batch length width"]


def previous_tokens(ids: Ids) -> Ids:
    """Shift a target to the right by one, which gives the decoder's input.

    Args:
        ids: Rows of sentences.

    Returns:
        The token before each. Every sentence starts from EOS: in a packed row, its neighbour's.
    """
    return jnp.pad(ids[:, :-1], ((0, 0), (1, 0)), constant_values=EOS)


def sentence_numbers(ids: Ids) -> Ids:
    """Return which sentence of its row each token belongs to, from 1, and 0 for padding."""
    return jnp.where(ids == PAD, 0, jnp.cumsum(previous_tokens(ids) == EOS, axis=1))


def token_positions(ids: Ids) -> Ids:
    """Return each token's position within its own sentence, from 0."""
    index = jnp.arange(ids.shape[1])
    starts = jnp.where(previous_tokens(ids) == EOS, index, 0)
    return index - lax.cummax(starts, axis=1)


class Positions(NamedTuple):
    """The positions of queries and keys. Their difference broadcasts to the attention scores."""

    query_positions: Int[Array, "#*batch #queries 1"]
    key_positions: Int[Array, "#*batch 1 keys"]


class Cache(Protocol):
    """Keeps keys and values from one step of search to the next. See cache.py."""

    def update(self, keys: Array, values: Array) -> tuple[Array, Array]:
        """Take this step's keys and values, and return all those that its queries may need."""


class Pattern(NamedTuple):
    """All that an attention module needs besides its inputs: `attention(x, memory, *pattern)`.

    Attributes:
        mask: True where a query may attend to a key.
        bias: Numbers to add to the scores, or None.
        positions: Where the queries and keys stand in their sentences.
        cache: In search, the keys and values of the earlier steps. Otherwise None.
    """

    mask: Bool[Array, "batch 1 queries keys"]
    bias: Float[Array, "batch heads queries keys"] | None
    positions: Positions
    cache: Cache | None = None


def attention_pattern(queries: Ids, keys: Ids, causal: bool = False) -> Pattern:
    """Let each token attend to the keys of its own sentence.

    Between a target and its source, the nth sentence of one goes with the nth of the other. Padding
    attends to padding. With `causal`, a token sees no later one (Vaswani §3.2.3).
    """
    query_sentences = sentence_numbers(queries)[:, None, :, None]
    key_sentences = sentence_numbers(keys)[:, None, None, :]
    mask = query_sentences == key_sentences
    if causal:
        mask &= jnp.tri(queries.shape[1], dtype=bool)
    query_positions = token_positions(queries)[:, None, :, None]
    key_positions = token_positions(keys)[:, None, None, :]
    return Pattern(mask, None, Positions(query_positions, key_positions))


def with_bias(pattern: Pattern, position_bias: Callable[[Array, Array], Array] | None) -> Pattern:
    """Return the pattern with the bias that a module, if any, computes from its positions."""
    if position_bias is None:
        return pattern
    return pattern._replace(bias=position_bias(*pattern.positions))
