"""Running a step along a sentence. `over_time` is `nn.scan`, and the rest only speeds up its gradient."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
from flax.traverse_util import flatten_dict
from jax.extend.core import get_opaque_trace_state

from jaxmt.kernels import recurrence
from jaxmt.models.layers import Linear

AT_EVERY_STEP = "gate_weights", "proposal_weights", "context", "query"


def over_time(module: Any, step: Callable, carry: Any, inputs: Any, reverse: bool = False) -> Any:
    """Scans `step(module, carry, input)` along the second axis of the inputs."""
    numerics, steps = module.numerics, jax.tree.leaves(inputs)[0].shape[1::-1]
    fast = numerics.fast_gradients and not module.is_initializing()
    kernels = _repeated_kernels(module) if fast else {}
    weights = {path: recurrence.both_ways(numerics, kernel) for path, kernel in kernels.items()}

    def tapped(module: Any, carry: Any, inputs: Any, taps: dict) -> Any:
        with nn.intercept_methods(_handing_out(weights, dict(taps), len(module.path))):
            return step(module, carry, inputs)

    # To keep only each step's products, and do the cheap work between them again, moves less memory.
    keep = None if numerics.rematerialize else recurrence.KEEP_PRODUCTS
    scan = nn.scan(
        nn.remat(tapped, prevent_cse=False, policy=keep)
        if fast or numerics.rematerialize
        else tapped,
        variable_broadcast="params",
        variable_axes={"losses": 1},
        split_rngs={"params": False, "dropout": True, "noise": True},
        in_axes=(1, 0),
        out_axes=1,
        reverse=reverse,
    )
    return scan(
        module, carry, inputs, jax.tree.map(partial(recurrence.taps, numerics, steps), kernels)
    )


def _repeated_kernels(module: Any) -> dict[tuple, jax.Array]:
    params, wanted = (
        flatten_dict(module.variables.get("params", {})),
        [(name, "kernel") for name in AT_EVERY_STEP],
    )
    return {
        path[:-1]: kernel
        for path, kernel in params.items()
        if path[-2:] in wanted and kernel.ndim == 2
    }


def _handing_out(weights: dict, taps: dict[tuple, recurrence.Tap], depth: int) -> Callable:
    """To each layer's first call, unless that is within a further scan or map."""
    level = get_opaque_trace_state()

    def intercept(call: Callable, arguments: tuple, keywords: dict[str, Any], context: Any) -> Any:
        layer = context.module
        if (
            type(layer) is Linear
            and context.method_name == "__call__"
            and get_opaque_trace_state() == level
        ):
            tap = taps.pop(path := layer.path[depth:], None)
            if tap and arguments and arguments[0].size == tap[0].size:
                return call(
                    arguments[0],
                    partial(recurrence.tapped_matmul, layer.numerics, weights[path], tap),
                )
        return call(*arguments, **keywords)

    return intercept
