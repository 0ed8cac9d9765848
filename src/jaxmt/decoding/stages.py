"""A decoding loop that spends little on finished sentences or on unused length.

Shapes are fixed, so a plain loop would carry the whole batch, with room for the longest translation
allowed, until its slowest sentence ends. Here the whole batch runs with room for a usual translation
only, and the stragglers then finish in small groups with full room. The results are the same.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

State = TypeVar("State")
Result = TypeVar("Result")

GROUPS = 4


def usual_translation_length(source: Array) -> int:
    return source.shape[1] * 5 // 4


def run_in_stages(
    start: Callable[[int], State],
    advance: Callable[[State, Array], State],
    is_active: Callable[[State], Bool[Array, "batch"]],
    result: Callable[[State], Result],
    usual_length: int,
    length: int,
) -> Result:
    """`start(length)` is a tree of arrays [batch, ...]. Advancing an inactive row must not change its result."""

    def run(state: State, position: Any, end: int, leave: int) -> tuple[State, Array]:
        return lax.while_loop(
            lambda loop: (loop[1] < end) & (is_active(loop[0]).sum() > leave),
            lambda loop: (advance(*loop), loop[1] + 1),
            (state, position),
        )

    full = jax.eval_shape(partial(start, length))
    group = len(jax.tree.leaves(full)[0]) // GROUPS
    if group < 2:
        return result(run(start(length), 0, length, leave=0)[0])

    first_length = min(usual_length, length)
    state, position = run(start(first_length), 0, first_length, leave=group)

    def finish_group(loop: tuple[Array, Result]) -> tuple[Array, Result]:
        waiting, results = loop
        rows = jnp.argsort(~waiting)[:group]
        members = jax.tree.map(lambda x, like: _lengthen(x[rows], like), state, full)
        finished = result(run(members, position, length, leave=0)[0])
        return waiting.at[rows].set(False), jax.tree.map(
            lambda x, new: x.at[rows].set(new), results, finished
        )

    results = jax.tree.map(_lengthen, result(state), jax.eval_shape(result, full))
    return lax.while_loop(lambda loop: loop[0].any(), finish_group, (is_active(state), results))[1]


def _lengthen(x: Array, like: jax.ShapeDtypeStruct) -> Array:
    growth = [(0, new - old) for old, new in zip(x.shape[1:], like.shape[1:], strict=True)]
    return jnp.pad(x, [(0, 0), *growth])
