"""Counts a model's arithmetic, as the FLOPs of its matmuls."""

import math
from functools import lru_cache

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params

from jaxmt.models.base import Seq2Seq, param_shapes


def matmul_flops(jaxpr: Jaxpr) -> int:
    """Return the FLOPs of all the matmuls in a jaxpr.

    XLA's estimate won't do, because it counts the body of a loop only once.
    """
    flops = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            flops += _dot_general_flops(equation)
        repeats = equation.params["length"] if equation.primitive.name == "scan" else 1
        for inner in jaxprs_in_params(equation.params):
            flops += repeats * matmul_flops(inner)
    return flops


def _dot_general_flops(equation: JaxprEqn) -> int:
    """Count a multiplication and an addition for each term of each output's sum."""
    left_shape = equation.invars[0].aval.shape  # type: ignore[attr-defined]
    outputs = equation.outvars[0].aval.size  # type: ignore[attr-defined]
    (left_contracted_axes, _), _ = equation.params["dimension_numbers"]
    terms = math.prod(left_shape[axis] for axis in left_contracted_axes)
    return 2 * outputs * terms


@lru_cache(64)
def training_flops_per_token(model: Seq2Seq, source_length: int, target_length: int) -> float:
    """Return the FLOPs of training for each target token, on one pair with no padding."""
    source = np.zeros((1, source_length), np.int32)
    target = np.zeros((1, target_length), np.int32)
    forward = jax.make_jaxpr(model.apply)({"params": param_shapes(model)}, source, target)
    # The backward pass takes two matmuls for each one of the forward pass.
    return 3 * matmul_flops(forward.jaxpr) / target_length
