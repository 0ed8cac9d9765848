"""A Transformer whose decoder is told the language, as in M2M-100 (Fan et al. 2021) and NLLB.

The target language's token comes first in a source's ids, as it does for any multilingual model.
This model moves it to the decoder, which reads it right after the start token:

    source ids       fr  en  A   cat EOS
    encoder reads        en  A   cat EOS
    decoder reads    EOS fr  Un  chat
    and predicts         Un  chat EOS

So the language is forced in training, scoring and search alike, and is never predicted.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxmt.models.base import AttentionMaps, accepts_row_positions
from jaxmt.models.cache import DecoderState
from jaxmt.models.sequences import Ids, Pattern, Positions, Vectors
from jaxmt.models.transformer import Memory, Transformer, source_pattern
from jaxmt.tokens import EOS, PAD


class LanguageMemory(NamedTuple):
    """The Transformer's `Memory`, and the language to write."""

    source: Ids
    """Has padding in the place of the target language, so that no attention goes there."""
    encoded: Vectors
    language: Int[Array, "batch 1"]


class ForcedLanguageTransformer(Transformer):
    """The Transformer with `decoder_start: language`. Its weights are the Transformer's."""

    @property
    def packs(self) -> bool:  # type: ignore[override]
        """Return False, because a row of the decoder has room for only one language token."""
        return False

    def encode(self, source: Ids) -> LanguageMemory:  # type: ignore[override]
        """Run the encoder on all but the first token."""
        source = jnp.asarray(source)
        # An EOS there is a sentence of its own. The text doesn't see it, and starts at position 0.
        memory = super().encode(source.at[:, 0].set(EOS))
        return LanguageMemory(source.at[:, 0].set(PAD), memory.encoded, language=source[:, :1])

    def decode(self, memory: LanguageMemory, target: Ids) -> Vectors:  # type: ignore[override]
        """Run the decoder on the language and then the target, and keep the target's vectors."""
        self.sow("attention", "target", target)
        forced = jnp.concatenate([memory.language, target], axis=1)
        return super().decode(Memory(memory.source, memory.encoded), forced)[:, 1:]

    @nn.nowrap
    def decoded_ids(self, source: Ids, target: Ids) -> Ids:
        """Return the language and then the target."""
        return jnp.concatenate([source[:, :1], target], axis=1)

    def start(self, memory: LanguageMemory, beams: int, length: int) -> DecoderState:  # type: ignore[override]
        """Run the decoder on the start token, whose keys and values open the cache."""
        own, cross = self._record_start_token(Memory(memory.source, memory.encoded))
        return self.cache_layout.start(memory, own, cross, beams, length)

    @accepts_row_positions
    def step(
        self, state: DecoderState, previous: Int[Array, "batch beams"], position: Array
    ) -> tuple[Vectors, DecoderState]:
        """Run the decoder on each hypothesis's last token, which at first is the language."""
        cache = self.cache_layout(state, position)
        memory: LanguageMemory = cache.shared.memory
        is_first = cache.position[:, None] == 0
        tokens = cache.as_queries(jnp.where(is_first, memory.language, previous))
        self.sow("attention", "target", tokens)

        within = _after_start_token(cache.pattern())
        across = source_pattern(cache.by_row(memory.source), within.positions, cache.source_cache())
        positions = within.positions.query_positions[:, 0, 0]  # [rows, 1]
        hidden = self._decoder(tokens, positions, within, cache.by_row(memory.encoded), across)
        return hidden.reshape(*previous.shape, -1), cache.next_state()

    def attention_maps(self, sown: dict[str, Any]) -> AttentionMaps:
        """Leave out the start token's row and column, so that the language stands in its place."""
        maps = super().attention_maps(sown)
        targets = sown["target"][0].shape[1]
        if "cross" in maps:
            maps["cross"] = maps["cross"][..., -targets:, :]
        if "decoder" in maps:
            maps["decoder"] = maps["decoder"][..., -targets:, 1:]
        return maps


def _after_start_token(within: Pattern) -> Pattern:
    """Widen the pattern of a search step, so that it covers the start token at position 0 too."""
    one_key_before = [(0, 0), (0, 0), (0, 0), (1, 0)]
    mask = jnp.pad(within.mask, one_key_before, constant_values=True)
    query_positions = within.positions.query_positions + 1
    key_positions = jnp.pad(within.positions.key_positions + 1, one_key_before)
    return within._replace(mask=mask, positions=Positions(query_positions, key_positions))
