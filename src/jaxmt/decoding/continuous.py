"""Continuous batching: the decoding loop of every kind of search.

A plain loop carries each batch until its slowest sentence ends. Here the sentences wait in a queue,
and a fixed *pool* of rows works through it. When a row's sentence ends, the next one takes its
place, so each row stands at its own position. No row's result depends on the others.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, PyTree

State = TypeVar("State")
Result = TypeVar("Result")

ROWS_PER_REFILL_ROW = 16
"""A pool is refilled a sixteenth at a time, since an accelerator is slow at one row at a time."""


@dataclass(frozen=True)
class Decoder(Generic[State, Result]):
    """A kind of search, as four functions. States and results are trees of arrays [rows, ...]."""

    start: Callable[[Int[Array, "rows"], int], State]
    """Makes the first state of the sentences with these indices, with room for so many tokens."""
    advance: Callable[[State, Int[Array, "rows"]], State]
    """Adds a token to each row, at that row's position."""
    is_active: Callable[[State, Int[Array, "rows"]], Bool[Array, "rows"]]
    """Says which rows need more steps, given how many they have taken."""
    result: Callable[[State], Result]


class Pool(NamedTuple):
    """The state of the loop."""

    state: PyTree
    positions: Int[Array, "rows"]
    """A free row stands at 0, where its next sentence starts."""
    sentences: Int[Array, "rows"]
    """The index of each row's sentence. A free row has the number of sentences, which is none."""
    taken: Int[Array, ""]
    """How many sentences have left the queue."""
    results: PyTree
    """These have one row for each sentence."""


def decode_all(
    decoder: Decoder[State, Result], is_wanted: Bool[Array, "sentences"], rows: int, length: int
) -> Result:
    """Run a search on each wanted sentence until it is no longer active.

    Args:
        decoder: The search.
        is_wanted: False for the sentences to skip.
        rows: How many sentences to decode at once.
        length: The most steps to take. A sentence that is still active then is given up.

    Returns:
        The results of all sentences. One that was skipped or given up has that of its first state.
    """
    none = len(is_wanted)
    count = is_wanted.sum()
    rows = min(rows, none)
    group = max(1, rows // ROWS_PER_REFILL_ROW)
    (queue,) = jnp.nonzero(is_wanted, size=none + group, fill_value=none)

    def can_refill(pool: Pool) -> Array:
        return (pool.taken < count) & (jnp.sum(pool.sentences == none) >= group)

    def refill(pool: Pool) -> Pool:
        (free,) = jnp.nonzero(pool.sentences == none, size=group)
        sentences = lax.dynamic_slice_in_dim(queue, pool.taken, group)
        fresh = decoder.start(jnp.minimum(sentences, none - 1), length)
        return pool._replace(
            state=jax.tree.map(partial(_set_rows, free), pool.state, fresh),
            sentences=pool.sentences.at[free].set(sentences),
            taken=pool.taken + group,
        )

    def has_work(pool: Pool) -> Array:
        return (pool.taken < count) | jnp.any(pool.sentences != none)

    def step(pool: Pool) -> Pool:
        pool = lax.while_loop(can_refill, refill, pool)
        state = decoder.advance(pool.state, pool.positions)
        positions = pool.positions + 1
        is_active = decoder.is_active(state, positions)
        stays = (pool.sentences != none) & is_active & (positions < length)
        finished = jnp.where(is_active, none, pool.sentences)
        return Pool(
            state=state,
            positions=jnp.where(stays, positions, 0),
            sentences=jnp.where(stays, pool.sentences, none),
            taken=pool.taken,
            results=jax.tree.map(partial(_set_rows, finished), pool.results, decoder.result(state)),
        )

    # The compiler drops all of this that is not read: the pool starts as zeros, with no sentence.
    first = decoder.start(jnp.arange(none), length)
    empty = Pool(
        state=jax.tree.map(lambda x: jnp.zeros_like(x[:rows]), first),
        positions=jnp.zeros(rows, int),
        sentences=jnp.full(rows, none),
        taken=jnp.zeros((), int),
        results=decoder.result(first),
    )
    return lax.while_loop(has_work, step, empty).results


def _set_rows(rows: Int[Array, "n"], x: Array, new: Array) -> Array:
    """Replace some rows of `x`. An index that is out of range is ignored."""
    return x.at[rows].set(new, mode="drop")


def encode_in_groups(encode: Callable[[Array], PyTree], source: Array, rows: int) -> PyTree:
    """Encode `rows` sentences at a time, and spend nothing on a group of only padding."""
    if len(source) <= rows:
        return encode(source)
    padded = jnp.pad(source, ((0, -len(source) % rows), (0, 0)))
    groups = padded.reshape(-1, rows, source.shape[1])
    encode = jax.jit(encode)  # It is then traced only once.
    shapes = jax.eval_shape(encode, groups[0])

    def skip(group: Array) -> PyTree:
        return jax.tree.map(jnp.zeros_like, shapes)

    encoded = lax.map(lambda group: lax.cond(group.any(), encode, skip, group), groups)
    return jax.tree.map(lambda x: x.reshape(len(padded), *x.shape[2:]), encoded)
