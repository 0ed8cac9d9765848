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
class SearchSteps(Generic[State, Result]):
    """A kind of search, as four functions. States and results are trees of arrays [rows, ...]."""

    start: Callable[[PyTree], State]
    """Makes the first state of some sentences, from their rows of the inputs."""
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
    """The index of each row's sentence. A free row has an index that is out of range."""
    taken: Int[Array, ""]
    """How many sentences have left the queue."""
    results: PyTree
    """These have one row for each sentence."""


def decode_all(
    search: SearchSteps[State, Result],
    inputs: PyTree,
    is_wanted: Bool[Array, "sentences"],
    rows: int,
    length: int,
) -> Result:
    """Run a search on each wanted sentence until it is no longer active.

    Args:
        search: The kind of search.
        inputs: What `search.start` needs, as arrays [sentences, ...].
        is_wanted: False for the sentences to skip.
        rows: How many sentences to decode at once.
        length: The most steps to take. A sentence that is still active then is given up.

    Returns:
        The results of all sentences. One that was skipped or given up has that of a first state.
    """
    no_sentence = len(is_wanted)
    rows = min(rows, len(is_wanted))
    group = max(1, rows // ROWS_PER_REFILL_ROW)
    queue_length = is_wanted.sum()
    (queue,) = jnp.nonzero(is_wanted, size=len(is_wanted) + group, fill_value=no_sentence)

    @jax.jit  # It is then traced only once.
    def start(sentences: Int[Array, "group"]) -> State:
        return search.start(jax.tree.map(lambda x: x.at[sentences].get(mode="clip"), inputs))

    def can_refill(pool: Pool) -> Array:
        free_rows = jnp.sum(pool.sentences == no_sentence)
        return (pool.taken < queue_length) & (free_rows >= group)

    def refill(pool: Pool) -> Pool:
        """Start the queue's next sentences in free rows."""
        (free,) = jnp.nonzero(pool.sentences == no_sentence, size=group)
        sentences = lax.dynamic_slice_in_dim(queue, pool.taken, group)
        return pool._replace(
            state=jax.tree.map(partial(_set_rows, free), pool.state, start(sentences)),
            sentences=pool.sentences.at[free].set(sentences),
            taken=pool.taken + group,
        )

    def has_work(pool: Pool) -> Array:
        return (pool.taken < queue_length) | jnp.any(pool.sentences != no_sentence)

    def step(pool: Pool) -> Pool:
        """Refill the pool, advance every row, and store the results of the rows that end."""
        pool = lax.while_loop(can_refill, refill, pool)
        state = search.advance(pool.state, pool.positions)
        positions = pool.positions + 1
        is_active = search.is_active(state, positions)
        stays = (pool.sentences != no_sentence) & is_active & (positions < length)
        finished = jnp.where(is_active, no_sentence, pool.sentences)
        return Pool(
            state=state,
            positions=jnp.where(stays, positions, 0),
            sentences=jnp.where(stays, pool.sentences, no_sentence),
            taken=pool.taken,
            results=jax.tree.map(partial(_set_rows, finished), pool.results, search.result(state)),
        )

    # The compiler drops all of this that is not read: the pool starts as zeros, with no sentence.
    first = start(queue[:group])
    empty = Pool(
        state=jax.tree.map(lambda x: jnp.zeros_like(x, shape=(rows, *x.shape[1:])), first),
        positions=jnp.zeros(rows, int),
        sentences=jnp.full(rows, no_sentence),
        taken=jnp.zeros((), int),
        results=jax.tree.map(lambda x: x[:1].repeat(len(is_wanted), axis=0), search.result(first)),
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
    return jax.tree.map(lambda x: x.reshape(len(padded), *x.shape[2:])[: len(source)], encoded)
