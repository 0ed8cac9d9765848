"""The weights' checksum without copies. Its plain form is `checksum` in training/step.py.

On a GPU, XLA makes the plain form one kernel that copies nothing. On a CPU it writes all the
weights out twice: once joined, and once as integers.
"""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree, UInt32

_LONGEST_FUSED_SUM = 32
"""XLA's CPU compiler writes the terms of any longer sum to memory first."""


def checksum_in_place(params: PyTree) -> UInt32[Array, ""]:
    """Return the sum of the float32 weights' bit patterns, modulo 2³²."""
    sums = []
    for weights in jax.tree.leaves(params):
        bits = lax.bitcast_convert_type(weights, jnp.uint32)
        short_sums = bits.reshape(-1, math.gcd(bits.size, _LONGEST_FUSED_SUM)).sum(axis=1)
        # Without the barrier, XLA would join the two sums into one long one.
        sums.append(lax.optimization_barrier(short_sums).sum())
    return jnp.stack(sums).sum()
