"""Decoding a Transformer one token at a time: the same layers, with attention that remembers its keys and values.

The beams take the place of a sentence's positions, so they share one copy of the source. A few beams also share one
cache, in which entries never move: each sees its own history through a mask, so reordering the beams costs one small
mask. That work grows with the square of the beams, so many beams get a cache each.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from jaxmt.kernels.numerics import barrier
from jaxmt.models.attention import Keys, MultiHeadAttention, Positions, Values
from jaxmt.models.base import DecoderState
from jaxmt.models.sequences import Ids, Pattern, Vectors
from jaxmt.part import Part
from jaxmt.tokens import PAD

MOST_SHARING_BEAMS = 16
SHARED, PER_BEAM = "cache", "beam_cache"
"""Flax collections of arrays [batch, ...] and [batch, beams, ...]. A layer of your own may keep state in the second."""


class _Cached(MultiHeadAttention):
    """Keys are stored transposed, because XLA's CPU product would do that again at every step."""

    def read(self, collection: str) -> tuple[Keys, Values]:
        return self.get_variable(collection, "key_columns").swapaxes(-2, -1), self.get_variable(
            collection, "values"
        )

    def write(self, collection: str, key_columns: Array, values: Values) -> None:
        self.put_variable(collection, "key_columns", key_columns)
        self.put_variable(collection, "values", values)


class CachedCrossAttention(_Cached):
    def __call__(self, x: Vectors, memory: Vectors, *pattern: Any) -> Vectors:
        if self.has_variable(SHARED, "values"):
            return super().__call__(x, memory, *pattern)
        keys, values = super().project(memory, Pattern(*pattern).positions)
        self.write(
            SHARED, *map(barrier, (keys.swapaxes(-2, -1), values))
        )  # or XLA transposes them at each step
        return x

    def project(self, memory: Vectors, positions: Positions) -> tuple[Keys, Values]:
        return self.read(SHARED)


class CachedSelfAttention(_Cached):
    def __call__(self, x: Vectors, memory: Vectors, *pattern: Any) -> Vectors:
        wide = x.shape[1] > MOST_SHARING_BEAMS
        if wide:  # each beam is a sentence of one position
            x, memory = x[:, :, None], memory[:, :, None]
        if self.has_variable(PER_BEAM if wide else SHARED, "values"):
            x = super().__call__(x, memory, *pattern)
        else:
            positions = Pattern(*pattern).positions
            keys, values = (
                jnp.zeros(
                    (*like.shape[:-2], positions.key_positions.shape[-1], like.shape[-1]),
                    like.dtype,
                )
                for like in super().project(memory, positions)
            )
            self.write(PER_BEAM if wide else SHARED, keys.swapaxes(-2, -1), values)
        return x[:, :, 0] if wide else x

    def project(self, memory: Vectors, positions: Positions) -> tuple[Keys, Values]:
        collection = PER_BEAM if self.has_variable(PER_BEAM, "values") else SHARED
        keys, values = super().project(memory, positions)
        slot = positions.query_positions.reshape(()) * keys.shape[-2]
        self.write(
            collection,
            lax.dynamic_update_slice_in_dim(
                self.get_variable(collection, "key_columns"), keys.swapaxes(-2, -1), slot, -1
            ),
            lax.dynamic_update_slice_in_dim(
                self.get_variable(collection, "values"), values, slot, -2
            ),
        )
        return self.read(collection)


def start(model: Any, memory: Any, beams: int, length: int) -> DecoderState:
    """A pass with no caches makes them. All else that it computes is unused, and the compiler drops it."""
    batch, slots = len(memory.source), length * (1 if beams > MOST_SHARING_BEAMS else beams)
    empty = DecoderState((memory, {}), (jnp.zeros((batch, beams, slots), bool), {}))
    made = step(model, empty, jnp.zeros((batch, beams), jnp.int32), jnp.int32(0))[1]
    return DecoderState(made.shared, jax.tree.map(jnp.zeros_like, made.per_beam))


def step(
    model: Any, state: DecoderState, previous: Ids, position: Int[Array, ""]
) -> tuple[Vectors, DecoderState]:
    (memory, shared), (history, per_beam) = state
    beams, slots = previous.shape[1], jnp.arange(history.shape[2])
    now, wide = jnp.full((1, 1, 1, 1), position), beams > MOST_SHARING_BEAMS
    history = history | (
        slots == (position if wide else position * beams + jnp.arange(beams)[:, None])
    )
    if wide:
        within = Pattern(history[:, :, None, None], None, Positions(now, slots[None, None, None]))
    else:
        within = Pattern(history[:, None], None, Positions(now, slots[None, None, None] // beams))
    source = jnp.arange(memory.source.shape[1])[None, None, None]
    across = Pattern((memory.source != PAD)[:, None, None], None, Positions(now, source))

    cached = model.clone(
        name=None,
        self_attention=Part(CachedSelfAttention, **model.self_attention.options),
        cross_attention=Part(CachedCrossAttention, **model.cross_attention.options),
    )
    variables = {"params": model.variables["params"], SHARED: shared, PER_BEAM: per_beam}
    arguments = previous, now[0, 0], within, memory.encoded, across
    hidden, written = cached.apply(
        variables, *arguments, method="decode_tokens", mutable=[SHARED, PER_BEAM]
    )
    return hidden, DecoderState((memory, written[SHARED]), (history, written[PER_BEAM]))
