"""A faster cache layout, in which the beams of a sentence share one row.

The beams stand where a sentence's positions do in training, so they share one copy of the source.
They also share one buffer, in which beam b writes position p to slot p × beams + b. Entries never
move: each beam sees its own history through its row of a mask. So reordering the beams copies a
small mask, where `PlainCache` copies every key and value.

Keys are stored transposed, because XLA's CPU matmul would otherwise do that again at every step.
"""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PyTree

from jaxmt.kernels.numerics import barrier
from jaxmt.models.cache import (
    DecoderState,
    Entry,
    PerBeam,
    PlainCache,
    Shared,
    SourceCache,
    batch_size,
    with_room,
    write,
)

MOST_SHARING_BEAMS = 16
"""Attention over a shared buffer grows with the square of the beams, so more get a row each."""


class SharedCache(PlainCache):
    """A cache that gives the results of `PlainCache`, with one row for each sentence."""

    @classmethod
    def start(
        cls, memory: PyTree, prefix: list[Entry], cross: list[Entry], beams: int, length: int
    ) -> DecoderState:
        """Return a state with room for `length` tokens of each beam after the `prefix`."""
        slots = length * beams
        entries = [
            Entry(with_room(keys, slots).mT, with_room(values, slots)) for keys, values in prefix
        ]
        # Without the barriers, XLA would move these transposes into the loop.
        cross = [Entry(barrier(keys.mT), barrier(values)) for keys, values in cross]
        visible = jnp.zeros((batch_size(memory), beams, slots), bool)
        return DecoderState(Shared(memory, cross, entries), PerBeam(visible))

    def update(self, keys: Array, values: Array) -> Entry:
        """Write the beams' keys and values side by side, and return those of all slots."""
        old = self.shared.self_attention[len(self.updated)]
        prefix_length = old.values.shape[-2] - self.slots
        slot = prefix_length + self.position * self.beams
        new = Entry(write(old.keys, keys.mT, slot, -1), write(old.values, values, slot, -2))
        self.updated.append(new)
        return Entry(new.keys.mT, new.values)

    def next_state(self) -> DecoderState:
        """Return the state for the next step. Only the mask belongs to a beam."""
        shared = self.shared._replace(self_attention=self.updated)
        return DecoderState(shared, PerBeam(self.visible))

    def source_cache(self) -> SourceCache:
        """Return the cache for cross-attention."""
        return SourceCache(Entry(keys.mT, values) for keys, values in self.shared.cross_attention)

    def as_queries(self, x: Array) -> Array:
        """Return `x`, since the beams are the queries."""
        return x

    def by_row(self, x: Array) -> Array:
        """Return `x`, since the sentences are the rows."""
        return x

    def _slot_positions(self) -> Int[Array, "slots"]:
        return jnp.arange(self.slots) // self.beams

    def _new_slots(self) -> Bool[Array, "#batch beams slots"]:
        slot = self.position[:, None] * self.beams + jnp.arange(self.beams)
        return jnp.arange(self.slots) == slot[..., None]


def fastest_layout(beams: int) -> type[PlainCache]:
    """Return the cache layout that search uses for this many beams."""
    return SharedCache if beams <= MOST_SHARING_BEAMS else PlainCache
