"""The products that a recurrence repeats at every step, with all that can be done outside the scan moved there.

The weights are rounded and transposed once. Their gradient is one large product after the scan, not a small one and a
sum at each step. For that, a tap is an input of the scan that the forward pass never reads. In the backward pass each
step writes its product's input and gradient there, as if they were the tap's own gradient, and `taps` multiplies them.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Float

from jaxmt.kernels.numerics import Numerics

Tap = tuple[Array, Array]
Weights = Float[Array, "i o"]
KEEP_PRODUCTS = jax.checkpoint_policies.save_only_these_names("product")


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def taps(numerics: Numerics, steps: tuple[int, int], weights: Weights) -> Tap:
    """For (length, batch) steps."""
    inputs, outputs = (jnp.zeros((*steps, size), numerics.activations) for size in weights.shape)
    return inputs, outputs


taps.defvjp(
    lambda numerics, steps, weights: (taps(numerics, steps, weights), None),
    lambda numerics, steps, _, tap: (
        numerics.weight_gradient(*(each.reshape(-1, each.shape[-1]) for each in tap)),
    ),
)


def both_ways(numerics: Numerics, weights: Weights) -> tuple[Array, Array]:
    rounded = lax.optimization_barrier(lax.stop_gradient(weights).astype(numerics.precision))
    return rounded, numerics.transposed(rounded)


def tapped_matmul(
    numerics: Numerics, weights: tuple[Array, Array], tap: Tap, x: Float[Array, "... i"]
) -> Array:
    """x @ weights. One tap serves one product."""
    flat = x.reshape(tap[0].shape).astype(numerics.activations)
    return checkpoint_name(_product(numerics, flat, weights, tap), "product").reshape(
        *x.shape[:-1], -1
    )


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _product(numerics: Numerics, x: Array, weights: tuple[Array, Array], tap: Tap) -> Array:
    return numerics.product("ni,io->no", x, weights[0], x.dtype)


def _backward(
    numerics: Numerics, saved: tuple[Array, Array], gradient: Array
) -> tuple[Array, None, Tap]:
    x, transposed = saved
    return numerics.product("no,oi->ni", gradient, transposed, x.dtype), None, (x, gradient)


_product.defvjp(
    lambda numerics, x, weights, tap: (_product(numerics, x, weights, tap), (x, weights[1])),
    _backward,
)
