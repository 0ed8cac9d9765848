"""The fixed random subset that `data.max_pairs` asks for."""

import numpy as np

from jaxmt.config.data import DataConfig
from jaxmt.data.corpus import Corpus
from jaxmt.data.examples import Example


def word_count(example: Example, config: DataConfig) -> int:
    """Return what `data.max_words` limits, or 0 if there is no such limit."""
    return max(len(line.split()) for line in example.pair) if config.max_words else 0


def in_subset(is_candidate: np.ndarray, is_usable: np.ndarray, max_pairs: int | None) -> np.ndarray:
    """Return whether each pair is among the first `max_pairs` usable ones, in a fixed order of the candidates.

    No tokenizer decides what is a candidate, so all tokenizers and all sizes share the order.
    """
    candidates = np.flatnonzero(is_candidate)
    ranks = np.random.default_rng(0).permutation(len(candidates))
    ranked = candidates[np.argsort(ranks)]
    chosen = np.zeros_like(is_candidate)
    chosen[ranked[is_usable[ranked]][:max_pairs]] = True
    return chosen


def vocabulary_pairs(corpus: Corpus) -> np.ndarray:
    """Return whether the tokenizer may learn from each pair. It must not know those that a subset lacks."""
    config = corpus.config
    if not config.max_pairs:
        return np.ones(corpus.size, bool)

    def is_candidate(example: Example) -> bool:
        return bool(example.source and example.target) and word_count(example, config) <= (
            config.max_words or 0
        )

    candidates = np.fromiter(map(is_candidate, corpus.examples()), bool)
    return in_subset(candidates, candidates, config.max_pairs)
