"""A decoding loop that spends little on finished sentences or on unused length.

Shapes are fixed. So a plain loop would carry the whole batch, with room for the longest translation
allowed, until its slowest sentence ends. Here the whole batch runs with room for a usual
translation only. The stragglers then finish in small groups with full room. The results are equal.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

State = TypeVar("State")
Result = TypeVar("Result")

GROUPS = 4
"""A group of stragglers has this fraction of the batch's rows."""


def usual_translation_length(source: Array) -> int:
    """Return the number of steps within which most translations of a batch end."""
    return source.shape[1] * 5 // 4


def run_in_stages(
    start: Callable[[int], State],
    advance: Callable[[State, Array], State],
    is_active: Callable[[State], Bool[Array, "batch"]],
    result: Callable[[State], Result],
    usual_length: int,
    length: int,
) -> Result:
    """Advance every row until it is no longer active.

    Args:
        start: Makes the first state with room for a given length, as a tree of arrays [batch, ...].
        advance: Takes the step at a position. It must not change an inactive row's result.
        is_active: Says which rows need more steps.
        result: Takes the results, arrays [batch, ...], out of a state.
        usual_length: The room in the first stage.
        length: The most steps that any row takes.

    Returns:
        The results of all rows.
    """

    def run(state: State, position: Array | int, end: int, leave: int) -> tuple[State, Array]:
        """Step up to the position `end`, or until at most `leave` rows are active."""

        def goes_on(loop: tuple[State, Array]) -> Array:
            state, position = loop
            return (position < end) & (is_active(state).sum() > leave)

        def step(loop: tuple[State, Array]) -> tuple[State, Array]:
            state, position = loop
            return advance(state, position), position + 1

        return lax.while_loop(goes_on, step, (state, jnp.asarray(position)))

    full_shapes = jax.eval_shape(partial(start, length))
    group_size = len(jax.tree.leaves(full_shapes)[0]) // GROUPS
    if group_size < 2:
        state, _ = run(start(length), 0, length, leave=0)
        return result(state)

    first_length = min(usual_length, length)
    state, position = run(start(first_length), 0, first_length, leave=group_size)

    def finish_group(loop: tuple[Array, Result]) -> tuple[Array, Result]:
        is_waiting, results = loop
        rows = jnp.argsort(~is_waiting)[:group_size]
        group = jax.tree.map(lambda x, full: _lengthen(x[rows], full), state, full_shapes)
        group, _ = run(group, position, length, leave=0)
        results = jax.tree.map(lambda x, new: x.at[rows].set(new), results, result(group))
        return is_waiting.at[rows].set(False), results

    def any_waiting(loop: tuple[Array, Result]) -> Array:
        return loop[0].any()

    results = jax.tree.map(_lengthen, result(state), jax.eval_shape(result, full_shapes))
    _, results = lax.while_loop(any_waiting, finish_group, (is_active(state), results))
    return results


def _lengthen(x: Array, like: jax.ShapeDtypeStruct) -> Array:
    """Pad every axis but the first with zeros, to the size that it has in `like`."""
    growth = [(0, new - old) for old, new in zip(x.shape[1:], like.shape[1:], strict=True)]
    return jnp.pad(x, [(0, 0), *growth])
