"""How much arithmetic a model takes, counted in its matrix products."""

import math
from functools import lru_cache

import jax
import numpy as np
from jax.extend.core import Jaxpr, jaxprs_in_params

from jaxmt.models.base import Seq2Seq, param_shapes


def matmul_flops(jaxpr: Jaxpr) -> int:
    """XLA's own estimate counts a loop's body only once."""
    flops = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            left, result = equation.invars[0].aval, equation.outvars[0].aval
            summed_axes = equation.params["dimension_numbers"][0][0]
            flops += 2 * result.size * math.prod(left.shape[axis] for axis in summed_axes)  # type: ignore[attr-defined]
        repeats = equation.params["length"] if equation.primitive.name == "scan" else 1
        flops += repeats * sum(map(matmul_flops, jaxprs_in_params(equation.params)))
    return flops


@lru_cache(64)
def training_flops_per_token(model: Seq2Seq, source_length: int, target_length: int) -> float:
    """For one pair with no padding. The backward pass takes two products for each of the forward pass's."""
    ids = (np.zeros((1, length), np.int32) for length in (source_length, target_length))
    forward = jax.make_jaxpr(model.apply)({"params": param_shapes(model)}, *ids)
    return 3 * matmul_flops(forward.jaxpr) / target_length
