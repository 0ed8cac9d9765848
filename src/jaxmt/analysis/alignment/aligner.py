"""Word alignments from attention, taken from the layers and readings that the model's own behaviour bears out."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import entr
from jaxtyping import Array, Bool, Float

from jaxmt.analysis.alignment.links import Links, strongest
from jaxmt.analysis.alignment.probing import links_by_deletion, probe_pairs
from jaxmt.analysis.attention import NO_ATTENTION, READINGS, attention_layers, choose_layer
from jaxmt.analysis.words import Sentence, first_words, pool, sentences_from_text
from jaxmt.data.text import clean, require_parallel
from jaxmt.errors import JaxmtError
from jaxmt.inference.batching import SHORTEST_FORCED
from jaxmt.inference.programs import Models
from jaxmt.inference.scoring import token_loss
from jaxmt.inference.splitting import Translation, sentences_of
from jaxmt.inference.translator import Translator
from jaxmt.models.base import Params, Seq2Seq, weights_and_norms
from jaxmt.system import parallel
from jaxmt.tokens import PAD, UNK

CLEARLY_WORSE_NATS = 1.5
CLEARLY_MORE_UNKNOWN = 0.4
SHARPNESS = 4
"""A head or layer that is twice as telling as another counts 2⁴ times as much."""
PAIRS_AT_ONCE = 512
"""A corpus's weights would not fit in memory."""


class Choice(NamedTuple):
    member: int
    """Of an ensemble."""
    reading: str
    layer: int


class Aligner:
    """Links words by a mix of the model's layers and readings. `reading` and `layer` narrow the choices.

    The mix depends on the model alone, so a pair gets the same links whatever is aligned with it.
    """

    def __init__(
        self, translator: Translator, reading: str | None = None, layer: int | None = None
    ) -> None:
        self.translator, self.depths = translator, tuple(map(attention_layers, translator.models))
        self.choices = [
            Choice(member, each, choose_layer(number, depth, each))
            for member, depth in enumerate(self.depths)
            for each in (READINGS if reading is None else [reading])
            for number in (range(1, depth + 1) if layer is None else [layer] * (depth > 0))
        ]
        if not self.choices:
            raise JaxmtError(NO_ATTENTION)

    @cached_property
    def shares(self) -> np.ndarray:
        """How much each choice counts, by how many of the links that deleting words shows it finds too."""
        # Unless the probes show better: an upper layer's output reading, which is never off by a word.
        safe = [
            x[1:] == ("output", choose_layer(None, self.depths[x.member], "output"))
            for x in self.choices
        ]
        agreements = 0.5 + 0.5 * np.array(safe)
        pairs = probe_pairs(self.translator) if len(self.choices) > 1 else []
        shown = links_by_deletion(self.translator, pairs)
        for maps, links in zip(self._maps(pairs, None), shown, strict=True):
            agreements += [len(strongest(each) & links) for each in maps]
        return agreements**SHARPNESS / np.sum(agreements**SHARPNESS)

    def align(
        self, sources: Sequence[str], targets: Sequence[str], batch_size: int | None = None
    ) -> list[Links]:
        return list(map(strongest, self.weights(sources, targets, batch_size)))

    def align_translations(
        self,
        sources: Sequence[str],
        translations: Sequence[Translation],
        batch_size: int | None = None,
    ) -> list[Links]:
        """Align the model's own translations. A line that was split is aligned one sentence at a time."""
        tokenizer = self.translator.tokenizer
        pairs: list[tuple[str, str]] = []
        places: list[tuple[int, int, int]] = []
        for number, (source, translation) in enumerate(zip(sources, translations, strict=True)):
            sentences = sentences_of(tokenizer, source) if translation.parts else [clean(source)]
            parts = translation.parts or [translation.text]
            pairs += zip(sentences, parts, strict=True)
            whole, *texts = (tokenizer.split_start(text)[1] for text in (clean(source), *sentences))
            offsets = zip(
                first_words(whole, texts), first_words(translation.text, parts), strict=True
            )
            places += [(number, *offset) for offset in offsets]
        links: list[Links] = [set() for _ in sources]
        found = self.align(
            [source for source, _ in pairs], [target for _, target in pairs], batch_size
        )
        for (number, source_offset, target_offset), each in zip(places, found, strict=True):
            links[number] |= {(i + source_offset, j + target_offset) for i, j in each}
        return links

    def weights(
        self, sources: Sequence[str], targets: Sequence[str], batch_size: int | None
    ) -> Iterator[np.ndarray]:
        """Yield [target word, source word] for each pair: the geometric mean of the choices, by their shares."""
        require_parallel(source=sources, target=targets)
        tokenizer = self.translator.tokenizer
        for start in range(0, len(sources), PAIRS_AT_ONCE):
            part = slice(start, start + PAIRS_AT_ONCE)
            source_side = sentences_from_text(tokenizer, sources[part], "source", start + 1)
            target_side = sentences_from_text(tokenizer, targets[part], "target", start + 1)
            for maps in self._maps(list(zip(source_side, target_side, strict=True)), batch_size):
                yield np.prod(maps ** self.shares[:, None, None], axis=0)

    def _maps(
        self, pairs: Sequence[tuple[Sentence, Sentence]], batch_size: int | None
    ) -> list[np.ndarray]:
        program = alignment_program(self.translator.models, self.depths)
        ids = [source.ids for source, _ in pairs], [target.ids for _, target in pairs]
        rows = self.translator.run(program, ids, batch_size, SHORTEST_FORCED)
        return [self._by_words(members, *pair) for members, pair in zip(rows, pairs, strict=True)]

    def _by_words(
        self, members: dict[int, np.ndarray], source: Sentence, target: Sentence
    ) -> np.ndarray:
        """[choice, target word, source word]. The end tokens are not words, though they draw much attention."""
        rows, columns = len(target.ids), len(source.ids)
        # Token i is the input of step i + 1.
        maps = [
            np.roll(members[x.member][x.layer - 1, :rows, :columns], -(x.reading == "input"), 0)
            for x in self.choices
        ]
        # Without a floor, one layer's zero would be a veto, however little it counts.
        return np.maximum(pool(np.stack(maps), target, source), 1e-12)[
            :, :-1, source.first_word : -1
        ]


@lru_cache(64)
def alignment_program(models: Models, depths: tuple[int, ...]) -> Callable:
    """[layer, target, source], for each member that has attention."""

    def layers(model: Seq2Seq, params: Params, source: Array, target: Array) -> Array:
        weights, norms = (
            maps["cross"] for maps in weights_and_norms(model, params, source, target)
        )
        return _mix_heads(weights * norms, target != PAD)

    def program(params: list[Params], batch: tuple[Array, Array]) -> dict[int, Array]:
        return {i: layers(models[i], params[i], *batch) for i, depth in enumerate(depths) if depth}

    return parallel.map_rows(program)


def _mix_heads(
    carried: Float[Array, "batch layers heads target source"], is_token: Bool[Array, "batch target"]
) -> Float[Array, "batch layers target source"]:
    """A head counts by how much its gaze depends on the step. Others stare at one token, or at all."""

    def mean_over_steps(x: Array) -> Array:
        return x.mean(axis=3, keepdims=True, where=is_token[:, None, None, :, None])

    def shares(x: Array) -> Array:
        return x / jnp.maximum(x.sum(axis=-1, keepdims=True), 1e-30)

    gaze = shares(carried)
    information = (entr(mean_over_steps(gaze)) - mean_over_steps(entr(gaze))).sum(
        axis=-1, keepdims=True
    )
    information = jnp.maximum(information, 1e-9)
    return shares(
        jnp.sum(
            carried * (information / information.max(axis=2, keepdims=True)) ** SHARPNESS, axis=2
        )
    )


def runs_backwards(translator: Translator, sources: list[str], targets: list[str]) -> bool:
    """A run doesn't know its languages, but it predicts the one that it was trained to write far better."""
    forward: tuple[list[str], list[str]] = [], []
    backward: tuple[list[str], list[str]] = [], []
    for source, target in zip(sources, targets, strict=True):
        starts, text = translator.tokenizer.split_start(source)
        if text and target and len(source) + len(target) < 600 and len(forward[0]) < 32:
            forward[0].append(source)
            forward[1].append(target)
            backward[0].append(" ".join([*starts, target]))
            backward[1].append(text)
    if not forward[0]:
        return False
    # To a shortlist, text in the wrong language is mostly the unknown word, which is easy to predict.
    more_unknown = _unknown_share(translator, forward[1]) - _unknown_share(translator, backward[1])
    if abs(more_unknown) > CLEARLY_MORE_UNKNOWN:
        return more_unknown > 0
    return token_loss(translator, *forward) > token_loss(translator, *backward) + CLEARLY_WORSE_NATS


def _unknown_share(translator: Translator, targets: list[str]) -> float:
    ids = np.concatenate(translator.tokenizer.encode(targets, "target"))
    return float(np.mean(ids == UNK))
