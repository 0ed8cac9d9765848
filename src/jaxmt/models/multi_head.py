"""Multi-head attention (Vaswani §3.2.2). Training and search run this same module."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmt.kernels.flax_dropout import is_on
from jaxmt.kernels.fused_attention import fused_where_possible
from jaxmt.kernels.linear import Linear
from jaxmt.kernels.numerics import FLOAT32, Numerics
from jaxmt.models import scores
from jaxmt.models.attention import Context, Mask, Scores, Weights, scaled_dot_product_attention
from jaxmt.models.dropout import Dropout
from jaxmt.models.positions import rotate
from jaxmt.models.sequences import Cache, Positions

AttentionFn = Callable[..., tuple[Context, Weights | None]]
Heads = Float[Array, "*batch heads length size"]

# This is Glorot's variance for the three projections taken as one matrix. With the full variance
# for each, a post-norm model learns poorly.
SMALL_INIT = nn.initializers.variance_scaling(0.5, "fan_avg", "uniform")


class MultiHeadAttention(nn.Module):
    """Concat(head_1, ..., head_h) W^O, where head_i = Attention(Q W_i^Q, K W_i^K, V W_i^V).

    Attributes:
        width: d_model, the size of the output.
        heads: h.
        kv_heads: Fewer heads for keys and values, each shared by a group of query heads (Ainslie
            et al. 2023). By default h.
        key_size: d_k; by default width / heads.
        value_size: d_v; by default width / heads.
        attention_fn: Maps `(queries, keys, values, mask, bias)` to the heads' outputs and weights.
            It also gets `dropout=` while weights are dropped, and `score_fn=` with `make_score`.
        make_score: Makes a `Score` module, to use in place of QKᵀ / √d_k.
        call_score: Maps `(score, positions, queries, keys)` to the scores. It exists because some
            scores take the positions, and others don't.
        dropout: The rate of dropout on the weights.
        rotary: Whether to rotate queries and keys by their positions. For self-attention only.
        qk_norm: Whether each head's queries and keys get an RMS norm.
        use_bias: Whether the four projections have biases.
        numerics: The precision of the projections.
    """

    width: int
    heads: int
    kv_heads: int | None = None
    key_size: int | None = None
    value_size: int | None = None
    attention_fn: AttentionFn = scaled_dot_product_attention
    make_score: Callable[..., nn.Module] | None = None
    call_score: scores.ScoreCaller = scores.call_without_positions
    dropout: float = 0.0
    rotary: bool = False
    qk_norm: bool = False
    use_bias: bool = True
    numerics: Numerics = FLOAT32

    def __call__(
        self,
        x: Float[Array, "*batch queries width"],
        memory: Float[Array, "*batch keys width"],
        mask: Mask | None = None,
        bias: Scores | None = None,
        positions: Positions | None = None,
        cache: Cache | None = None,
        deterministic: bool | None = None,
    ) -> Float[Array, "*batch queries width"]:
        """Attend from `x` to `memory`, and sow the weights into the "attention" collection.

        Args:
            x: The vectors that ask.
            memory: The vectors that answer. For self-attention, this is `x`.
            mask: True where a query may attend to a key, as [..., heads, queries, keys].
            bias: Numbers to add to the scores, in the same shape.
            positions: Where the queries and keys stand; by default 0, 1, 2 and so on.
            cache: In search, the keys and values of the earlier steps. It comes with `positions`.
            deterministic: True turns dropout off. By default a "dropout" key turns it on.

        Returns:
            One vector for each of `x`.
        """
        if positions is None:
            positions = _in_order(x.shape[-2], memory.shape[-2])
        kv_heads = self.kv_heads or self.heads

        keys = split_heads(self.key(memory), kv_heads)  # [batch, kv_heads, keys, d_k]
        keys = self._rotated(self.key_norm(keys), positions)
        if self.score is not None:
            keys = scores.prepare_keys(self.score, keys)
        values = split_heads(self.value(memory), kv_heads)  # [batch, kv_heads, keys, d_v]
        if cache is not None:
            keys, values = cache.update(keys, values)
        keys = repeat_heads(keys, self.heads)
        values = repeat_heads(values, self.heads)

        queries = split_heads(self.query(x), self.heads)  # [batch, heads, queries, d_k]
        queries = self._rotated(self.query_norm(queries), positions)

        attention_fn = self._bound_attention_fn(positions, deterministic)
        heads, weights = attention_fn(queries, keys, values, mask, bias)  # Eq. 1 by default
        self.sow("attention", "weights", weights)
        self.sow("attention", "values", values)
        return self.output(merge_heads(heads))

    def setup(self) -> None:
        """Make the projections. Each holds the matrices of all its heads side by side."""
        key_size = self.key_size or self.width // self.heads
        value_size = self.value_size or self.width // self.heads
        kv_heads = self.kv_heads or self.heads
        linear = partial(Linear, numerics=self.numerics, use_bias=self.use_bias)
        self.query = linear(self.heads * key_size, kernel_init=SMALL_INIT)
        self.key = linear(kv_heads * key_size, kernel_init=SMALL_INIT)
        self.value = linear(kv_heads * value_size, kernel_init=SMALL_INIT)
        self.output = linear(self.width)
        self.drop = Dropout(self.dropout)

        rms_norm = partial(nn.RMSNorm, dtype=self.numerics.activations)
        self.query_norm = rms_norm() if self.qk_norm else identity
        self.key_norm = rms_norm() if self.qk_norm else identity
        score_sizes = {"query_size": key_size, "hidden_size": key_size}
        self.score = (
            self.make_score(**score_sizes, numerics=self.numerics) if self.make_score else None
        )

    def _rotated(self, heads: Heads, positions: Positions) -> Heads:
        if not self.rotary:
            return heads
        # In self-attention, the keys that are new in this call stand where the queries do.
        return rotate(heads, positions.query_positions[..., 0])

    def _bound_attention_fn(self, positions: Positions, deterministic: bool | None) -> AttentionFn:
        """Return `attention_fn` with any dropout and score filled in, or a GPU kernel for it."""
        options: dict[str, Callable] = {}
        if is_on(self.drop, deterministic):
            options["dropout"] = self.drop
        if self.score is not None:
            options["score_fn"] = partial(self.call_score, self.score, positions)

        is_eq_1 = self.attention_fn is scaled_dot_product_attention and not options
        wants_weights = self.is_mutable_collection("attention")
        if self.numerics.fused_attention and is_eq_1 and not wants_weights:
            return partial(fused_where_possible, self.numerics, scaled_dot_product_attention)
        return partial(self.attention_fn, **options)


def split_heads(x: Float[Array, "*batch length all_heads"], heads: int) -> Heads:
    """Cut the last axis into heads, and move those before the positions."""
    return x.reshape(*x.shape[:-1], heads, -1).swapaxes(-3, -2)


def merge_heads(x: Heads) -> Float[Array, "*batch length all_heads"]:
    """Undo `split_heads`. This is the paper's Concat."""
    x = x.swapaxes(-3, -2)
    return x.reshape(*x.shape[:-2], -1)


def repeat_heads(x: Heads, heads: int) -> Heads:
    """Repeat each head of keys or values for the query heads of its group."""
    group = heads // x.shape[-3]
    return x if group == 1 else jnp.repeat(x, group, axis=-3)


def identity(x: Array) -> Array:
    """Stand in for a norm that is switched off."""
    return x


def _in_order(queries: int, keys: int) -> Positions:
    return Positions(jnp.arange(queries)[:, None], jnp.arange(keys)[None])
