"""The settings that the Transformer and the decoder-only model share, and the modules they make."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
from jaxtyping import Array

from jaxmt.kernels.logits import OutputLayer
from jaxmt.models.base import Seq2Seq
from jaxmt.models.dropout import layer_drop
from jaxmt.models.embeddings import Embeddings
from jaxmt.models.multi_head import MultiHeadAttention, identity
from jaxmt.models.sequences import Pattern, Vectors
from jaxmt.models.transformer_layers import (
    EncoderLayer,
    Factory,
    FeedForward,
    Input,
    Residual,
    Sublayers,
    layer_norm,
)


class TransformerBase(Seq2Seq):
    """A model made of Transformer layers. The defaults are those of the paper's base model.

    The sizes and rates mean what the config's keys do. Each factory is called with the keyword
    arguments that are named beside it.
    """

    layers: int = 6
    width: int = 512
    heads: int = 8
    hidden_size: int | None = None
    """d_ff; by default 4 × width."""
    dropout: float = 0.1
    word_dropout: float = 0.0
    layer_drop: float = 0.0
    pre_norm: bool = False
    use_bias: bool = True
    positions: str = "sinusoidal"
    learned_positions: int = 256
    tie_embeddings: str = "all"
    scale_embeddings: bool = True
    output_bias: bool = False

    attention: Factory = MultiHeadAttention
    """Gets `width`, `heads`, `rotary`, `use_bias` and `numerics`."""
    feed_forward: Factory = FeedForward
    """Gets `width`, `hidden_size`, `use_bias` and `numerics`."""
    norm: Factory = layer_norm
    """Gets `use_bias` and `numerics`."""
    position_bias: Factory | None = None
    """Gets `heads`, `causal` and `numerics`."""
    encoder_layer: Factory = EncoderLayer
    """Gets `make`, the `Sublayers`."""
    parts_pack: bool = True
    """False if a part mixes positions without the mask, so that a row may hold one sentence."""

    @property
    def packs(self) -> bool:  # type: ignore[override]
        """Return whether a row may hold several sentences."""
        return self.parts_pack

    def setup(self) -> None:
        """Make one matrix for both embeddings and the softmax layer (§3.4), unless untied."""
        self.embeddings = Embeddings(
            self.vocab_size,
            size=self.width,
            output_size=self.width,
            tie=self.tie_embeddings,
            table_init=nn.initializers.normal(self.width**-0.5),
        )
        shape = (self.vocab_size,)
        zeros = nn.initializers.zeros
        self.logit_bias = self.param("logit_bias", zeros, shape) if self.output_bias else None

    def output_layer(self) -> OutputLayer:  # noqa: D102 (as in `Seq2Seq`)
        return OutputLayer(self.embeddings.output(), self.logit_bias)

    def _run_layer(self, layer: nn.Module, x: Vectors, *context: Pattern | Vectors) -> Vectors:
        """Return `layer(x, *context)`, with rematerialisation and LayerDrop if they are on."""
        call = nn.remat(_call) if self.numerics.rematerialize else _call
        return layer_drop(self, self.layer_drop, before=x, after=call(layer, x, *context))

    @nn.nowrap
    def _sublayers(self) -> Sublayers:
        """Return the factories for a layer's contents, with this model's sizes filled in."""
        common = {"use_bias": self.use_bias, "numerics": self.numerics}
        attention = partial(self.attention, width=self.width, heads=self.heads, **common)
        hidden_size = self.hidden_size or 4 * self.width
        feed_forward = partial(self.feed_forward, width=self.width, hidden_size=hidden_size)
        norm = partial(self.norm, **common)
        return Sublayers(
            self_attention=partial(attention, rotary=self.positions == "rotary"),
            cross_attention=partial(attention, rotary=False),
            feed_forward=partial(feed_forward, **common),
            residual=partial(
                Residual, make_norm=norm, dropout=self.dropout, pre_norm=self.pre_norm
            ),
            norm=norm,
            numerics=self.numerics,
        )

    @nn.nowrap
    def _make_input(self) -> Input:
        return Input(
            position_kind=self.positions,
            table_size=self.learned_positions,
            dropout=self.dropout,
            word_dropout=self.word_dropout,
            scale=self.width**0.5 if self.scale_embeddings else 1.0,
            dtype=self.numerics.activations,
        )

    @nn.nowrap
    def _make_final_norm(self) -> Callable[[Vectors], Vectors]:
        """Make the norm after a stack. Only pre-norm needs one, for its last residual sum."""
        return self._sublayers().norm() if self.pre_norm else identity

    @nn.nowrap
    def _make_position_bias(self, causal: bool) -> Callable[[Array, Array], Array] | None:
        if self.position_bias is None:
            return None
        return self.position_bias(heads=self.heads, causal=causal, numerics=self.numerics)


def _call(layer: nn.Module, *arguments: Pattern | Vectors) -> Vectors:
    return layer(*arguments)
