"""A prefix language model (Raffel et al. 2020), from the Transformer's layers and cache.

One stack reads the source and then the target, as one sequence. Source tokens see the whole source.
Target tokens see the whole source and the target so far. Only the target is predicted.
"""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxmt.models.base import AttentionMaps, accepts_row_positions
from jaxmt.models.cache import DecoderState, Recorder
from jaxmt.models.sequences import (
    Ids,
    Pattern,
    Positions,
    Vectors,
    attention_pattern,
    previous_tokens,
    sentence_numbers,
    token_positions,
    with_bias,
)
from jaxmt.models.transformer_base import TransformerBase
from jaxmt.tokens import PAD


class DecoderOnly(TransformerBase):
    """A Transformer with one stack. Its fields are those of `TransformerBase`.

    Its layers have no cross-attention, so they are the Transformer's `encoder_layer`.
    """

    def setup(self) -> None:
        """Make the stack."""
        super().setup()
        make = self._sublayers()
        self.input = self._make_input()
        self.decoder_bias = self._make_position_bias(causal=False)
        self.decoder = [self.encoder_layer(make=make) for _ in range(self.layers)]
        self.decoder_norm = self._make_final_norm()

    def encode(self, source: Ids) -> Ids:
        """Return the source as it is, since the stack reads it together with the target."""
        return source

    def decode(self, memory: Ids, target: Ids) -> Vectors:
        """Run the stack on the source and the shifted target, and keep the target's vectors."""
        source = memory
        self._sow_ids(source, target)
        embedded_source = self.embeddings.source(source)
        embedded_target = self.embeddings.target(previous_tokens(target))
        embedded = jnp.concatenate([embedded_source, embedded_target], axis=1)
        hidden = self._stack(embedded, _prefix_pattern(source, target))
        return hidden[:, source.shape[1] :]

    @nn.nowrap
    def decoded_ids(self, source: Ids, target: Ids) -> Ids:
        """Return the source and then the target."""
        return jnp.concatenate([source, target], axis=1)

    def _stack(self, embedded: Vectors, pattern: Pattern) -> Vectors:
        x = self.input(embedded, pattern.positions.query_positions[:, 0, :, 0])
        pattern = with_bias(pattern, self.decoder_bias)
        for layer in self.decoder:
            x = self._run_layer(layer, x, pattern)
        return self.decoder_norm(x)

    def start(self, memory: Ids, beams: int, length: int) -> DecoderState:
        """Run the stack on the source, and put its keys and values at the front of the cache."""
        source = memory
        prefix = Recorder()
        pattern = attention_pattern(source, source)._replace(cache=prefix)
        self._stack(self.embeddings.source(source), pattern)
        return self.cache_layout.start(source, prefix.entries, [], beams, length)

    @accepts_row_positions
    def step(
        self, state: DecoderState, previous: Int[Array, "batch beams"], position: Array
    ) -> tuple[Vectors, DecoderState]:
        """Run the stack on each hypothesis's last token. The cache has all before it."""
        cache = self.cache_layout(state, position)
        source = cache.shared.memory
        tokens = cache.as_queries(previous)
        self._sow_ids(source, tokens)
        pattern = _after_source(cache.by_row(source), cache.pattern())
        hidden = self._stack(self.embeddings.target(tokens), pattern)
        return hidden.reshape(*previous.shape, -1), cache.next_state()

    def attention_maps(self, sown: dict[str, Any]) -> AttentionMaps:
        """Cut each layer's weights into the three kinds that an encoder-decoder has.

        A target token's "cross" and "decoder" weights come from one softmax, and sum to 1 together.
        """
        modules = [sown.get(str(layer.name), {}).get("self_attention") for layer in self.decoder]
        layers = [module["weights"][0] for module in modules if module]
        if not layers:
            return {}
        weights = jnp.stack(layers, axis=1)
        sources = sown["source"][0].shape[1]
        targets = sown["target"][0].shape[1]
        return {
            "cross": weights[..., -targets:, :sources],
            "encoder": weights[..., :sources, :sources],
            "decoder": weights[..., -targets:, sources:],
        }

    def _sow_ids(self, source: Ids, target: Ids) -> None:
        """Tell `attention_maps` where the source ends and the target begins."""
        self.sow("attention", "source", source)
        self.sow("attention", "target", target)


def _prefix_pattern(source: Ids, target: Ids) -> Pattern:
    """Return the pattern for rows that hold their sources and then their targets."""
    sentences = jnp.concatenate([sentence_numbers(source), sentence_numbers(target)], axis=1)
    same_pair = sentences[:, :, None] == sentences[:, None, :]
    index = jnp.arange(sentences.shape[1])
    is_source = index < source.shape[1]
    is_not_later = index[None, :] <= index[:, None]
    mask = same_pair & (is_source | is_not_later)

    # A target's positions go on from the end of its own source.
    source_lengths = jnp.sum(same_pair & is_source, axis=2)
    positions = jnp.concatenate([token_positions(source), token_positions(target)], axis=1)
    positions += jnp.where(is_source, 0, source_lengths)
    both = Positions(positions[:, None, :, None], positions[:, None, None, :])
    return Pattern(mask[:, None], None, both)


def _after_source(source: Ids, within: Pattern) -> Pattern:
    """Widen the pattern of a search step, so that it covers the source's slots too."""
    rows, _, queries, _ = within.mask.shape
    is_token = (source != PAD)[:, None, None]
    source_mask = jnp.broadcast_to(is_token, (rows, 1, queries, source.shape[1]))
    mask = jnp.concatenate([source_mask, within.mask], axis=-1)

    source_lengths = is_token.sum(axis=-1, keepdims=True)
    query_positions = source_lengths + within.positions.query_positions
    source_positions = token_positions(source)[:, None, None]
    target_positions = source_lengths + within.positions.key_positions
    key_positions = jnp.concatenate([source_positions, target_positions], axis=-1)
    return within._replace(mask=mask, positions=Positions(query_positions, key_positions))
