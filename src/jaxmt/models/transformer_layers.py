"""The Transformer's layers: Vaswani et al. 2017, §3.1 and §3.3 to §3.5.

Attention itself, §3.2, is in multi_head.py. A `Pattern` holds an attention's mask, position bias,
positions and cache, so that a layer can pass them on without looking at them.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from jaxmt.kernels.linear import Linear, relu
from jaxmt.kernels.numerics import FLOAT32, Numerics
from jaxmt.models.dropout import Dropout
from jaxmt.models.positions import SINUSOIDS
from jaxmt.models.sequences import Ids, Pattern, Vectors

Factory = Callable[..., nn.Module]
"""Makes a new module, with weights of its own, each time that it is called."""


class Sublayers(NamedTuple):
    """What a layer is built from. Each factory has its sizes already, and may be given a `name`.

    Attributes:
        self_attention: Makes a `MultiHeadAttention` for a sentence's own tokens.
        cross_attention: Makes one that attends to the encoder's output.
        feed_forward: Makes a feed-forward network.
        residual: Makes a residual connection, called as `residual(x, sublayer)`.
        norm: Makes a normalisation layer.
        numerics: The model's precision.
    """

    self_attention: Factory
    cross_attention: Factory
    feed_forward: Factory
    residual: Factory
    norm: Factory
    numerics: Numerics


class EncoderLayer(nn.Module):
    """§3.1: self-attention, then the feed-forward network.

    Attributes:
        make: The factories of its sub-layers.
    """

    make: Sublayers

    def setup(self) -> None:
        """Make the sub-layers, and a residual connection for each."""
        self.self_attention = self.make.self_attention()
        self.feed_forward = self.make.feed_forward()
        self.residual = [self.make.residual() for _ in range(2)]

    def __call__(self, x: Vectors, within: Pattern) -> Vectors:
        """Run the layer.

        Args:
            x: One vector for each token.
            within: Which tokens may attend to which.

        Returns:
            The tokens' new vectors.
        """
        x = self.residual[0](x, lambda x: self.self_attention(x, x, *within))
        return self.residual[1](x, self.feed_forward)


class DecoderLayer(nn.Module):
    """§3.1: masked self-attention, attention to the encoder's output, the feed-forward network.

    Attributes:
        make: The factories of its sub-layers.
    """

    make: Sublayers

    def setup(self) -> None:
        """Make the sub-layers, and a residual connection for each."""
        self.self_attention = self.make.self_attention()
        self.cross_attention = self.make.cross_attention()
        self.feed_forward = self.make.feed_forward()
        self.residual = [self.make.residual() for _ in range(3)]

    def __call__(self, x: Vectors, within: Pattern, encoded: Vectors, across: Pattern) -> Vectors:
        """Run the layer.

        Args:
            x: One vector for each target token.
            within: Which target tokens may attend to which.
            encoded: The encoder's output.
            across: Which target tokens may attend to which source tokens.

        Returns:
            The target tokens' new vectors.
        """
        x = self.residual[0](x, lambda x: self.self_attention(x, x, *within))
        x = self.residual[1](x, lambda x: self.cross_attention(x, encoded, *across))
        return self.residual[2](x, self.feed_forward)


class Residual(nn.Module):
    """§3.1 and §5.4: the residual connection, norm and dropout around each sub-layer."""

    make_norm: Factory
    dropout: float
    pre_norm: bool

    @nn.compact
    def __call__(self, x: Vectors, sublayer: Callable[[Vectors], Vectors]) -> Vectors:
        """Return LayerNorm(x + Dropout(Sublayer(x))), or its pre-norm form."""
        norm = self.make_norm(name="norm")
        drop = Dropout(self.dropout, name="drop")
        if self.pre_norm:
            return x + drop(sublayer(norm(x)))
        return norm(x + drop(sublayer(x)))


class FeedForward(nn.Module):
    """§3.3: a network with one hidden layer, applied to each position by itself."""

    width: int
    hidden_size: int
    activation: Callable[[Array], Array] = relu
    activation_dropout: float = 0.0
    use_bias: bool = True
    numerics: Numerics = FLOAT32

    @nn.compact
    def __call__(self, x: Vectors) -> Vectors:
        """Compute Eq. 2: max(0, x W_1 + b_1) W_2 + b_2."""
        linear = partial(Linear, numerics=self.numerics, use_bias=self.use_bias)
        hidden = self.activation(linear(self.hidden_size, name="expand")(x))
        hidden = Dropout(self.activation_dropout)(hidden)
        return linear(self.width, name="contract")(hidden)


class Input(nn.Module):
    """§3.4 and §3.5: the step from embeddings to the first layer's input."""

    position_kind: str
    """One of `SINUSOIDS`, or "learned". Any other kind adds nothing here."""
    table_size: int
    """The rows of the learned table. Later positions share its last row."""
    dropout: float
    word_dropout: float
    scale: float
    dtype: str

    @nn.compact
    def __call__(self, embedded: Vectors, positions: Ids) -> Vectors:
        """Return Dropout(scale · embedding + position encoding)."""
        width = embedded.shape[-1]
        drop_words = Dropout(self.word_dropout, broadcast_dims=(-1,), name="drop_words")
        x = drop_words(embedded) * self.scale
        if self.position_kind in SINUSOIDS:
            x += SINUSOIDS[self.position_kind](positions, width)
        elif self.position_kind == "learned":  # Table 3, row E
            like_a_sinusoid = nn.initializers.normal(0.5**0.5)
            table = self.param("positions", like_a_sinusoid, (self.table_size, width))
            x += jnp.take(table, positions, axis=0, mode="clip")
        return Dropout(self.dropout)(x).astype(self.dtype)


def layer_norm(use_bias: bool, numerics: Numerics, name: str | None = None) -> nn.Module:
    """Make the paper's normalisation layer."""
    return nn.LayerNorm(use_bias=use_bias, dtype=numerics.activations, name=name)
