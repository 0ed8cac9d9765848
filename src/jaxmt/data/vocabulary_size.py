"""Learns a subword vocabulary whose size suits the corpus."""

import math

from jaxmt.config.data import TokenizerConfig
from jaxmt.data.corpus import Corpus
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.data.tokenizing.subwords import FEWEST_IDS, VocabularySizeError
from jaxmt.data.vocabulary import prepare_tokenizer

MAX_USUAL_SIZE = 32_000
USUAL_ALPHABET = 500
"""Special tokens, bytes and the letters of two alphabets take at most this many ids."""


def suited_tokenizer(corpus: Corpus) -> Tokenizer:
    """Learn about 1,500 pieces from 2,000 pairs, and 32,000 from WMT's 4.5 million.

    A script of thousands of characters gets as many merges as an alphabet would, on top of those.
    """
    pairs = min(corpus.size, corpus.config.max_pairs or corpus.size)
    usual_size = min(MAX_USUAL_SIZE, 100 * math.ceil(0.7 * pairs**0.4))
    merges = max(usual_size - USUAL_ALPHABET, usual_size // 2)
    size = max(usual_size, _alphabet_size(corpus) + merges)
    try:
        return prepare_tokenizer(corpus, TokenizerConfig(vocab_size=size))
    except VocabularySizeError as error:
        # The corpus has too few distinct words for so many merges.
        return prepare_tokenizer(corpus, TokenizerConfig(vocab_size=error.nearest_size))


def _alphabet_size(corpus: Corpus) -> int:
    """Return the size of a vocabulary with no merges.

    SentencePiece names that size in its error when it is asked for a smaller one.
    """
    smallest = TokenizerConfig(vocab_size=FEWEST_IDS + len(corpus.tags))
    try:
        return prepare_tokenizer(corpus, smallest).size
    except VocabularySizeError as error:
        return error.nearest_size
