"""A matmul for the steps of a scan, with all the work that can be done outside the scan moved out.

The weights are rounded and transposed once. Their gradient is one large matmul after the scan, in
place of a small matmul and a sum at each step.

That needs each step's input and output gradient after the scan. They leave through a *tap*: an
input of the scan that the forward pass never reads. In the backward pass, each step writes the two
arrays there as if they were the tap's own gradient. The gradient rule of `make_taps` then
multiplies them.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Float

from jaxmt.kernels.numerics import Numerics, transposed_once, weight_gradient

KEEP_MATMULS = jax.checkpoint_policies.save_only_these_names("matmul")
"""A rematerialisation policy that keeps only the results of `tapped_matmul`."""


class Tap(NamedTuple):
    """Zeros in the shapes of a matmul's inputs and outputs."""

    inputs: Array
    outputs: Array


class PreparedWeights(NamedTuple):
    """A matrix as the forward pass and as the backward pass want it."""

    rounded: Float[Array, "i o"]
    transposed: Float[Array, "o i"]


def prepare_weights(numerics: Numerics, weights: Float[Array, "i o"]) -> PreparedWeights:
    """Round and transpose a matrix. No gradient flows back from these copies."""
    rounded = lax.stop_gradient(weights).astype(numerics.precision)
    rounded = lax.optimization_barrier(rounded)
    return PreparedWeights(rounded, transposed_once(numerics, rounded))


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def make_taps(numerics: Numerics, steps: tuple[int, int], weights: Float[Array, "i o"]) -> Tap:
    """Return the taps of one matrix for a whole scan, whose `steps` are (length, batch)."""
    input_size, output_size = weights.shape
    inputs = jnp.zeros((*steps, input_size), numerics.activations)
    outputs = jnp.zeros((*steps, output_size), numerics.activations)
    return Tap(inputs, outputs)


def _taps_forward(numerics: Numerics, steps: tuple[int, int], weights: Array) -> tuple[Tap, None]:
    return make_taps(numerics, steps, weights), None


def _taps_backward(numerics: Numerics, steps: tuple[int, int], _: None, tap: Tap) -> tuple[Array]:
    inputs = tap.inputs.reshape(-1, tap.inputs.shape[-1])
    output_gradients = tap.outputs.reshape(-1, tap.outputs.shape[-1])
    return (weight_gradient(numerics, inputs, output_gradients),)


make_taps.defvjp(_taps_forward, _taps_backward)


def tapped_matmul(
    numerics: Numerics, weights: PreparedWeights, tap: Tap, x: Float[Array, "... i"]
) -> Float[Array, "... o"]:
    """Return `x @ weights` for one step. A step's tap can serve only one matmul."""
    flat = x.reshape(tap.inputs.shape).astype(numerics.activations)
    result = checkpoint_name(_matmul(numerics, flat, weights, tap), "matmul")
    return result.reshape(*x.shape[:-1], -1)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _matmul(numerics: Numerics, x: Array, weights: PreparedWeights, tap: Tap) -> Array:
    return numerics.einsum("ni,io->no", x, weights.rounded, x.dtype)


def _matmul_forward(
    numerics: Numerics, x: Array, weights: PreparedWeights, tap: Tap
) -> tuple[Array, tuple[Array, Array]]:
    return _matmul(numerics, x, weights, tap), (x, weights.transposed)


def _matmul_backward(
    numerics: Numerics, saved: tuple[Array, Array], gradient: Array
) -> tuple[Array, None, Tap]:
    x, transposed = saved
    x_gradient = numerics.einsum("no,oi->ni", gradient, transposed, x.dtype)
    return x_gradient, None, Tap(x, gradient)


_matmul.defvjp(_matmul_forward, _matmul_backward)
