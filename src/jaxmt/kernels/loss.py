"""The label-smoothed cross-entropy and its gradient, without ever holding all the logits.

Each chunk's gradient is taken while its logits are still in the processor's cache. The plain form
is `cross_entropy` in training/losses.py.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxmt.kernels.logits import Ids, OutputLayer, Vectors, at_targets, from_chunks, to_chunks
from jaxmt.kernels.numerics import Numerics, transposed_once, weight_gradient
from jaxmt.tokens import PAD

Gradients = tuple[Vectors, OutputLayer]


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def summed_loss(
    numerics: Numerics, smoothing: float, hidden: Vectors, layer: OutputLayer, targets: Ids
) -> Float[Array, ""]:
    """Return the label-smoothed cross-entropy, summed over the tokens that are not padding."""
    loss, _ = _loss_and_gradients(numerics, smoothing, hidden, layer, targets)
    return loss


def _loss_and_gradients(
    numerics: Numerics, smoothing: float, hidden: Vectors, layer: OutputLayer, targets: Ids
) -> tuple[Array, Gradients]:
    rounded = layer.weights.astype(numerics.precision)
    columns = transposed_once(numerics, rounded)

    def add_chunk(total: OutputLayer, chunk: tuple[Array, Array]) -> tuple[OutputLayer, tuple]:
        x, target = chunk
        is_token = target != PAD
        logits = numerics.einsum("nd,dv->nv", x, columns, numerics.activations).astype(jnp.float32)
        logits += 0 if layer.bias is None else layer.bias
        loss, error = _loss_and_error(numerics, smoothing, logits, target, is_token)
        bias = None if total.bias is None else total.bias + error.sum(axis=0)
        weights = total.weights + weight_gradient(numerics, x, error)
        x_gradient = numerics.einsum("nv,vd->nd", error, rounded)
        return OutputLayer(weights, bias), (loss, x_gradient)

    # The matrix's gradient is summed transposed, as `weight_gradient` gives it.
    zeros = jax.tree.map(jnp.zeros_like, OutputLayer(layer.weights.T, layer.bias))
    chunks = to_chunks(numerics, hidden, targets, len(layer.weights))
    total, (losses, x_gradients) = lax.scan(add_chunk, zeros, chunks)
    hidden_gradient = from_chunks(x_gradients, targets).astype(hidden.dtype)
    return losses.sum(), (hidden_gradient, OutputLayer(total.weights.T, total.bias))


def _loss_and_error(
    numerics: Numerics, smoothing: float, logits: Array, target: Array, is_token: Array
) -> tuple[Array, Array]:
    """Return a chunk's summed loss, and the gradient of its logits."""
    vocab_size = logits.shape[1]
    peak = logits.max(axis=1)
    exp = jnp.exp(logits - peak[:, None])
    is_target = jnp.arange(vocab_size) == target[:, None]
    wanted = (1 - smoothing) * is_target + smoothing / vocab_size
    if numerics.platform == "cpu":
        mass = exp.sum(axis=1)
        expected = (1 - smoothing) * at_targets(logits, target) + smoothing * logits.mean(axis=1)
    else:
        # Both sums are taken in one pass, since an accelerator's chunk does not fit its cache.
        mass, expected = lax.reduce((exp, wanted * logits), (0.0, 0.0), _add_pairs, (1,))
    loss = jnp.sum(jnp.where(is_token, peak + jnp.log(mass) - expected, 0))
    # The gradient is the predicted distribution minus the wanted one.
    error = jnp.where(is_token[:, None], exp * (1 / mass)[:, None] - wanted, 0)
    return loss, error


def _add_pairs(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    return a[0] + b[0], a[1] + b[1]


def _scale_gradients(
    numerics: Numerics, smoothing: float, gradients: Gradients, scale: Array
) -> tuple[Vectors, OutputLayer, None]:
    hidden, layer = jax.tree.map(lambda each: each * scale.astype(each.dtype), gradients)
    return hidden, layer, None


summed_loss.defvjp(_loss_and_gradients, _scale_gradients)
