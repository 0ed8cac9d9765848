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


def split_sinusoids(positions: Int[Array, "..."], size: int) -> Float[Array, "... size"]:
    """The same numbers in Marian's order: all sines, then all cosines."""
    angles = _angles(positions, size)
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)


SINUSOIDS = {"sinusoidal": sinusoids, "split-sinusoidal": split_sinusoids}


def rotate(x: Float[Array, "... size"], positions: Int[Array, "..."]) -> Float[Array, "... size"]:
    """Rotary positions: turns each pair of features by its angle, so q·k depends on distance alone."""
    angles = _angles(positions, x.shape[-1])
    sin, cos = jnp.sin(angles), jnp.cos(angles)
    partners = x.reshape(*x.shape[:-1], -1, 2)[..., ::-1].reshape(
        x.shape
    )  # (a, b) -> (a cos - b sin, b cos + a sin)
    return (x * _interleave(cos, cos) + partners * _interleave(-sin, sin)).astype(x.dtype)
