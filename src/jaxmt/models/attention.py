"""Attention as plain functions: score the keys, turn the scores into weights, average the values.

The two papers differ only in the score. multi_head.py and single_head.py add the learnt weights.
`exact_einsum` and `exact_dot` are JAX's own, but keep a GPU from rounding float32 to fewer bits.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxmt.kernels.numerics import exact_dot, exact_einsum

Queries = Float[Array, "*batch queries query_size"]
Keys = Float[Array, "*batch keys key_size"]
Values = Float[Array, "*batch keys value_size"]
Scores = Float[Array, "*batch queries keys"]
Weights = Float[Array, "*batch queries keys"]
Context = Float[Array, "*batch queries value_size"]
Mask = Bool[Array | np.ndarray, "#*batch #queries keys"]
"""True where a query may attend to a key."""

WeightsFn = Callable[[Scores, Mask], Weights]
"""The step from scores to weights. sparse_weights.py has others than the softmax."""


def masked_softmax(scores: Scores, mask: Mask) -> Weights:
    """Take the softmax over the keys that the mask allows.

    Args:
        scores: How well each key matches each query.
        mask: True where a query may attend to a key.

    Returns:
        Weights that sum to 1 for each query.
    """
    # The floor is finite. A query with no allowed key, such as padding, then gets equal weights on
    # all keys, which nothing reads, and not NaN.
    return jax.nn.softmax(jnp.where(mask, scores, -1e30), axis=-1)


def attend(
    scores: Scores,
    values: Values,
    mask: Mask | None = None,
    weights_fn: WeightsFn = masked_softmax,
    dropout: Callable[[Weights], Weights] | None = None,
) -> tuple[Context, Weights]:
    """Compute Bahdanau Eq. 6 and 5: α_ij = exp(e_ij) / Σ_k exp(e_ik), and c_i = Σ_j α_ij h_j.

    Args:
        scores: The e_ij, for query i and key j.
        values: The h_j.
        mask: True where a query may attend to a key. None allows all.
        weights_fn: The step from scores to weights, by default Eq. 6.
        dropout: A function to apply to the weights before the sum.

    Returns:
        The contexts c_i, and the weights α_ij before dropout.
    """
    if mask is None:
        mask = np.ones(scores.shape[-1], bool)
    weights = weights_fn(scores.astype(jnp.float32), mask)
    kept = weights if dropout is None else dropout(weights)
    return weighted_sum(kept, values), weights


def weighted_sum(weights: Weights, values: Values) -> Context:
    """Return the values' weighted sum for each query."""
    return exact_einsum("...qk,...kd->...qd", weights, values)


def dot_scores(queries: Queries, keys: Keys) -> Scores:
    """Return QKᵀ."""
    return exact_einsum("...qd,...kd->...qk", queries, keys)


def scaled_dot_scores(queries: Queries, keys: Keys) -> Scores:
    """Return QKᵀ / √d_k. Without the scale, a large head's softmax would start out saturated."""
    return dot_scores(queries, keys) * keys.shape[-1] ** -0.5


def scaled_dot_product_attention(
    queries: Queries,
    keys: Keys,
    values: Values,
    mask: Mask | None = None,
    bias: Scores | None = None,
    dropout: Callable[[Weights], Weights] | None = None,
    score_fn: Callable[[Queries, Keys], Scores] = scaled_dot_scores,
    weights_fn: WeightsFn = masked_softmax,
) -> tuple[Context, Weights]:
    """Compute Vaswani Eq. 1: softmax(QKᵀ / √d_k) V.

    Args:
        queries: Q.
        keys: K.
        values: V.
        mask: True where a query may attend to a key. None allows all.
        bias: Numbers to add to the scores.
        dropout: A function to apply to the weights before the sum.
        score_fn: A score to use in place of QKᵀ / √d_k.
        weights_fn: A function to use in place of the softmax.

    Returns:
        One context vector for each query, and the weights.
    """
    scores = score_fn(queries, keys)
    if bias is not None:
        scores += bias
    return attend(scores, values, mask, weights_fn, dropout)


def additive_scores(queries: Queries, keys: Keys, v: Float[Array, "size"]) -> Scores:
    """Compute Bahdanau §A.1.2: e_ij = v_aᵀ tanh(W_a s_{i-1} + U_a h_j).

    Args:
        queries: The projected decoder states, W_a s_{i-1}.
        keys: The projected annotations, U_a h_j.
        v: The vector v_a.

    Returns:
        The scores e_ij.
    """
    hidden = jnp.tanh(queries[..., :, None, :] + keys[..., None, :, :])
    return exact_dot(hidden, v)


def additive_attention(
    queries: Queries, keys: Keys, values: Values, v: Float[Array, "size"], mask: Mask | None = None
) -> tuple[Context, Weights]:
    """Compute additive attention (Bahdanau Eq. 5 and 6) from projected queries and keys.

    Args:
        queries: The projected decoder states, W_a s_{i-1}.
        keys: The projected annotations, U_a h_j.
        values: The annotations h_j.
        v: The vector v_a.
        mask: True where a query may attend to a key. None allows all.

    Returns:
        One context vector for each query, and the weights.
    """
    return attend(additive_scores(queries, keys, v), values, mask)
