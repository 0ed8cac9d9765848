"""What Luong et al. 2015 and Sutskever et al. 2014 do otherwise than RNNsearch. Each is one of its parts."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxmt.models.attention import (
    Attention,
    Context,
    Keys,
    Mask,
    Queries,
    Score,
    Values,
    Weights,
    attend,
    dot,
    masked_softmax,
    weighted_sum,
)
from jaxmt.models.cells import State
from jaxmt.models.layers import Linear
from jaxmt.models.rnnsearch import Decoder, Encoder, Memory
from jaxmt.models.sequences import Vectors


class DotScore(Score):
    """Luong §3.1: q·k. Of a two-way encoder's annotations, which are twice as wide, it sums the two halves."""

    def prepare(self, keys: Keys) -> Keys:
        return (
            jnp.add(*jnp.split(keys, 2, axis=-1)) if keys.shape[-1] == 2 * self.query_size else keys
        )

    def __call__(self, queries: Queries, keys: Keys) -> Weights:
        return dot(queries, keys)


class ScaledDotScore(DotScore):
    """The Transformer's score, q·k / √d_k, for a recurrent model."""

    def __call__(self, queries: Queries, keys: Keys) -> Weights:
        return dot(queries, keys) * keys.shape[-1] ** -0.5


class GeneralScore(DotScore):
    """Luong §3.1: qᵀ W_a k."""

    def setup(self) -> None:
        self.key = Linear(self.query_size, self.numerics, False, self.kernel_init)

    def prepare(self, keys: Keys) -> Keys:
        return self.key(keys)


class LocalAttention(Attention):
    """Luong §3.2: attention within `window` words of the target position, or of a predicted one."""

    window: int = 10
    predictive: bool = False

    @nn.compact
    def weigh(
        self, scores: Weights, queries: Queries, memory: Values, mask: Mask, position: Array | int
    ) -> tuple[Context, Weights]:
        score, index = self.score, jnp.arange(memory.shape[-2])
        mask = jnp.ones(index.shape, bool) if mask is None else mask
        length = mask.sum(-1, keepdims=True)
        if not self.predictive:
            return attend(
                scores,
                memory,
                mask & (jnp.abs(index - jnp.minimum(position, length - 1)) <= self.window),
            )
        # Eq. 9: p_t = S · sigmoid(v_pᵀ tanh(W_p h_t))
        hidden = jnp.tanh(
            Linear(score.hidden_size, score.numerics, False, score.kernel_init)(queries)
        )
        v = self.param("v", score.vector_init, (score.hidden_size,))
        centre = length * jax.nn.sigmoid(jnp.sum(v * hidden, axis=-1, keepdims=True))
        weights = masked_softmax(scores, mask & (jnp.abs(index - jnp.floor(centre)) <= self.window))
        weights *= jnp.exp(
            -((index - centre) ** 2) / (2 * (self.window / 2) ** 2)
        )  # not renormalised, as published
        return weighted_sum(weights, memory), weights


class LuongDecoder(Decoder):
    """Luong §3: h_t first, then c_t from h_t, then h̃_t = tanh(W_c [c_t; h_t]). Without a score it is Sutskever's."""

    input_feeding: bool = True

    def setup(self) -> None:
        super().setup()
        self.combine = Linear(self.cells[0].width, self.numerics, False, self.cells[0].kernel_init)

    def __call__(
        self, memory: Memory, carry: Any, word: Array, position: Array
    ) -> tuple[Any, tuple]:
        states, attentional = carry
        states, output = self.advance(states, word, attentional, position)
        context, weights = self.context(memory, output, position)
        if self.score:
            output = jnp.tanh(self.combine(jnp.concatenate([context, output], axis=-1))).astype(
                jnp.float32
            )
        return (states, None if attentional is None else output), (output, context, weights)

    def start(self, initial: list[State], beams: int) -> Any:
        """§3.3: with input feeding, each step also reads the h̃ of the one before."""
        states = super().start(initial, beams)
        return states, jnp.zeros_like(states[0][0]) if self.input_feeding and self.score else None


class ReversedEncoder(Encoder):
    """Sutskever §3.3: it reads the source from the last word to the first."""

    def __call__(
        self, x: Vectors, mask: Bool[Array, "batch length"]
    ) -> tuple[Vectors, list[State], list[State]]:
        annotations, last_forward, last_backward = super().__call__(_reverse_words(x, mask), mask)
        # Back in reading order, so that attention weights line up with the words.
        return _reverse_words(annotations, mask), last_forward, last_backward


def _reverse_words(x: Vectors, mask: Bool[Array, "batch length"]) -> Vectors:
    """Each sentence's end token and padding stay where they are."""
    index, words = jnp.arange(x.shape[1]), mask.sum(1, keepdims=True) - 1
    return jnp.take_along_axis(
        x, jnp.where(index < words, words - 1 - index, index)[..., None], axis=1
    )
