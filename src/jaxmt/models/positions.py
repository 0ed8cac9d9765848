"""Position encodings."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def _angles(positions: Int[Array, "..."], size: int) -> Float[Array, "... half"]:
    return positions[..., None] * 10000.0 ** (-jnp.arange(0, size, 2) / size)


def _interleave(even: Array, odd: Array) -> Array:
    return jnp.stack([even, odd], axis=-1).reshape(*even.shape[:-1], -1)


def sinusoids(positions: Int[Array, "..."], size: int) -> Float[Array, "... size"]:
    """Vaswani §3.5: PE(p, 2i) = sin(p / 10000^(2i/d)), and PE(p, 2i+1) is the cosine."""
    angles = _angles(positions, size)
    return _interleave(jnp.sin(angles), jnp.cos(angles))


def rotate(x: Float[Array, "... size"], positions: Int[Array, "..."]) -> Float[Array, "... size"]:
    """Rotary positions: turns each pair of features by its angle, so q·k depends on distance alone."""
    angles = _angles(positions, x.shape[-1])
    sin, cos, even, odd = jnp.sin(angles), jnp.cos(angles), x[..., 0::2], x[..., 1::2]
    return _interleave(even * cos - odd * sin, even * sin + odd * cos).astype(x.dtype)
