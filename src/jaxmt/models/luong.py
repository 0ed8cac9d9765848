"""Where Luong et al. 2015 and Sutskever et al. 2014 differ from RNNsearch. Each is a part of it."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxmt.kernels.linear import Linear
from jaxmt.models.attention import (
    Context,
    Keys,
    Mask,
    Queries,
    Scores,
    Values,
    Weights,
    attend,
    dot_scores,
    scaled_dot_scores,
    weighted_sum,
)
from jaxmt.models.rnnsearch import Carry, Decoder, Encoded, Encoder, Memory, StepOutput
from jaxmt.models.scores import Score
from jaxmt.models.sequences import Vectors
from jaxmt.models.single_head import Attention


class DotScore(Score):
    """Luong §3.1: the score q·k."""

    def prepare(self, keys: Keys) -> Keys:
        """Sum the two halves of a two-way encoder's annotations, which are twice as wide."""
        if keys.shape[-1] != 2 * self.query_size:
            return keys
        forward, backward = jnp.split(keys, 2, axis=-1)
        return forward + backward

    def __call__(self, queries: Queries, keys: Keys) -> Scores:
        """Return q·k."""
        return dot_scores(queries, keys)


class ScaledDotScore(DotScore):
    """The Transformer's score, for a recurrent model."""

    def __call__(self, queries: Queries, keys: Keys) -> Scores:
        """Return q·k / √d_k."""
        return scaled_dot_scores(queries, keys)


class GeneralScore(DotScore):
    """Luong §3.1: the score qᵀ W_a k."""

    def setup(self) -> None:
        """Make W_a."""
        self.key = Linear(self.query_size, self.numerics, False, self.kernel_init)

    def prepare(self, keys: Keys) -> Keys:
        """Return W_a k."""
        return self.key(keys)


class LocalAttention(Attention):
    """Luong §3.2: attention within `window` words of the target position, or of a predicted one."""

    window: int = 10
    predictive: bool = False

    @nn.compact
    def weigh(
        self,
        scores: Scores,
        queries: Queries,
        memory: Values,
        mask: Mask | None,
        position: Array | int,
    ) -> tuple[Context, Weights]:
        """Attend within the window alone."""
        index = jnp.arange(memory.shape[-2])
        if mask is None:
            mask = jnp.ones(index.shape, bool)
        length = mask.sum(-1, keepdims=True)
        if not self.predictive:
            centre = jnp.minimum(position, length - 1)
            in_window = jnp.abs(index - centre) <= self.window
            return attend(scores, memory, mask & in_window, self.weights_fn)

        # Eq. 9: p_t = S · sigmoid(v_pᵀ tanh(W_p h_t))
        score = self.score
        w_p = Linear(score.hidden_size, score.numerics, False, score.kernel_init)
        hidden = jnp.tanh(w_p(queries))
        v_p = self.param("v", score.vector_init, (score.hidden_size,))
        centre = length * jax.nn.sigmoid(jnp.sum(v_p * hidden, axis=-1, keepdims=True))
        in_window = jnp.abs(index - jnp.floor(centre)) <= self.window
        weights = self.weights_fn(scores.astype(jnp.float32), mask & in_window)
        # Eq. 10. As published, the weights are not normalised again.
        weights *= jnp.exp(-((index - centre) ** 2) / (2 * (self.window / 2) ** 2))
        return weighted_sum(weights, memory), weights


class LuongDecoder(Decoder):
    """Luong §3: a decoder that attends after its cells. With no score it is Sutskever's."""

    input_feeding: bool = True
    """§3.3: whether each step also reads the h̃ of the step before."""

    def setup(self) -> None:
        """Add W_c."""
        super().setup()
        first = self.cells[0]
        self.combine = Linear(first.width, self.numerics, False, first.kernel_init)

    def start(self, memory: Memory, beams: int) -> Carry:
        """Add an h̃ of zeros to the first carry, with input feeding."""
        carry = super().start(memory, beams)
        if self.input_feeding and self.score:
            return carry._replace(attentional=jnp.zeros_like(carry.layers[0].output))
        return carry

    def __call__(
        self, memory: Memory, carry: Carry, projected_word: Array, position: Array
    ) -> tuple[Carry, StepOutput]:
        """Compute h_t first, then c_t from h_t, and then h̃_t = tanh(W_c [c_t; h_t])."""
        layers, h = self.run_cells(carry.layers, projected_word, carry.attentional, position)
        c, alpha, attention_state = self.attend(memory, h, carry.attention, position)
        if self.score:
            h = jnp.tanh(self.combine(jnp.concatenate([c, h], axis=-1))).astype(jnp.float32)
        attentional = None if carry.attentional is None else h
        return Carry(layers, attention_state, attentional), StepOutput(h, c, alpha)


class ReversedEncoder(Encoder):
    """Sutskever §3.3: an encoder that reads the source from the last word to the first."""

    def __call__(self, x: Vectors, mask: Bool[Array, "batch length"]) -> Encoded:
        """Return the annotations in reading order, so that weights line up with the words."""
        encoded = super().__call__(_reverse_words(x, mask), mask)
        return encoded._replace(annotations=_reverse_words(encoded.annotations, mask))


def _reverse_words(x: Vectors, mask: Bool[Array, "batch length"]) -> Vectors:
    """Reverse each sentence's words. Its end token and its padding stay where they are."""
    index = jnp.arange(x.shape[1])
    words = mask.sum(1, keepdims=True) - 1
    order = jnp.where(index < words, words - 1 - index, index)
    return jnp.take_along_axis(x, order[..., None], axis=1)
