"""The Transformer: Vaswani et al. 2017, "Attention Is All You Need", Figure 1.

`encode` and `decode` are the figure. `start` and `step` run the same decoder one token at a time,
for search, with a key-value cache (cache.py) in place of the earlier tokens.

The layers are in transformer_layers.py. The sizes, the embeddings and the `_make_*` methods are
inherited from transformer_base.py. So is `_run_layer(layer, x, ...)`, which is `layer(x, ...)` plus
LayerDrop and rematerialisation when those are on.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxmt.models.base import AttentionMaps, accepts_row_positions
from jaxmt.models.cache import DecoderState, Entry, Recorder
from jaxmt.models.sequences import (
    Cache,
    Ids,
    Pattern,
    Positions,
    Vectors,
    attention_pattern,
    previous_tokens,
    token_positions,
    with_bias,
)
from jaxmt.models.transformer_base import TransformerBase
from jaxmt.models.transformer_layers import DecoderLayer, Factory
from jaxmt.tokens import EOS, PAD

ATTENTIONS = {
    "cross": ("decoder", "cross_attention"),
    "encoder": ("encoder", "self_attention"),
    "decoder": ("decoder", "self_attention"),
}
"""§3.2.3: the three uses of attention, each with its stack and its name within a layer."""


class Memory(NamedTuple):
    """What the decoder knows of the source: its ids, for the masks, and the encoder's output."""

    source: Ids
    encoded: Vectors


class Transformer(TransformerBase):
    """The encoder-decoder Transformer. The defaults are the paper's base model.

    Its other fields are the sizes, rates and factories of `TransformerBase`.

    Attributes:
        decoder_layers: The decoder's depth, if it is not `layers`.
        decoder_layer: Makes a decoder layer, from the `Sublayers` that it gets as `make`.
        start_token: The token that the decoder reads first.
    """

    decoder_layers: int | None = None
    decoder_layer: Factory = DecoderLayer
    start_token: int = EOS

    def setup(self) -> None:
        """Make the two stacks."""
        super().setup()
        make = self._sublayers()
        self.source_input = self._make_input()
        # A position bias, such as T5's, is added to the scores. The paper's model has None.
        self.encoder_bias = self._make_position_bias(causal=False)
        self.encoder = [self.encoder_layer(make=make) for _ in range(self.layers)]
        self.encoder_norm = self._make_final_norm()

        depth = self.decoder_layers or self.layers
        self.target_input = self._make_input()
        self.decoder_bias = self._make_position_bias(causal=True)
        self.decoder = [self.decoder_layer(make=make) for _ in range(depth)]
        self.decoder_norm = self._make_final_norm()

    def encode(self, source: Ids) -> Memory:
        """Run the encoder: the left half of Figure 1."""
        x = self.source_input(self.embeddings.source(source), token_positions(source))
        within = with_bias(attention_pattern(source, source), self.encoder_bias)
        for layer in self.encoder:
            x = self._run_layer(layer, x, within)
        return Memory(source, self.encoder_norm(x))

    def decode(self, memory: Memory, target: Ids) -> Vectors:
        """Run the decoder on a whole target, shifted right so that no token sees itself."""
        within = attention_pattern(target, target, causal=True)
        across = attention_pattern(target, memory.source)
        previous = previous_tokens(target)
        return self._decoder(previous, token_positions(target), within, memory.encoded, across)

    def _decoder(
        self, previous: Ids, positions: Ids, within: Pattern, encoded: Vectors, across: Pattern
    ) -> Vectors:
        """Run the right half of Figure 1, on whole targets or on one step of search."""
        if self.start_token != EOS:
            previous = jnp.where(positions == 0, self.start_token, previous)
        x = self.target_input(self.embeddings.target(previous), positions)
        within = with_bias(within, self.decoder_bias)
        for layer in self.decoder:
            x = self._run_layer(layer, x, within, encoded, across)
        return self.decoder_norm(x)

    def start(self, memory: Memory, beams: int, length: int) -> DecoderState:
        """Make the caches for search. `cache_layout` is `PlainCache`, or a faster subclass."""
        own, cross = self._record_start_token(memory)
        # Of the arrays [batch, heads, 1, size], keep the shape but not the token's slot.
        empty = jax.tree.map(lambda x: x[:, :, :0], own)
        return self.cache_layout.start(memory, empty, cross, beams, length)

    def _record_start_token(self, memory: Memory) -> tuple[list[Entry], list[Entry]]:
        """Run the decoder on one token, and return self- and cross-attention's keys and values.

        The compiler drops the rest of this pass.
        """
        token = jnp.full((len(memory.source), 1), EOS)
        self_attention = Recorder()
        cross_attention = Recorder()
        within = attention_pattern(token, token)._replace(cache=self_attention)
        across = source_pattern(memory.source, within.positions, cross_attention)
        self._decoder(token, token_positions(token), within, memory.encoded, across)
        return self_attention.entries, cross_attention.entries

    @accepts_row_positions
    def step(
        self, state: DecoderState, previous: Int[Array, "batch beams"], position: Array
    ) -> tuple[Vectors, DecoderState]:
        """Run the decoder on each hypothesis's last token. `position` is a scalar or [batch]."""
        cache = self.cache_layout(state, position)
        # The layout decides whether a row holds one hypothesis, or all those of a sentence.
        tokens = cache.as_queries(previous)  # [rows, hypotheses]
        source = cache.by_row(cache.shared.memory.source)  # [rows, source length]
        encoded = cache.by_row(cache.shared.memory.encoded)

        within = cache.pattern()  # Each hypothesis sees its own earlier tokens.
        # The source's keys and values come from the cache, so `encoded` is not projected again.
        across = source_pattern(source, within.positions, cache.source_cache())
        positions = within.positions.query_positions[:, 0, 0]  # [rows, 1]
        hidden = self._decoder(tokens, positions, within, encoded, across)
        return hidden.reshape(*previous.shape, -1), cache.next_state()

    def attention_maps(self, sown: dict[str, Any]) -> AttentionMaps:
        """Stack the layers' weights for each use of attention. A user's layer may lack one."""
        maps = {}
        for kind, (stack, name) in ATTENTIONS.items():
            modules = [sown.get(layer.name, {}).get(name) for layer in getattr(self, stack)]
            weights = [module["weights"][0] for module in modules if module]
            if weights:
                maps[kind] = jnp.stack(weights, axis=1)
        return maps


def source_pattern(source: Ids, target_positions: Positions, cache: Cache) -> Pattern:
    """Let the tokens of a search step attend to their source, which has a row to itself."""
    mask = (source != PAD)[:, None, None]
    source_positions = jnp.arange(source.shape[1])[None, None, None]
    return Pattern(mask, None, target_positions._replace(key_positions=source_positions), cache)
