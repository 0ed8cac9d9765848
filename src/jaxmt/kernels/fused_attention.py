"""cuDNN's fused attention, which never writes the weights to memory."""

from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxmt.kernels.numerics import Numerics

Heads = Float[Array, "batch heads length size"]


def fused_where_possible(
    numerics: Numerics,
    plain_attention: Callable[..., tuple[Heads, Array]],
    queries: Heads,
    keys: Heads,
    values: Heads,
    mask: Bool[Array, "..."] | None,
    bias: Array | None,
) -> tuple[Heads, Array | None]:
    """Compute scaled dot-product attention with the fused kernel if it can, or else plainly.

    The kernel takes no bias, and returns None for the weights.
    """
    if bias is None and _can_fuse(numerics, queries, keys, values):
        return _fused_attention(numerics, queries, keys, values, mask), None
    return plain_attention(queries, keys, values, mask, bias)


def _can_fuse(numerics: Numerics, queries: Heads, keys: Heads, values: Heads) -> bool:
    """Return whether the arrays are within cuDNN's limits. It has no fallback of its own."""
    size = queries.shape[-1]
    return (
        queries.ndim == 4
        and (numerics.platform != "gpu" or numerics.precision == "bfloat16")
        and size == values.shape[-1]
        and size % 8 == 0
        and size <= 128
        and queries.shape[-2] % 2 == 0
        and keys.shape[-2] % 2 == 0
    )


def _fused_attention(
    numerics: Numerics, queries: Heads, keys: Heads, values: Heads, mask: Bool[Array, "..."] | None
) -> Heads:
    if mask is not None:
        # For padding that sees no key at all, cuDNN can give NaN gradients.
        mask |= ~mask.any(axis=-1, keepdims=True)
        mask = jnp.broadcast_to(mask, (len(queries), 1, queries.shape[2], keys.shape[2]))
    # Off a GPU this is XLA's version of the same call, so that layouts can be tested anywhere.
    kernel: Literal["cudnn", "xla"] = "cudnn" if numerics.platform == "gpu" else "xla"
    heads = jax.nn.dot_product_attention(
        queries.swapaxes(1, 2),
        keys.swapaxes(1, 2),
        values.swapaxes(1, 2),
        mask=mask,
        implementation=kernel,
    )
    return heads.swapaxes(1, 2)
