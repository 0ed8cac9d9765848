"""The Transformer: Vaswani et al. 2017, "Attention Is All You Need", §3. The defaults are its base model.

§3.2, attention itself, is in attention.py, and the sinusoids of §3.5 are in positions.py.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxmt.models import cache
from jaxmt.models.attention import MultiHeadAttention
from jaxmt.models.base import AttentionMaps, DecoderState, OutputLayer, Seq2Seq
from jaxmt.models.dropout import Dropout
from jaxmt.models.layers import Embeddings, Linear, recomputed, relu
from jaxmt.models.positions import SINUSOIDS
from jaxmt.models.sequences import (
    Ids,
    Pattern,
    Vectors,
    attention_pattern,
    previous_tokens,
    token_positions,
)
from jaxmt.part import Part
from jaxmt.tokens import EOS

ATTENTIONS = {
    "cross": ("decoder", "cross_attention"),
    "encoder": ("encoder", "self_attention"),
    "decoder": ("decoder", "self_attention"),
}
"""§3.2.3: the three uses of attention, each with its stack and its name in a layer."""


class Sublayers(NamedTuple):
    """What a layer is built from. Call each to make one."""

    self_attention: Part
    cross_attention: Part
    feed_forward: Part
    residual: Part
    norm: Part


class Residual(nn.Module):
    """§3.1 and §5.4: LayerNorm(x + Dropout(Sublayer(x))), or with pre-norm x + Dropout(Sublayer(LayerNorm(x)))."""

    make_norm: Part
    dropout: float
    pre_norm: bool

    @nn.compact
    def __call__(self, x: Vectors, sublayer: Callable[[Vectors], Vectors]) -> Vectors:
        norm, drop = self.make_norm(name="norm"), Dropout(self.dropout, name="drop")
        if self.pre_norm:
            return x + drop(sublayer(norm(x)))
        return norm(x + drop(sublayer(x)))


class EncoderLayer(nn.Module):
    """§3.1: self-attention, then the feed-forward network."""

    make: Sublayers

    def setup(self) -> None:
        self.self_attention, self.feed_forward = (
            self.make.self_attention(),
            self.make.feed_forward(),
        )
        self.residual = [self.make.residual() for _ in range(2)]

    def __call__(self, x: Vectors, within: Pattern) -> Vectors:
        x = self.residual[0](x, lambda x: self.self_attention(x, x, *within))
        return self.residual[1](x, self.feed_forward)


class DecoderLayer(nn.Module):
    """§3.1 and §3.2.3: masked self-attention, attention to the encoder's output, then the feed-forward network."""

    make: Sublayers

    def setup(self) -> None:
        self.self_attention, self.cross_attention = (
            self.make.self_attention(),
            self.make.cross_attention(),
        )
        self.feed_forward = self.make.feed_forward()
        self.residual = [self.make.residual() for _ in range(3)]

    def __call__(self, x: Vectors, within: Pattern, encoded: Vectors, across: Pattern) -> Vectors:
        x = self.residual[0](x, lambda x: self.self_attention(x, x, *within))
        x = self.residual[1](x, lambda x: self.cross_attention(x, encoded, *across))
        return self.residual[2](x, self.feed_forward)


class FeedForward(nn.Module):
    """§3.3, Eq. 2: max(0, x W_1 + b_1) W_2 + b_2."""

    width: int
    hidden_size: int
    activation: Callable[[Array], Array] = relu
    activation_dropout: float = 0.0
    dense: Callable[..., nn.Module] = Linear

    @nn.compact
    def __call__(self, x: Vectors) -> Vectors:
        hidden = self.activation(self.dense(self.hidden_size, name="expand")(x))
        return self.dense(self.width, name="contract")(Dropout(self.activation_dropout)(hidden))


class Input(nn.Module):
    """§3.4 and §3.5: Dropout(√d · embedding + position)."""

    positions: str
    learned_positions: int
    dropout: float
    word_dropout: float
    scale: float

    @nn.compact
    def __call__(self, embedded: Vectors, positions: Ids) -> Vectors:
        width = embedded.shape[-1]
        x = (
            Dropout(self.word_dropout, broadcast_dims=(-1,), name="drop_words")(embedded)
            * self.scale
        )
        if self.positions in SINUSOIDS:
            x += SINUSOIDS[self.positions](positions, width)
        elif self.positions == "learned":  # Table 3, row E. They start with a sinusoid's variance.
            table = self.param(
                "positions", nn.initializers.normal(0.5**0.5), (self.learned_positions, width)
            )
            x += jnp.take(table, positions, axis=0, mode="clip")
        return Dropout(self.dropout)(x)


class Memory(NamedTuple):
    source: Ids
    encoded: Vectors


class Transformer(Seq2Seq):
    """Figure 1."""

    layers: int = 6
    decoder_layers: int | None = None
    width: int = 512
    heads: int = 8
    hidden_size: int | None = None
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
    start_token: int = EOS

    self_attention: Part = Part(MultiHeadAttention)
    cross_attention: Part = Part(MultiHeadAttention)
    feed_forward: Part = Part(FeedForward)
    norm: Part = Part(nn.LayerNorm)
    position_bias: Part | None = None
    encoder_layer: Part = Part(EncoderLayer)
    decoder_layer: Part = Part(DecoderLayer)

    def setup(self) -> None:
        width, offer = self.width, self._offer()
        norm = self.norm.bind(**offer)
        make = Sublayers(
            self.self_attention.bind(**offer, rotary=self.positions == "rotary"),
            self.cross_attention.bind(**offer),
            self.feed_forward.bind(**offer),
            Part(Residual, make_norm=norm, dropout=self.dropout, pre_norm=self.pre_norm),
            norm,
        )
        # §3.4: one matrix for both embeddings and the softmax layer.
        table_init = nn.initializers.normal(width**-0.5)
        self.embeddings = Embeddings(self.vocab_size, width, width, self.tie_embeddings, table_init)
        self.logit_bias = (
            self.param("logit_bias", nn.initializers.zeros, (self.vocab_size,))
            if self.output_bias
            else None
        )
        scale = width**0.5 if self.scale_embeddings else 1.0
        inputs = self.positions, self.learned_positions, self.dropout, self.word_dropout, scale
        self.source_input, self.target_input = Input(*inputs), Input(*inputs)

        def stack(layer: Part, depth: int) -> list[nn.Module]:
            layer = layer.bind(**offer, make=make)
            return [
                Part(recomputed(layer.make, self.numerics), **layer.options)() for _ in range(depth)
            ]

        self.encoder = stack(self.encoder_layer, self.layers)
        self.decoder = stack(self.decoder_layer, self.decoder_layers or self.layers)
        # Pre-norm leaves each stack's last sum unnormalised.
        self.encoder_norm, self.decoder_norm = (
            norm() if self.pre_norm else lambda x: x for _ in range(2)
        )
        bias = self.position_bias
        self.encoder_bias, self.decoder_bias = (
            bias and bias.bind(**offer, causal=x)() for x in (False, True)
        )

    def encode(self, source: Ids) -> Memory:
        x = self.source_input(self.embeddings.source(source), token_positions(source))
        x = self._through(
            self.encoder, x, attention_pattern(source, source).biased(self.encoder_bias)
        )
        return Memory(source, self.encoder_norm(x))

    def decode(self, memory: Memory, target: Ids) -> Vectors:
        within, across = (
            attention_pattern(target, target, causal=True),
            attention_pattern(target, memory.source),
        )
        return self.decode_tokens(
            previous_tokens(target), token_positions(target), within, memory.encoded, across
        )

    def decode_tokens(
        self, previous: Ids, positions: Ids, within: Pattern, encoded: Vectors, across: Pattern
    ) -> Vectors:
        if self.start_token != EOS:
            previous = jnp.where(positions == 0, self.start_token, previous)
        x = self.target_input(self.embeddings.target(previous), positions)
        return self.decoder_norm(
            self._through(self.decoder, x, within.biased(self.decoder_bias), encoded, across)
        )

    def output_layer(self) -> OutputLayer:
        return OutputLayer(self.embeddings.output(), self.logit_bias)

    # The paper ends here. The rest joins it to training, search and the viewer.

    def _through(self, layers: list[nn.Module], x: Vectors, *context: Any) -> Vectors:
        x = x.astype(self.numerics.activations)
        for layer in layers:
            skips = self.layer_drop and self.has_rng("dropout")  # LayerDrop: Fan et al. 2020
            y = layer(x, *context)
            x = (
                jnp.where(jax.random.bernoulli(self.make_rng("dropout"), self.layer_drop), x, y)
                if skips
                else y
            )
        return x

    def _offer(self) -> dict[str, Any]:
        """A part gets those of these that it has fields for."""
        sizes = {
            "width": self.width,
            "heads": self.heads,
            "hidden_size": self.hidden_size or 4 * self.width,
        }
        precision = {"numerics": self.numerics, "dtype": jnp.dtype(self.numerics.activations)}
        dense = Part(Linear, numerics=self.numerics, use_bias=self.use_bias)
        return {**sizes, **precision, "use_bias": self.use_bias, "dense": dense}

    @property
    def packs(self) -> bool:  # type: ignore[override]
        parts = self.encoder_layer, self.decoder_layer, self.feed_forward, self.norm
        return all(getattr(part.make, "packs", True) for part in parts)

    def start(self, memory: Memory, beams: int, length: int) -> DecoderState:
        return cache.start(self, memory, beams, length)

    def step(
        self, state: DecoderState, previous: Ids, position: Int[Array, ""]
    ) -> tuple[Vectors, DecoderState]:
        return cache.step(self, state, previous, position)

    def attention_maps(self, sown: Any) -> AttentionMaps:
        maps = {}
        for kind, (stack, name) in ATTENTIONS.items():
            layers = (sown.get(layer.name, {}).get(name) for layer in getattr(self, stack))
            if weights := [layer["weights"][0] for layer in layers if layer]:
                maps[kind] = jnp.stack(weights, axis=1)
        return maps
