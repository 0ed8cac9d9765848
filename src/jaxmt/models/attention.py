"""Attention: score the keys against a query, take the softmax, and average the values.

The two papers differ only in the score. Everything here can be used without the rest of jaxmt.
"""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import Initializer
from jaxtyping import Array, Bool, Float

from jaxmt.models.fused import can_fuse, fused_attention
from jaxmt.models.layers import Dropout, Linear, Noise
from jaxmt.models.numerics import FLOAT32, Numerics
from jaxmt.models.positions import rotate
from jaxmt.models.sequences import Heads, Positions, Vectors

Queries = Float[Array, "*batch queries query_size"]
Keys = Float[Array, "*batch keys key_size"]
Values = Float[Array, "*batch keys value_size"]
Weights = Float[Array, "*batch queries keys"]
Context = Float[Array, "*batch queries value_size"]
Mask = Bool[Array, "#*batch #queries keys"] | None
"""True where a query may look."""


def masked_softmax(scores: Weights, mask: Mask) -> Weights:
    # A finite floor, so that a padding row with nothing to look at gives no NaN.
    scores = scores if mask is None else jnp.where(mask, scores, -1e30)
    return jax.nn.softmax(scores.astype(jnp.float32), axis=-1)


def weighted_sum(weights: Weights, values: Values, numerics: Numerics = FLOAT32) -> Context:
    return numerics.einsum("...qk,...kd->...qd", weights, values)


def dot_scores(queries: Queries, keys: Keys, numerics: Numerics = FLOAT32) -> Weights:
    return numerics.einsum("...qd,...kd->...qk", queries, keys)


def additive_scores(queries: Queries, keys: Keys, v: Float[Array, "size"]) -> Weights:
    hidden = jnp.tanh(queries[..., :, None, :] + keys[..., None, :, :])
    return jnp.dot(hidden, v.astype(hidden.dtype), precision="highest")


def scaled_dot_product_attention(
    queries: Queries, keys: Keys, values: Values, mask: Mask = None
) -> tuple[Context, Weights]:
    """Vaswani Eq. 1: softmax(QKᵀ / √d_k) V."""
    weights = masked_softmax(dot_scores(queries, keys) * keys.shape[-1] ** -0.5, mask)
    return weighted_sum(weights, values), weights


def additive_attention(
    queries: Queries, keys: Keys, values: Values, v: Float[Array, "size"], mask: Mask = None
) -> tuple[Context, Weights]:
    """Bahdanau Eq. 5 and 6, given the projections W_a s as queries and U_a h as keys."""
    weights = masked_softmax(additive_scores(queries, keys, v), mask)
    return weighted_sum(weights, values), weights


class Score(nn.Module):
    """How well each key answers each query. A new kind of attention subclasses this."""

    query_size: int
    hidden_size: int
    numerics: Numerics = FLOAT32
    kernel_init: Initializer = nn.initializers.glorot_uniform()
    vector_init: Initializer = nn.initializers.normal(0.1)

    def prepare(self, keys: Keys) -> Keys:
        """The work that needs no query, done once for a sentence and not at every step."""
        return keys

    def __call__(self, queries: Queries, keys: Keys) -> Weights:
        raise NotImplementedError


class DotScore(Score):
    """q·k."""

    def __call__(self, queries: Queries, keys: Keys) -> Weights:
        return dot_scores(queries, keys, self.numerics)


class ScaledDotScore(Score):
    """Vaswani §3.2.1: q·k / √d_k, which keeps the scores' variance at 1 whatever d_k is."""

    def __call__(self, queries: Queries, keys: Keys) -> Weights:
        return dot_scores(queries, keys, self.numerics) * keys.shape[-1] ** -0.5


class GeneralScore(DotScore):
    """Luong §3.1: qᵀ W_a k."""

    def setup(self) -> None:
        self.key = Linear(self.query_size, self.numerics, False, self.kernel_init)

    def prepare(self, keys: Keys) -> Keys:
        return self.key(keys)


class AdditiveScore(Score):
    """Bahdanau §A.1.2: v_aᵀ tanh(W_a q + U_a k). Luong's `concat` is the same function."""

    def setup(self) -> None:
        self.query = Linear(self.hidden_size, self.numerics, False, self.kernel_init)
        self.key = Linear(self.hidden_size, self.numerics, False, self.kernel_init)
        self.v = self.param("v", self.vector_init, (self.hidden_size,))

    def prepare(self, keys: Keys) -> Keys:
        return self.key(keys)

    def __call__(self, queries: Queries, keys: Keys) -> Weights:
        return additive_scores(self.query(queries), keys, self.v)


class Attention(nn.Module):
    """One head over a memory that serves as both keys and values, as in the recurrent models."""

    score: Score

    def prepare(self, memory: Values) -> Keys:
        return self.score.prepare(memory)

    def __call__(
        self, queries: Queries, memory: Values, mask: Mask = None, keys: Keys | None = None, position: Array | int = 0
    ) -> tuple[Context, Weights]:
        """`keys` is `prepare(memory)`, for callers that attend many times. `position` counts target words."""
        weights = self.weigh(queries, self.prepare(memory) if keys is None else keys, mask, position)
        return weighted_sum(weights, memory, self.score.numerics), weights

    def weigh(self, queries: Queries, keys: Keys, mask: Mask, position: Array | int) -> Weights:
        return masked_softmax(self.score(queries, keys), mask)


class LocalAttention(Attention):
    """Luong §3.2: attention within `window` words of the target position, or of a predicted one."""

    window: int = 10
    predictive: bool = False

    @nn.compact
    def weigh(self, queries: Queries, keys: Keys, mask: Mask, position: Array | int) -> Weights:
        score, index = self.score, jnp.arange(keys.shape[-2])
        mask = jnp.ones(index.shape, bool) if mask is None else mask
        length = mask.sum(-1, keepdims=True)
        if self.predictive:
            hidden = jnp.tanh(Linear(score.hidden_size, score.numerics, False, score.kernel_init)(queries))
            v = self.param("v", score.vector_init, (score.hidden_size,))
            centre = length * jax.nn.sigmoid(jnp.sum(v * hidden, axis=-1, keepdims=True))
        else:
            centre = jnp.minimum(position, length - 1)
        near = jnp.abs(index - jnp.floor(centre)) <= self.window
        weights = masked_softmax(score(queries, keys), mask & near)
        if self.predictive:  # not renormalised, as published
            weights *= jnp.exp(-((index - centre) ** 2) / (2 * (self.window / 2) ** 2))
        return weights


class MultiHeadAttention(nn.Module):
    """Vaswani §3.2.2: Concat(head_1, ..., head_h) W^O, where head_i = Attention(Q W_i^Q, K W_i^K, V W_i^V)."""

    width: int
    heads: int
    key_size: int | None = None
    value_size: int | None = None
    scoring: Callable[..., Score] = ScaledDotScore
    dropout: float = 0.0
    numerics: Numerics = FLOAT32

    def setup(self) -> None:
        key_size, value_size = (size or self.width // self.heads for size in (self.key_size, self.value_size))
        # Glorot's variance for the three projections taken as one matrix. Post-norm needs it this small.
        small = nn.initializers.variance_scaling(0.5, "fan_avg", "uniform")
        self.query = Linear(self.heads * key_size, self.numerics, kernel_init=small)
        self.key = Linear(self.heads * key_size, self.numerics, kernel_init=small)
        self.value = Linear(self.heads * value_size, self.numerics, kernel_init=small)
        self.output = Linear(self.width, self.numerics)
        self.score = self.scoring(key_size, key_size, self.numerics)
        self.drop = Dropout(self.dropout)

    def __call__(self, x: Vectors, memory: Vectors, mask: Mask = None, noise: Noise = None) -> Vectors:
        """Attends from `x` to `memory`. The weights are sown into the "attention" collection."""
        return self.attend(x, *self.project(memory), mask, noise)

    def project(self, memory: Vectors, rotary: Positions = None) -> tuple[Heads, Heads]:
        """Each head's keys and values: what a decoder caches."""
        return self.score.prepare(self._split(self.key(memory), rotary)), self._split(self.value(memory))

    def attend(
        self,
        x: Vectors,
        keys: Heads,
        values: Heads,
        mask: Mask,
        noise: Noise = None,
        rotary: Positions = None,
    ) -> Vectors:
        queries = self._split(self.query(x), rotary)
        needs_weights = self.is_mutable_collection("attention") or (self.dropout and noise is not None)
        if type(self.score) is ScaledDotScore and not needs_weights and can_fuse(self.numerics, queries, keys, values):
            heads = fused_attention(self.numerics, queries, keys, values, mask)
        else:
            weights = masked_softmax(self.score(queries, keys), mask)
            self.sow("attention", "weights", weights)
            heads = weighted_sum(self.drop(weights, noise), values, self.numerics)
        return self.output(heads.swapaxes(1, 2).reshape(*x.shape[:2], -1))

    def _split(self, x: Vectors, rotary: Positions = None) -> Heads:
        heads = x.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)
        return heads if rotary is None else rotate(heads, rotary[:, None])
