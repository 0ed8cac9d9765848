"""The key-value cache, with which a Transformer decodes one token at a time.

An earlier token's keys and values never change, so search computes them once and keeps them. The
attention modules call `update` in the same order in every pass, so a cache is a list with one entry
for each call. A cache object serves one pass. Between passes, its arrays are in a `DecoderState`:

    state = PlainCache.start(...)
    for each position:
        cache = PlainCache(state, position)
        run the layers with cache.pattern()
        state = cache.next_state()

`PlainCache` is the simplest layout. decoding/shared_cache.py has a faster one.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxmt.models.sequences import Pattern, Positions


class DecoderState(NamedTuple):
    """What a decoder carries from one step of search to the next.

    Attributes:
        shared: Arrays [batch, ...] that all hypotheses of a sentence read.
        per_beam: Arrays [batch, beams, ...], which follow their hypothesis when search reorders
            the beams.
    """

    shared: PyTree
    per_beam: PyTree


class Entry(NamedTuple):
    """The keys and values of one attention module."""

    keys: Float[Array, "... heads slots key_size"]
    values: Float[Array, "... heads slots value_size"]


class Shared(NamedTuple):
    """The part of a cache's state that all hypotheses of a sentence share."""

    memory: PyTree
    """The result of the model's `encode`."""
    cross_attention: list[Entry]
    self_attention: Sequence[Entry] = ()
    """A layout may keep these here, or with each beam."""


class PerBeam(NamedTuple):
    """The part of a cache's state that follows its hypothesis."""

    visible: Bool[Array, "batch beams slots"]
    """True at the slots that hold this hypothesis's tokens so far."""
    self_attention: Sequence[Entry] = ()


class Recorder:
    """A cache that only notes what it is given. A first pass uses it to fill the real cache."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []

    def update(self, keys: Array, values: Array) -> Entry:
        """Note the keys and values, and return them."""
        self.entries.append(Entry(keys, values))
        return self.entries[-1]


class SourceCache:
    """The cache of cross-attention, whose keys and values are the same at every step."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries = iter(entries)

    def update(self, keys: Array, values: Array) -> Entry:
        """Return the next stored entry. The arguments are unused, so the compiler drops them."""
        return next(self._entries)


class PlainCache:
    """The cache of self-attention for one step. Each hypothesis is a row, with its own entries.

    An entry has one slot for each target position. In a decoder-only model, the source's keys and
    values stand before those slots as a *prefix*, and the model widens `pattern()` to cover them.

    Args:
        state: The result of `start`, or of `next_state` at the step before.
        position: This step's position: one number, or one for each sentence.
    """

    def __init__(self, state: DecoderState, position: Int[Array, "#batch"]) -> None:
        self.shared: Shared = state.shared
        self.per_beam: PerBeam = state.per_beam
        self.position = jnp.reshape(position, -1)
        self.batch, self.beams, self.slots = self.per_beam.visible.shape
        self.visible = self.per_beam.visible | self._new_slots()
        self.updated: list[Entry] = []

    @classmethod
    def start(
        cls, memory: PyTree, prefix: list[Entry], cross: list[Entry], beams: int, length: int
    ) -> DecoderState:
        """Make the state before the first step.

        Args:
            memory: The result of the model's `encode`, which is only carried along.
            prefix: One entry for each call of self-attention. They may have no slots.
            cross: One entry for each call of cross-attention.
            beams: The number of hypotheses for each sentence.
            length: The number of target tokens to make room for.

        Returns:
            The state.
        """

        def for_each_beam(x: Array) -> Array:
            return jnp.repeat(with_room(x, length)[:, None], beams, axis=1)

        visible = jnp.zeros((batch_size(memory), beams, length), bool)
        entries = jax.tree.map(for_each_beam, prefix)
        return DecoderState(Shared(memory, cross), PerBeam(visible, entries))

    def update(self, keys: Array, values: Array) -> Entry:
        """Write this step's keys and values to their slots, and return those of all slots."""
        call = len(self.updated)
        old = jax.tree.map(self._merge_beams, self.per_beam.self_attention[call])
        prefix_length = old.keys.shape[-2] - self.slots
        slot = prefix_length + self.by_row(self.position)
        new = Entry(write(old.keys, keys, slot, -2), write(old.values, values, slot, -2))
        self.updated.append(new)
        return new

    def next_state(self) -> DecoderState:
        """Return the state for the next step, once every layer has run."""

        def split_beams(x: Array) -> Array:
            return x.reshape(self.batch, self.beams, *x.shape[1:])

        entries = jax.tree.map(split_beams, self.updated)
        return DecoderState(self.shared, PerBeam(self.visible, entries))

    def source_cache(self) -> SourceCache:
        """Return the cache for cross-attention."""
        return SourceCache(jax.tree.map(self.by_row, self.shared.cross_attention))

    def pattern(self) -> Pattern:
        """Let each hypothesis attend to its own tokens, through this cache."""
        mask = self.as_queries(self.visible)[:, None]
        query_positions = self.by_row(self.position)[:, None, None, None]
        key_positions = self._slot_positions()[None, None, None]
        return Pattern(mask, None, Positions(query_positions, key_positions), self)

    def as_queries(self, x: Array) -> Array:
        """Arrange an array [batch, beams, ...] as the layers take it, [rows, queries, ...]."""
        return self._merge_beams(x)[:, None]

    def by_row(self, x: Array) -> Array:
        """Arrange an array [batch, ...] as [rows, ...]. One of length 1 is left to broadcast."""
        if len(x) == 1 and self.batch > 1:
            return x
        return jnp.repeat(x, self.beams, axis=0)

    def _slot_positions(self) -> Int[Array, "slots"]:
        return jnp.arange(self.slots)

    def _new_slots(self) -> Bool[Array, "#batch #beams slots"]:
        """Return True at the slot that each hypothesis writes in this step."""
        return jnp.arange(self.slots) == self.position[:, None, None]

    def _merge_beams(self, x: Array) -> Array:
        return x.reshape(self.batch * self.beams, *x.shape[2:])


def batch_size(tree: PyTree) -> int:
    """Return the length of the first axis of a tree's arrays."""
    return len(jax.tree.leaves(tree)[0])


def with_room(x: Float[Array, "batch heads prefix size"], slots: int) -> Array:
    """Append empty slots to keys or values."""
    return jnp.pad(x, ((0, 0), (0, 0), (0, slots), (0, 0)))


def write(buffer: Array, new: Array, slot: Int[Array, "#rows"], axis: int) -> Array:
    """Write `new` into `buffer` along a negative axis, at one slot or at one for each row."""

    def write_at(buffer: Array, new: Array, slot: Array) -> Array:
        return lax.dynamic_update_slice_in_dim(buffer, new, slot, axis)

    if len(slot) == 1:
        return write_at(buffer, new, slot[0])
    return jax.vmap(write_at)(buffer, new, slot)
