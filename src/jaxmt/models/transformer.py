"""The Transformer: Vaswani et al. 2017, "Attention Is All You Need", §3."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxmt.config.model import TransformerConfig
from jaxmt.models.attention import Mask, MultiHeadAttention
from jaxmt.models.base import AttentionMaps, DecoderState, Seq2Seq
from jaxmt.models.layers import Dropout, Embeddings, Linear, Noise, recomputed
from jaxmt.models.numerics import Numerics
from jaxmt.models.output import OutputLayer
from jaxmt.models.positions import sinusoids
from jaxmt.models.registry import find_score
from jaxmt.models.sequences import (
    Heads,
    Ids,
    Positions,
    Vectors,
    causal,
    previous_tokens,
    same_sentence,
    token_positions,
)
from jaxmt.tokens import PAD

NORM_EPSILON = 1e-6
MOST_SHARING_BEAMS = 16
"""Every beam reads all of a shared cache, at a cost that grows with their square. More beams get a cache each."""


class Memory(NamedTuple):
    source: Ids
    encoded: Vectors


class Cache(NamedTuple):
    """One layer's keys and values, for the source or for every beam at every step in the order written.

    Entries never move. A hypothesis sees its own history through a mask, so that reordering
    the beams costs one small mask and not a copy of the cache.
    """

    key_columns: Float[Array, "batch heads size slots"]
    """Transposed once here, because XLA's CPU product would do it again at every step."""
    values: Heads

    @classmethod
    def of(cls, keys: Heads, values: Heads) -> "Cache":
        return cls(keys.swapaxes(2, 3), values)

    def read(self) -> tuple[Heads, Heads]:
        return self.key_columns.swapaxes(2, 3), self.values

    def write(self, keys: Heads, values: Heads, position: Int[Array, ""]) -> "Cache":
        slot = position * keys.shape[2]
        return Cache(
            lax.dynamic_update_slice_in_dim(self.key_columns, keys.swapaxes(2, 3), slot, axis=3),
            lax.dynamic_update_slice_in_dim(self.values, values, slot, axis=2),
        )


def _by_beam(caches: list[Cache], beams: int) -> list[Cache]:
    return jax.tree.map(lambda x: x.reshape(-1, beams, *x.shape[1:]), caches)


def layer_norm(numerics: Numerics) -> nn.LayerNorm:
    return nn.LayerNorm(NORM_EPSILON, dtype=numerics.activations)


def multi_head(config: TransformerConfig, numerics: Numerics) -> MultiHeadAttention:
    sizes = config.width, config.heads, config.key_size, config.value_size
    return MultiHeadAttention(*sizes, find_score(config.scoring), config.attention_dropout, numerics)


class Residual(nn.Module):
    """§3.1 and §5.4: LayerNorm(x + Dropout(Sublayer(x))), or with pre-norm x + Dropout(Sublayer(LayerNorm(x)))."""

    config: TransformerConfig
    numerics: Numerics

    def setup(self) -> None:
        self.norm = layer_norm(self.numerics)
        self.drop = Dropout(self.config.dropout)

    def __call__(self, x: Vectors, sublayer: Callable[[Vectors], Vectors], noise: Noise) -> Vectors:
        if self.config.norm == "pre":
            return x + self.drop(sublayer(self.norm(x)), noise)
        return self.norm(x + self.drop(sublayer(x), noise))


class FeedForward(nn.Module):
    """Eq. 2: max(0, x W_1 + b_1) W_2 + b_2."""

    config: TransformerConfig
    numerics: Numerics

    @nn.compact
    def __call__(self, x: Vectors) -> Vectors:
        hidden = Linear(self.config.feed_forward or 4 * self.config.width, self.numerics, name="expand")(x)
        return Linear(self.config.width, self.numerics, name="contract")(nn.relu(hidden))


class EncoderLayer(nn.Module):
    config: TransformerConfig
    numerics: Numerics

    def setup(self) -> None:
        self.self_attention = multi_head(self.config, self.numerics)
        self.feed_forward = FeedForward(self.config, self.numerics)
        self.residual = [Residual(self.config, self.numerics) for _ in range(2)]

    def __call__(self, x: Vectors, mask: Mask, rotary: Positions, noise: Noise) -> Vectors:
        def attend_to_self(x: Vectors) -> Vectors:
            return self.self_attention.attend(x, *self.self_attention.project(x, rotary), mask, noise, rotary)

        x = self.residual[0](x, attend_to_self, noise)
        return self.residual[1](x, self.feed_forward, noise)


class DecoderLayer(nn.Module):
    config: TransformerConfig
    numerics: Numerics

    def setup(self) -> None:
        self.self_attention = multi_head(self.config, self.numerics)
        self.cross_attention = multi_head(self.config, self.numerics)
        self.feed_forward = FeedForward(self.config, self.numerics)
        self.residual = [Residual(self.config, self.numerics) for _ in range(3)]

    def __call__(
        self,
        x: Vectors,
        mask: Mask,
        source: tuple[Heads, Heads],
        source_mask: Mask,
        rotary: Positions,
        noise: Noise = None,
        cache: Cache | None = None,
        position: Int[Array, ""] | int = 0,
    ) -> tuple[Vectors, Cache | None]:
        """With a cache, `x` holds the newest token of each beam instead of a whole sentence."""

        def attend_to_self(x: Vectors) -> Vectors:
            nonlocal cache
            rows = x if cache is None else x.reshape(len(cache.values), -1, x.shape[-1])
            keys, values = self.self_attention.project(rows, rotary)
            if cache is not None:
                cache = cache.write(keys, values, jnp.asarray(position))
                keys, values = cache.read()
            return self.self_attention.attend(rows, keys, values, mask, noise, rotary).reshape(x.shape)

        x = self.residual[0](x, attend_to_self, noise)
        x = self.residual[1](x, lambda x: self.cross_attention.attend(x, *source, source_mask, noise), noise)
        return self.residual[2](x, self.feed_forward, noise), cache


class Input(nn.Module):
    """§3.4 and §3.5: Dropout(√d · embedding + position)."""

    config: TransformerConfig
    numerics: Numerics

    @nn.compact
    def __call__(self, embedded: Vectors, positions: Ids, noise: Noise = None) -> Vectors:
        config = self.config
        x = embedded * config.width**0.5
        if config.positions == "sinusoidal":
            x += sinusoids(positions, config.width)
        elif config.positions == "learned":
            shape = config.learned_positions, config.width
            table = self.param("positions", nn.initializers.normal(0.5**0.5), shape)  # a sinusoid's variance
            x += jnp.take(table, positions, axis=0, mode="clip")
        return Dropout(config.dropout)(x, noise).astype(self.numerics.activations)


class Transformer(Seq2Seq):
    config: TransformerConfig

    packs: ClassVar[bool] = True

    def setup(self) -> None:
        config, numerics, width = self.config, self.numerics, self.config.width
        table_init = nn.initializers.normal(width**-0.5)
        self.embeddings = Embeddings(self.vocab_size, width, width, config.tie_embeddings, table_init)
        self.source_input, self.target_input = Input(config, numerics), Input(config, numerics)
        encoder_layer, decoder_layer = recomputed(EncoderLayer, numerics), recomputed(DecoderLayer, numerics)
        self.encoder = [encoder_layer(config, numerics) for _ in range(config.layers)]
        self.decoder = [decoder_layer(config, numerics) for _ in range(config.decoder_layers or config.layers)]
        # Pre-norm leaves each stack's last sum unnormalised.
        self.encoder_norm = layer_norm(numerics) if config.norm == "pre" else lambda x: x
        self.decoder_norm = layer_norm(numerics) if config.norm == "pre" else lambda x: x

    def encode(self, source: Ids, noise: Noise = None) -> Memory:
        positions, mask = token_positions(source), same_sentence(source, source)
        x = self.source_input(self.embeddings.source(source), positions, noise)
        for layer in self.encoder:
            x = layer(x, mask, self._rotary(positions), noise)
        return Memory(source, self.encoder_norm(x))

    def decode(self, memory: Memory, target: Ids, noise: Noise = None) -> Vectors:
        positions, source_mask = token_positions(target), same_sentence(target, memory.source)
        mask = same_sentence(target, target) & causal(target.shape[1])
        x = self.target_input(self.embeddings.target(previous_tokens(target)), positions, noise)
        for layer in self.decoder:
            source = layer.cross_attention.project(memory.encoded)
            x, _ = layer(x, mask, source, source_mask, self._rotary(positions), noise)
        return self.decoder_norm(x)

    def output_layer(self) -> OutputLayer:
        return OutputLayer(self.embeddings.output())

    def start(self, memory: Memory, beams: int, length: int) -> DecoderState:
        sources = [Cache.of(*layer.cross_attention.project(memory.encoded)) for layer in self.decoder]
        source_mask, batch = (memory.source != PAD)[:, None, None, :], len(memory.source)

        def empty(rows: int, slots: int) -> list[Cache]:
            def zeros(like: Heads) -> Heads:
                return jnp.zeros((rows, like.shape[1], slots, like.shape[3]), like.dtype)

            return [Cache.of(*map(zeros, source.read())) for source in sources]

        if beams > MOST_SHARING_BEAMS:
            return DecoderState((sources, source_mask, None), _by_beam(empty(batch * beams, length), beams))
        history = jnp.zeros((batch, beams, length * beams), bool)
        return DecoderState(shared=(sources, source_mask, empty(batch, length * beams)), per_beam=history)

    def step(
        self, state: DecoderState, previous: Int[Array, "batch beams"], position: Int[Array, ""]
    ) -> tuple[Float[Array, "batch beams width"], DecoderState]:
        """The beams take the place of a sentence's positions, so they share one copy of the source."""
        (sources, source_mask, caches), beams = state.shared, previous.shape[1]
        if beams > MOST_SHARING_BEAMS:
            caches = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), state.per_beam)
            mask = (jnp.arange(caches[0].values.shape[2]) <= position)[None, None, None]
        else:
            own_slot = jnp.arange(state.per_beam.shape[2]) == position * beams + jnp.arange(beams)[:, None]
            mask = (state.per_beam | own_slot)[:, None]
        positions, written = jnp.full((1, 1), position), []
        x = self.target_input(self.embeddings.target(previous), positions)
        for layer, source, cache in zip(self.decoder, sources, caches, strict=True):
            x, cache = layer(x, mask, source.read(), source_mask, self._rotary(positions), None, cache, position)
            written.append(cache)
        if beams > MOST_SHARING_BEAMS:
            return self.decoder_norm(x), DecoderState(state.shared, _by_beam(written, beams))
        return self.decoder_norm(x), DecoderState((sources, source_mask, written), mask[:, 0])

    def attention_maps(self, sown: Any) -> AttentionMaps:
        def stack(side: str, kind: str) -> Array:
            layers = range(sum(name.startswith(side) for name in sown))
            return jnp.stack([sown[f"{side}_{layer}"][kind]["weights"][0] for layer in layers], axis=1)

        return {
            "cross": stack("decoder", "cross_attention"),
            "encoder": stack("encoder", "self_attention"),
            "decoder": stack("decoder", "self_attention"),
        }

    def _rotary(self, positions: Ids) -> Positions:
        return positions if self.config.positions == "rotary" else None
