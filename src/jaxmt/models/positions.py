"""Position encodings: the sinusoids of Vaswani §3.5, and rotary positions."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def sinusoids(positions: Int[Array, "..."], size: int) -> Float[Array, "... size"]:
    """Compute Vaswani §3.5: PE(p, 2i) = sin(p / 10000^(2i/d)), and PE(p, 2i+1) is the cosine."""
    angles = _angles(positions, size)
    return _interleave(jnp.sin(angles), jnp.cos(angles))


def split_sinusoids(positions: Int[Array, "..."], size: int) -> Float[Array, "... size"]:
    """Compute the sinusoids in Marian's order: all sines, then all cosines."""
    angles = _angles(positions, size)
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)


def fairseq_sinusoids(positions: Int[Array, "..."], size: int) -> Float[Array, "... size"]:
    """Compute fairseq's split sinusoids: positions count from 2, and the last rate is 1 / 10000."""
    rates = 10000.0 ** -jnp.linspace(0, 1, size // 2)
    angles = (positions[..., None] + 2) * rates
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)


SINUSOIDS = {
    "sinusoidal": sinusoids,
    "split-sinusoidal": split_sinusoids,
    "fairseq-sinusoidal": fairseq_sinusoids,
}


def rotate(x: Float[Array, "... size"], positions: Int[Array, "..."]) -> Float[Array, "... size"]:
    """Turn each pair of features by its position's angle (Su et al. 2021).

    A pair (a, b) becomes (a cos - b sin, b cos + a sin). The dot product of a query and a key then
    depends on their distance, and not on where they stand.
    """
    angles = _angles(positions, x.shape[-1])
    sin = jnp.sin(angles)
    cos = jnp.cos(angles)
    pairs = x.reshape(*x.shape[:-1], -1, 2)
    partners = pairs[..., ::-1].reshape(x.shape)
    rotated = x * _interleave(cos, cos) + partners * _interleave(-sin, sin)
    return rotated.astype(x.dtype)


def _angles(positions: Int[Array, "..."], size: int) -> Float[Array, "... half"]:
    return positions[..., None] * 10000.0 ** (-jnp.arange(0, size, 2) / size)


def _interleave(even: Array, odd: Array) -> Array:
    return jnp.stack([even, odd], axis=-1).reshape(*even.shape[:-1], -1)
