"""Steps from scores to weights that, unlike the softmax, give most keys exactly 0.

Each has the form [z - τ]₊ or its square, where the threshold τ makes the weights sum to 1. Sorting
finds the *support*, which is the keys above τ. From the support, τ has a closed form, so the
gradient needs no sorting.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxmt.models.attention import Mask, Scores, Weights


def sparsemax(scores: Scores, mask: Mask) -> Weights:
    """Compute sparsemax (Martins and Astudillo 2016): p = [z - τ]₊.

    Args:
        scores: The z, for each query and key.
        mask: True where a query may attend to a key.

    Returns:
        Weights that sum to 1 for each query.
    """
    z = _shifted(scores, mask)
    ranked, rank = _ranked(z)
    # If τ were the k-th score, the weights would sum to this.
    mass = jnp.cumsum(ranked, axis=-1) - rank * ranked
    support = _support(z, ranked, mass)
    tau = (_sum(support * z) - 1) / _sum(support)
    return support * (z - tau)


def entmax15(scores: Scores, mask: Mask) -> Weights:
    """Compute 1.5-entmax (Peters et al. 2019): p = [z/2 - τ]₊².

    Args:
        scores: The z, for each query and key.
        mask: True where a query may attend to a key.

    Returns:
        Weights that sum to 1 for each query.
    """
    z = _shifted(scores / 2, mask)
    ranked, rank = _ranked(z)
    sums = jnp.cumsum(ranked, axis=-1)
    sums_of_squares = jnp.cumsum(ranked**2, axis=-1)
    # If τ were the k-th score, the weights would sum to this.
    mass = sums_of_squares - 2 * ranked * sums + rank * ranked**2
    support = _support(z, ranked, mass)
    # τ is the smaller root of Σ (z - τ)² = 1 over the support.
    size = _sum(support)
    mean = _sum(support * z) / size
    spread = _sum(support * (z - mean) ** 2)
    tau = mean - jnp.sqrt((1 - spread) / size)
    return support * (z - tau) ** 2


def _shifted(scores: Scores, mask: Mask) -> Scores:
    """Move each query's best score to 0, and its masked scores to -2.

    τ is then at least -1, so nothing below that counts, and no sum can overflow.
    """
    scores = jnp.where(mask, scores, -1e30)
    best = lax.stop_gradient(scores.max(axis=-1, keepdims=True))
    return jnp.maximum(scores - best, -2)


def _ranked(z: Scores) -> tuple[Scores, Array]:
    """Return each query's scores from the highest down, and their ranks from 1."""
    ranked = -jnp.sort(-lax.stop_gradient(z), axis=-1)
    return ranked, jnp.arange(1, z.shape[-1] + 1)


def _support(z: Scores, ranked: Scores, mass: Scores) -> Array:
    """Return 1 for the keys above τ and 0 for the others. A key is above it if its mass is < 1."""
    lowest = jnp.where(mass < 1, ranked, 0).min(axis=-1, keepdims=True)
    return (z >= lowest).astype(z.dtype)


def _sum(x: Array) -> Array:
    return x.sum(axis=-1, keepdims=True)
