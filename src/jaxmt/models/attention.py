"""Attention: score the keys against a query, take the softmax, and average the values.

The two papers differ only in the score. Everything here can be used without the rest of jaxmt.
"""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import Initializer
from jaxtyping import Array, Bool, Float, Int

from jaxmt.kernels.fused_attention import can_fuse, fused_attention
from jaxmt.kernels.numerics import FLOAT32, Numerics
from jaxmt.models.dropout import Dropout
from jaxmt.models.layers import Linear
from jaxmt.models.positions import rotate
from jaxmt.part import Part, parameters

Queries = Float[Array, "*batch queries query_size"]
Keys = Float[Array, "*batch keys key_size"]
Values = Float[Array, "*batch keys value_size"]
Weights = Float[Array, "*batch queries keys"]
Context = Float[Array, "*batch queries value_size"]
Mask = Bool[Array, "#*batch #queries keys"] | None
"""True where a query may attend."""


class Positions(NamedTuple):
    """Each token's place in its sentence, from 0. Their difference has the shape of the scores."""

    query_positions: Int[Array, "#*batch #queries 1"]
    key_positions: Int[Array, "#*batch 1 keys"]


def dot(queries: Queries, keys: Keys) -> Weights:
    return jnp.einsum("...qd,...kd->...qk", queries.astype(keys.dtype), keys, precision="highest")


def masked_softmax(scores: Weights, mask: Mask) -> Weights:
    # A finite floor, so that a padding row with nothing to attend to gives no NaN.
    scores = scores if mask is None else jnp.where(mask, scores, -1e30)
    return jax.nn.softmax(scores.astype(jnp.float32), axis=-1)


def weighted_sum(weights: Weights, values: Values) -> Context:
    return jnp.einsum(
        "...qk,...kd->...qd", weights.astype(values.dtype), values, precision="highest"
    )


def scaled_dot_product_attention(
    queries: Queries,
    keys: Keys,
    values: Values,
    mask: Mask = None,
    bias: Weights | None = None,
    dropout: Callable[[Weights], Weights] = lambda weights: weights,
) -> tuple[Context, Weights]:
    """Vaswani Eq. 1: softmax(QKᵀ / √d_k) V."""
    scores = dot(queries, keys) * keys.shape[-1] ** -0.5
    weights = masked_softmax(scores if bias is None else scores + bias, mask)
    return weighted_sum(dropout(weights), values), weights


def additive_scores(queries: Queries, keys: Keys, v: Float[Array, "size"]) -> Weights:
    """Bahdanau §A.1.2: e_ij = v_aᵀ tanh(W_a s_{i-1} + U_a h_j), given those two products as queries and keys."""
    hidden = jnp.tanh(queries[..., :, None, :] + keys[..., None, :, :])
    return jnp.dot(hidden, v.astype(hidden.dtype), precision="highest")


def attend(scores: Weights, values: Values, mask: Mask = None) -> tuple[Context, Weights]:
    """Bahdanau Eq. 6 and 5: α_ij = exp(e_ij) / Σ_k exp(e_ik), and c_i = Σ_j α_ij h_j."""
    weights = masked_softmax(scores, mask)
    return weighted_sum(weights, values), weights


def additive_attention(
    queries: Queries, keys: Keys, values: Values, v: Float[Array, "size"], mask: Mask = None
) -> tuple[Context, Weights]:
    """The last two in one call, for use without modules."""
    return attend(additive_scores(queries, keys, v), values, mask)


class Score(nn.Module):
    """How well each key answers each query. A new kind of attention may subclass this.

    `__call__` also gets `query_positions` and `key_positions` if it has parameters of those names.
    """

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


class AdditiveScore(Score):
    """Bahdanau's alignment model, with its weights W_a, U_a and v_a. Luong's `concat` is the same function."""

    def setup(self) -> None:
        self.query = Linear(self.hidden_size, self.numerics, False, self.kernel_init)
        self.key = Linear(self.hidden_size, self.numerics, False, self.kernel_init)
        self.v = self.param("v", self.vector_init, (self.hidden_size,))

    def prepare(self, keys: Keys) -> Keys:
        return self.key(keys)

    def __call__(self, queries: Queries, keys: Keys) -> Weights:
        return additive_scores(self.query(queries), keys, self.v)


def prepare_keys(score: nn.Module | None, keys: Keys) -> Keys:
    return score.prepare(keys) if score is not None and hasattr(score, "prepare") else keys


def score_keys(score: nn.Module, queries: Queries, keys: Keys, positions: Positions) -> Weights:
    wanted = parameters(type(score).__call__)
    return score(
        queries,
        keys,
        **{name: value for name, value in positions._asdict().items() if name in wanted},
    )


class Attention(nn.Module):
    """One head over a memory that serves as both keys and values, as in the recurrent models."""

    score: nn.Module

    def prepare(self, memory: Values) -> Keys:
        return prepare_keys(self.score, memory)

    def __call__(
        self,
        queries: Queries,
        memory: Values,
        mask: Mask = None,
        keys: Keys | None = None,
        position: Array | int = 0,
    ) -> tuple[Context, Weights]:
        """`keys` is `prepare(memory)`, for callers that attend many times. `position` counts target words."""
        positions = Positions(jnp.full((1, 1), position), jnp.arange(memory.shape[-2])[None])
        scores = score_keys(
            self.score, queries, self.prepare(memory) if keys is None else keys, positions
        )
        return self.weigh(scores, queries, memory, mask, position)

    def weigh(
        self, scores: Weights, queries: Queries, memory: Values, mask: Mask, position: Array | int
    ) -> tuple[Context, Weights]:
        return attend(scores, memory, mask)


class MultiHeadAttention(nn.Module):
    """Vaswani §3.2.2: Concat(head_1, ..., head_h) W^O, where head_i = Attention(Q W_i^Q, K W_i^K, V W_i^V)."""

    width: int
    heads: int
    key_size: int | None = None
    value_size: int | None = None
    scoring: Callable[..., nn.Module] | None = None
    """A `Score` to use in place of Eq. 1's."""
    dropout: float = 0.0
    numerics: Numerics = FLOAT32
    use_bias: bool = True
    rotary: bool = False

    def setup(self) -> None:
        key_size, value_size = (
            size or self.width // self.heads for size in (self.key_size, self.value_size)
        )
        # Glorot's variance for the three projections taken as one matrix. Post-norm needs it this small.
        small = nn.initializers.variance_scaling(0.5, "fan_avg", "uniform")
        self.query = Linear(self.heads * key_size, self.numerics, self.use_bias, small)
        self.key = Linear(self.heads * key_size, self.numerics, self.use_bias, small)
        self.value = Linear(self.heads * value_size, self.numerics, self.use_bias, small)
        self.output = Linear(self.width, self.numerics, self.use_bias)
        sizes = {"query_size": key_size, "hidden_size": key_size, "heads": self.heads}
        self.score = (
            Part(self.scoring).bind(**sizes, numerics=self.numerics)() if self.scoring else None
        )
        self.drop = Dropout(self.dropout)

    def __call__(
        self,
        x: Float[Array, "*batch queries width"],
        memory: Float[Array, "*batch keys width"],
        mask: Mask = None,
        bias: Weights | None = None,
        positions: Positions | None = None,
    ) -> Float[Array, "*batch queries width"]:
        """Attends from `x` to `memory`. Masks and biases are [..., head, query, key], and so are the sown weights."""
        positions = positions or Positions(
            jnp.arange(x.shape[-2])[:, None], jnp.arange(memory.shape[-2])[None]
        )
        keys, values = self.project(memory, positions)
        queries = self._rotated(self._split(self.query(x)), positions)
        heads = self._attend(queries, keys, values, mask, bias, positions)
        output = self.output(heads.swapaxes(-3, -2).reshape(*x.shape[:-1], -1))
        if self.is_mutable_collection("attention"):
            self.sow("attention", "norms", self._carried_norms(values))
        return output

    def project(
        self, memory: Float[Array, "*batch keys width"], positions: Positions
    ) -> tuple[Keys, Values]:
        """Each head's keys and values: what a decoder caches."""
        keys = prepare_keys(self.score, self._rotated(self._split(self.key(memory)), positions))
        return keys, self._split(self.value(memory))

    def _attend(
        self,
        queries: Queries,
        keys: Keys,
        values: Values,
        mask: Mask,
        bias: Weights | None,
        positions: Positions,
    ) -> Context:
        needs_weights = self.is_mutable_collection("attention") or (
            self.dropout and self.has_rng("dropout")
        )
        if self.score is not None:
            scores = score_keys(self.score, queries, keys, positions)
            weights = masked_softmax(scores if bias is None else scores + bias, mask)
            heads = weighted_sum(self.drop(weights), values)
        elif bias is None and not needs_weights and can_fuse(self.numerics, queries, keys, values):
            return fused_attention(self.numerics, queries, keys, values, mask)
        else:
            heads, weights = scaled_dot_product_attention(
                queries, keys, values, mask, bias, self.drop
            )
        self.sow("attention", "weights", weights)
        return heads

    def _carried_norms(self, values: Values) -> Float[Array, "*batch heads 1 keys"]:
        """Kobayashi et al. 2020: ‖v W_i^O‖, the size of what a weight of 1 on each key would add to the output."""
        rows: Array = self.output.get_variable("params", "kernel").reshape(
            self.heads, -1, self.width
        )
        return jnp.linalg.norm(jnp.matmul(values, rows, precision="highest"), axis=-1)[..., None, :]

    def _split(self, x: Array) -> Float[Array, "*batch heads length size"]:
        return x.reshape(*x.shape[:-1], self.heads, -1).swapaxes(-3, -2)

    def _rotated(self, heads: Array, positions: Positions) -> Array:
        """Only self-attention is rotary, and there the new keys stand where the queries do."""
        return rotate(heads, positions.query_positions[..., 0]) if self.rotary else heads
