"""The label-smoothed cross-entropy and its gradient, without ever holding all the logits.

Each chunk's gradient is taken while its logits are still in the processor's cache. The plain form is
`cross_entropy` in training/losses.py.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxmt.kernels.logits import Ids, OutputLayer, Vectors, from_chunks, of_targets, to_chunks
from jaxmt.kernels.numerics import Numerics
from jaxmt.tokens import PAD


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def summed_loss(
    numerics: Numerics, smoothing: float, hidden: Vectors, layer: OutputLayer, targets: Ids
) -> Float[Array, ""]:
    """Cross-entropy against (1 - ε) on the target plus ε / V everywhere, summed over real tokens."""
    return _loss_and_gradients(numerics, smoothing, hidden, layer, targets)[0]


def _loss_and_gradients(
    numerics: Numerics, smoothing: float, hidden: Vectors, layer: OutputLayer, targets: Ids
) -> tuple[Array, tuple[Vectors, OutputLayer]]:
    vocab_size = len(layer.weights)
    rounded = layer.weights.astype(numerics.precision)
    columns = numerics.transposed(rounded)

    def one_chunk(gradient: OutputLayer, chunk: tuple[Array, Array]) -> tuple[OutputLayer, tuple]:
        x, target = chunk
        is_token = target != PAD
        logits = numerics.product("nd,dv->nv", x, columns, numerics.activations).astype(jnp.float32)
        logits += 0 if layer.bias is None else layer.bias
        peak = logits.max(axis=1)
        exp = jnp.exp(logits - peak[:, None])
        wanted = (1 - smoothing) * (
            jnp.arange(vocab_size) == target[:, None]
        ) + smoothing / vocab_size
        if numerics.platform == "cpu":
            mass = exp.sum(axis=1)
            expected = (1 - smoothing) * of_targets(logits, target) + smoothing * logits.mean(
                axis=1
            )
        else:  # in one pass, since there the logits don't fit the cache
            mass, expected = lax.reduce(
                (exp, wanted * logits), (0.0, 0.0), lambda a, b: (a[0] + b[0], a[1] + b[1]), (1,)
            )
        loss = jnp.sum(jnp.where(is_token, peak + jnp.log(mass) - expected, 0))
        # The gradient of the logits is the predicted distribution minus the wanted one.
        error = jnp.where(is_token[:, None], exp * (1 / mass)[:, None] - wanted, 0)
        bias = None if gradient.bias is None else gradient.bias + error.sum(axis=0)
        gradient = gradient._replace(
            weights=gradient.weights + numerics.weight_gradient(x, error), bias=bias
        )
        return gradient, (loss, numerics.product("nv,vd->nd", error, rounded))

    zero = jax.tree.map(jnp.zeros_like, layer._replace(weights=layer.weights.T))
    gradient, (losses, hidden_gradient) = lax.scan(
        one_chunk, zero, to_chunks(numerics, hidden, targets)
    )
    hidden_gradient = from_chunks(hidden_gradient, targets).astype(hidden.dtype)
    return losses.sum(), (hidden_gradient, gradient._replace(weights=gradient.weights.T))


def _scale_gradients(numerics: Numerics, smoothing: float, gradients: tuple, scale: Array) -> tuple:
    return *jax.tree.map(lambda gradient: gradient * scale.astype(gradient.dtype), gradients), None


summed_loss.defvjp(_loss_and_gradients, _scale_gradients)
