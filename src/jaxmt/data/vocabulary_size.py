"""Learns a subword vocabulary whose size suits the corpus."""

import math

from jaxmt.config.data import TokenizerConfig
from jaxmt.data.corpus import Corpus
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.data.tokenizing.subwords import FEWEST_IDS, VocabularyMisfit
from jaxmt.data.vocabulary import prepare_tokenizer

LARGEST = 32_000
USUAL_ALPHABET = 500
"""The ids that special tokens, bytes and the letters of two alphabets take, at most."""


def suited_tokenizer(corpus: Corpus) -> Tokenizer:
    """Learn about 1,500 pieces from 2,000 pairs, and 32,000 from WMT's 4.5 million.

    A script of thousands of characters gets as many merges as an alphabet would, on top of those.
    """
    pairs = min(corpus.size, corpus.config.max_pairs or corpus.size)
    size = min(LARGEST, 100 * math.ceil(0.7 * pairs**0.4))
    merges = max(size - USUAL_ALPHABET, size // 2)
    try:
        return prepare_tokenizer(
            corpus, TokenizerConfig(vocab_size=max(size, _alphabet_size(corpus) + merges))
        )
    except VocabularyMisfit as misfit:  # the corpus has too few distinct words for so many merges
        return prepare_tokenizer(corpus, TokenizerConfig(vocab_size=misfit.bound))


def _alphabet_size(corpus: Corpus) -> int:
    """Return the size of a vocabulary with no merges. SentencePiece names it when it is offered less."""
    try:
        return prepare_tokenizer(
            corpus, TokenizerConfig(vocab_size=FEWEST_IDS + len(corpus.tags))
        ).size
    except VocabularyMisfit as misfit:
        return misfit.bound
