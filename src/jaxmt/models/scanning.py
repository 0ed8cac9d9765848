"""Running a step along a sentence. `over_time` is `nn.scan`, and the rest only speeds up its gradient."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from flax.traverse_util import flatten_dict
from jax.extend.core import get_opaque_trace_state

from jaxmt.kernels import recurrence
from jaxmt.models.layers import Linear, recomputed

AT_EVERY_STEP = "gate_weights", "proposal_weights", "context", "query"


def over_time(module: Any, step: Callable, carry: Any, inputs: Any, reverse: bool = False) -> Any:
    """Scans `step(module, carry, input)` along the second axis of the inputs."""

    def tapped(module: Any, carry: Any, inputs: Any, taps: dict) -> Any:
        with nn.intercept_methods(_handing_out(dict(taps), len(module.path))):
            return step(module, carry, inputs)

    scan = nn.scan(
        recomputed(tapped, module.numerics),
        variable_broadcast="params",
        variable_axes={"losses": 1},
        split_rngs={"params": False, "dropout": True, "noise": True},
        in_axes=(1, 0),
        out_axes=1,
        reverse=reverse,
    )
    return scan(module, carry, inputs, _taps(module, jax.tree.leaves(inputs)[0].shape[1::-1]))


def _taps(module: Any, steps: tuple[int, int]) -> dict[tuple, recurrence.Tap]:
    if not module.numerics.fast_gradients or module.is_initializing():
        return {}
    weights = flatten_dict(module.variables.get("params", {}))
    wanted = (path for path in weights if path[-2:] in [(name, "kernel") for name in AT_EVERY_STEP])
    return {path[:-1]: recurrence.taps(module.numerics, steps, weights[path]) for path in wanted if weights[path].ndim == 2}


def _handing_out(taps: dict[tuple, recurrence.Tap], depth: int) -> Callable:
    """To each layer's first call, unless that is within a further scan or map."""
    level = get_opaque_trace_state()

    def intercept(call: Callable, arguments: tuple, keywords: dict[str, Any], context: Any) -> Any:
        layer = context.module
        if type(layer) is Linear and context.method_name == "__call__" and get_opaque_trace_state() == level:
            tap = taps.pop(layer.path[depth:], None)
            if tap and arguments and arguments[0].size == tap[0].size:
                return call(*arguments, tap=tap)
        return call(*arguments, **keywords)

    return intercept
