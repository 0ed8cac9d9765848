"""cuDNN's fused attention, which never writes the weights to memory."""

from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxmt.kernels.numerics import Numerics

Heads = Float[Array, "batch heads length size"]


def can_fuse(numerics: Numerics, queries: Heads, keys: Heads, values: Heads) -> bool:
    """cuDNN's limits. It has no fallback of its own."""
    size, lengths = queries.shape[-1], (queries.shape[-2], keys.shape[-2])
    return (
        numerics.fused_attention
        and queries.ndim == 4
        and (numerics.platform != "gpu" or numerics.precision == "bfloat16")
        and size == values.shape[-1]
        and size % 8 == 0
        and size <= 128
        and all(length % 2 == 0 for length in lengths)
    )


def fused_attention(
    numerics: Numerics, queries: Heads, keys: Heads, values: Heads, mask: Bool[Array, "..."] | None
) -> Heads:
    """Off a GPU this takes XLA's version of the same call, so that layouts and masks can be tested anywhere."""
    if mask is not None:
        mask |= ~mask.any(
            axis=-1, keepdims=True
        )  # for padding that sees nothing, cuDNN can give NaN gradients
        mask = jnp.broadcast_to(mask, (len(queries), 1, queries.shape[2], keys.shape[2]))
    queries, keys, values = (x.swapaxes(1, 2) for x in (queries, keys, values))
    kernel: Literal["cudnn", "xla"] = "cudnn" if numerics.platform == "gpu" else "xla"
    return jax.nn.dot_product_attention(
        queries, keys, values, mask=mask, implementation=kernel
    ).swapaxes(1, 2)
