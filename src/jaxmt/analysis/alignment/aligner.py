"""Aligns words by attention, from the layers and readings that the model's behaviour supports."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxmt.analysis.alignment.links import Links, shift_links, strongest
from jaxmt.analysis.alignment.mixing import SHARPNESS, alignment_program
from jaxmt.analysis.alignment.probing import links_by_deletion, probe_pairs
from jaxmt.analysis.attention import NO_ATTENTION, READINGS, attention_layers, choose_layer
from jaxmt.analysis.words import Sentence, pool_by_words, sentences_from_text, word_offsets
from jaxmt.data.text import clean, require_parallel
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.errors import JaxmtError
from jaxmt.inference.results import Translation
from jaxmt.inference.splitting import sentences_of
from jaxmt.inference.translator import Translator

PAIRS_AT_ONCE = 512
"""Pairs are aligned in chunks of this size, because a corpus's weights would not fit in memory."""
MIN_WEIGHT = 1e-12
"""Without this floor, a zero in one layer would forbid a link, however little the layer counts."""


class Candidate(NamedTuple):
    """A candidate is one way to take word alignments from a model's attention."""

    member: int
    """This is the model's index in an ensemble."""
    reading: str
    layer: int
    """This counts from 1."""


class _SentencePair(NamedTuple):
    """This is one sentence of a line with its translation, and the words at which they start."""

    source: str
    target: str
    source_offset: int
    target_offset: int


class Aligner:
    """Links words by a mix of the model's layers and readings.

    The mix depends on the model alone, so a pair gets the same links whatever is aligned with it.

    Args:
        translator: The model or ensemble. Members without attention are left out.
        reading: Use only this reading, "output" or "input". By default both are candidates.
        layer: Use only this layer, from 1. By default all are candidates.

    Raises:
        JaxmtError: If no model has attention, or there is no such reading or layer.
    """

    def __init__(
        self, translator: Translator, reading: str | None = None, layer: int | None = None
    ) -> None:
        self.translator = translator
        self._depths = [attention_layers(model) for model in translator.models]
        self._members = tuple(member for member, depth in enumerate(self._depths) if depth > 0)
        if not self._members:
            raise JaxmtError(NO_ATTENTION)
        self.candidates: list[Candidate] = []
        for member in self._members:
            self.candidates += _candidates_of(member, self._depths[member], reading, layer)

    @cached_property
    def shares(self) -> np.ndarray:
        """Each candidate's share grows with the number of the probes' links that it finds too."""
        agreements = np.array([self._prior(candidate) for candidate in self.candidates])
        if len(self.candidates) > 1:
            pairs = probe_pairs(self.translator)
            probe_links = links_by_deletion(self.translator, pairs)
            for maps, links in zip(self._word_maps(pairs), probe_links, strict=True):
                agreements += [len(strongest(word_map) & links) for word_map in maps]
        sharpened = agreements**SHARPNESS
        return sharpened / np.sum(sharpened)

    def _prior(self, candidate: Candidate) -> float:
        """Return a candidate's count of agreements before any probe.

        It favours the output reading of an upper layer, which is never off by a word.
        """
        upper_layer = choose_layer(None, self._depths[candidate.member], "output")
        is_safe = candidate.reading == "output" and candidate.layer == upper_layer
        return 1.0 if is_safe else 0.5

    def align(
        self, sources: Sequence[str], targets: Sequence[str], batch_size: int | None = None
    ) -> list[Links]:
        """Return each pair's links, with one link for each target word."""
        return [strongest(weights) for weights in self.weights(sources, targets, batch_size)]

    def align_translations(
        self,
        sources: Sequence[str],
        translations: Sequence[Translation],
        batch_size: int | None = None,
    ) -> list[Links]:
        """Align the model's own translations. A split line is aligned one sentence at a time."""
        pairs = []
        line_indices = []
        for index, (source, translation) in enumerate(zip(sources, translations, strict=True)):
            for pair in _sentence_pairs(self.translator.tokenizer, source, translation):
                pairs.append(pair)
                line_indices.append(index)

        sentence_sources = [pair.source for pair in pairs]
        sentence_targets = [pair.target for pair in pairs]
        sentence_links = self.align(sentence_sources, sentence_targets, batch_size)

        line_links: list[Links] = [set() for _ in sources]
        for index, pair, links in zip(line_indices, pairs, sentence_links, strict=True):
            line_links[index] |= shift_links(links, pair.source_offset, pair.target_offset)
        return line_links

    def weights(
        self, sources: Sequence[str], targets: Sequence[str], batch_size: int | None
    ) -> Iterator[np.ndarray]:
        """Yield each pair's weights [target word, source word].

        They are the geometric mean of the candidates' maps, weighted by `shares`.
        """
        require_parallel(source=sources, target=targets)
        tokenizer = self.translator.tokenizer
        for start in range(0, len(sources), PAIRS_AT_ONCE):
            chunk = slice(start, start + PAIRS_AT_ONCE)
            source_side = sentences_from_text(tokenizer, sources[chunk], "source", start + 1)
            target_side = sentences_from_text(tokenizer, targets[chunk], "target", start + 1)
            pairs = list(zip(source_side, target_side, strict=True))
            for maps in self._word_maps(pairs, batch_size):
                yield np.prod(maps ** self.shares[:, None, None], axis=0)

    def _word_maps(
        self, pairs: Sequence[tuple[Sentence, Sentence]], batch_size: int | None = None
    ) -> list[np.ndarray]:
        """Return each pair's maps, as [candidate, target word, source word]."""
        program = alignment_program(self.translator.models, self._members)
        source_ids = [source.ids for source, _ in pairs]
        target_ids = [target.ids for _, target in pairs]
        rows = self.translator.runner.run_forced(program, [source_ids, target_ids], batch_size)
        maps = []
        for token_maps, (source, target) in zip(rows, pairs, strict=True):
            maps.append(self._pool_candidates(token_maps, source, target))
        return maps

    def _pool_candidates(
        self, token_maps: dict[int, np.ndarray], source: Sentence, target: Sentence
    ) -> np.ndarray:
        """Turn each member's padded maps between tokens into each candidate's map between words."""
        maps = []
        for candidate in self.candidates:
            padded = token_maps[candidate.member][candidate.layer - 1]
            token_map = padded[: len(target.ids), : len(source.ids)]
            if candidate.reading == "input":  # Token i is the input of step i + 1.
                token_map = np.roll(token_map, -1, axis=0)
            maps.append(token_map)
        word_maps = np.maximum(pool_by_words(np.stack(maps), target, source), MIN_WEIGHT)
        # The end tokens, the prefix and the tag are not words, though they draw much attention.
        return word_maps[:, :-1, source.first_word : -1]


def _candidates_of(
    member: int, depth: int, only_reading: str | None, only_layer: int | None
) -> list[Candidate]:
    """List one model's readings and layers, and refuse one that it does not have."""
    readings = READINGS if only_reading is None else [only_reading]
    layers = range(1, depth + 1) if only_layer is None else [only_layer]
    candidates = []
    for reading in readings:
        for layer in layers:
            candidates.append(Candidate(member, reading, choose_layer(layer, depth, reading)))
    return candidates


def _sentence_pairs(
    tokenizer: Tokenizer, line: str, translation: Translation
) -> list[_SentencePair]:
    """Return the sentences of a line as search translated them: one by one, or all together."""
    line = clean(line)
    if translation.parts:
        sources = sentences_of(tokenizer, line)
        targets = list(translation.parts)
    else:
        sources = [line]
        targets = [translation.text]

    # Links do not count a prefix or tag, so the offsets must not either.
    _, line_text = tokenizer.split_start(line)
    source_texts = [tokenizer.split_start(source)[1] for source in sources]
    source_offsets = word_offsets(line_text, source_texts)
    target_offsets = word_offsets(translation.text, targets)
    fields = zip(sources, targets, source_offsets, target_offsets, strict=True)
    return [_SentencePair(*pair) for pair in fields]
