"""The gradient of a recurrence's weights as one large product after the scan, not a small one and a sum at each step.

A tap is an input of the scan that the forward pass never reads. In the backward pass each step writes its product's
input and gradient there, as if they were the tap's own gradient, and `taps` then multiplies them.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxmt.kernels.numerics import Numerics

Tap = tuple[Array, Array]


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def taps(numerics: Numerics, steps: tuple[int, int], weights: Float[Array, "i o"]) -> Tap:
    """For (length, batch) steps."""
    inputs, outputs = (jnp.zeros((*steps, size), numerics.activations) for size in weights.shape)
    return inputs, outputs


taps.defvjp(
    lambda numerics, steps, weights: (taps(numerics, steps, weights), None),
    lambda numerics, steps, _, tap: (numerics.outer_sum(*(each.reshape(-1, each.shape[-1]) for each in tap)),),
)


def tapped_matmul(numerics: Numerics, x: Float[Array, "... i"], weights: Float[Array, "i o"], tap: Tap) -> Array:
    """x @ weights. One tap serves one product."""
    flat = x.reshape(tap[0].shape).astype(numerics.activations)
    return _product(numerics, flat, lax.stop_gradient(weights), tap).reshape(*x.shape[:-1], -1)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _product(numerics: Numerics, x: Array, weights: Array, tap: Tap) -> Array:
    return numerics.product("ni,io->no", x, weights).astype(x.dtype)


def _backward(numerics: Numerics, saved: tuple[Array, Array], gradient: Array) -> tuple[Array, None, Tap]:
    x, weights = saved
    return numerics.product("no,io->ni", gradient, weights).astype(x.dtype), None, (x, gradient)


_product.defvjp(lambda numerics, x, weights, tap: (_product(numerics, x, weights, tap), (x, weights)), _backward)
