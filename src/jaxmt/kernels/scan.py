"""Runs a step along a sentence. `over_time` is `nn.scan`, and the rest speeds up its gradient."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import flax.linen as nn
import jax
from flax.linen.module import InterceptorContext
from flax.traverse_util import flatten_dict
from jax.extend.core import get_opaque_trace_state
from jaxtyping import Array, PyTree

from jaxmt.kernels import recurrence
from jaxmt.kernels.linear import RecurrentLinear
from jaxmt.kernels.numerics import Numerics

LayerPath = tuple[str, ...]
"""A layer's place within the scanned module."""
Step = Callable[[Any, PyTree, PyTree], tuple[PyTree, PyTree]]
"""Maps a module, the carry and one step's inputs to the next carry and that step's outputs."""


def over_time(
    module: nn.Module, step: Step, carry: PyTree, inputs: PyTree, reverse: bool = False
) -> tuple[PyTree, PyTree]:
    """Scan `step` along the second axis of the inputs, with the same weights at each step.

    Args:
        module: The module that `step` uses. It has a field `numerics`.
        step: The work of one step.
        carry: The state before the first step.
        inputs: Arrays [batch, length, ...].
        reverse: Whether to go from the last position to the first.

    Returns:
        The state after the last step, and the outputs as arrays [batch, length, ...].
    """
    numerics: Numerics = module.numerics
    is_fast = numerics.fast_gradients and not module.is_initializing()
    kernels = _recurrent_kernels(module, step, carry, inputs) if is_fast else {}
    weights = {path: recurrence.prepare_weights(numerics, each) for path, each in kernels.items()}
    batch, length = jax.tree.leaves(inputs)[0].shape[:2]
    taps = jax.tree.map(partial(recurrence.make_taps, numerics, (length, batch)), kernels)

    def body(module: nn.Module, carry: PyTree, inputs: PyTree, taps: dict) -> tuple[PyTree, PyTree]:
        with _using_taps(module, weights, taps):
            return step(module, carry, inputs)

    if numerics.rematerialize:
        body = nn.remat(body, prevent_cse=False)
    elif is_fast:
        # To keep only the matmuls, and redo the cheap work between them, moves less memory.
        body = nn.remat(body, prevent_cse=False, policy=recurrence.KEEP_MATMULS)
    scan = nn.scan(
        body,
        variable_broadcast="params",
        variable_axes={"losses": 1},
        split_rngs={"params": False, "dropout": True, "noise": True},
        in_axes=(1, 0),
        out_axes=1,
        reverse=reverse,
    )
    return scan(module, carry, inputs, taps)


def _is_recurrent_matmul(context: InterceptorContext) -> bool:
    return isinstance(context.module, RecurrentLinear) and context.method_name == "_matmul"


def _recurrent_kernels(
    module: nn.Module, step: Step, carry: PyTree, inputs: PyTree
) -> dict[LayerPath, Array]:
    """Return the matrices of the `RecurrentLinear` layers that a step calls, from a dry run."""
    paths = set()

    def note_path(call: Callable, args: tuple, kwargs: dict, context: InterceptorContext) -> Any:
        if _is_recurrent_matmul(context):
            paths.add(context.module.path)
        return call(*args, **kwargs)

    unbound, variables = module.unbind()

    def first_step() -> None:
        first_inputs = jax.tree.map(lambda x: x[:, 0], inputs)
        unbound.apply(variables, carry, first_inputs, method=step)

    with nn.intercept_methods(note_path):
        jax.eval_shape(first_step)
    params = flatten_dict(variables.get("params", {}))
    kernels = {path: params[*path, "kernel"] for path in sorted(paths)}
    # A layer under `nn.vmap` has a stack of matrices, and keeps its plain gradient.
    return {path: kernel for path, kernel in kernels.items() if kernel.ndim == 2}


def _using_taps(
    module: nn.Module,
    weights: dict[LayerPath, recurrence.PreparedWeights],
    taps: dict[LayerPath, recurrence.Tap],
) -> AbstractContextManager:
    """Make each `RecurrentLinear` below `module` use `tapped_matmul` at its first call in a step.

    A tap holds one row for each sentence. So a second call, a call with more rows, or a call
    within a further scan or map keeps the plain matmul.
    """
    unused = dict(taps)
    scan_level = get_opaque_trace_state()

    def use_tap(call: Callable, args: tuple, kwargs: dict, context: InterceptorContext) -> Any:
        if not _is_recurrent_matmul(context) or get_opaque_trace_state() != scan_level:
            return call(*args, **kwargs)
        layer = context.module
        path = layer.path[len(module.path) :]
        tap = unused.pop(path, None)
        x = args[0]
        if tap is None or x.size != tap.inputs.size:
            return call(*args, **kwargs)
        return recurrence.tapped_matmul(layer.numerics, weights[path], tap, x)

    return nn.intercept_methods(use_tap)
