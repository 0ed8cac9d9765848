"""Chooses the fixed random subset of the training pairs that `data.max_pairs` asks for."""

import numpy as np

from jaxmt.config.data import DataConfig
from jaxmt.data.corpus import Corpus
from jaxmt.data.examples import Example, direction_numbers
from jaxmt.data.mixing import tempered, whole_copies


def word_count(example: Example, config: DataConfig) -> int:
    """Return the words on a pair's longer side, or 0 if `data.max_words` sets no limit on them."""
    if not config.max_words:
        return 0
    source, target = example.pair
    return max(len(source.split()), len(target.split()))


def in_subset(is_candidate: np.ndarray, is_usable: np.ndarray, max_pairs: int | None) -> np.ndarray:
    """Return whether each pair is among the first `max_pairs` usable ones, in a fixed order.

    The order is a shuffle of the candidates. No tokenizer has a say in what is a candidate, so all
    tokenizers and all sizes of subset share the order.
    """
    candidates = np.flatnonzero(is_candidate)
    ranks = np.random.default_rng(0).permutation(len(candidates))
    shuffled = candidates[np.argsort(ranks)]
    usable = shuffled[is_usable[shuffled]]
    is_chosen = np.zeros_like(is_candidate)
    is_chosen[usable[:max_pairs]] = True
    return is_chosen


def vocabulary_pairs(corpus: Corpus) -> np.ndarray:
    """Return whether the tokenizer may learn from each pair. It must see only the subset."""
    config = corpus.config
    if not config.max_pairs:
        return np.ones(corpus.size, bool)

    def is_candidate(example: Example) -> bool:
        if not (example.source and example.target):
            return False
        return word_count(example, config) <= (config.max_words or 0)

    candidates = np.fromiter(map(is_candidate, corpus.examples()), bool)
    return in_subset(candidates, is_usable=candidates, max_pairs=config.max_pairs)


def vocabulary_copies(corpus: Corpus) -> np.ndarray:
    """Return how often the tokenizer reads each pair, so that directions have their shares."""
    is_wanted = vocabulary_pairs(corpus)
    copies = is_wanted.astype(int)
    if corpus.config.temperature == 1 or not is_wanted.any():
        return copies
    directions = direction_numbers(corpus.examples(), corpus.config)[is_wanted]
    weights = tempered(np.ones(len(directions)), directions, corpus.config.temperature)
    copies[is_wanted] = whole_copies(weights, directions)
    return copies
