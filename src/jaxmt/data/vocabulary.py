"""Learns a corpus's tokenizer once, and keeps it in the cache."""

import logging
from importlib.metadata import version
from itertools import chain, repeat
from pathlib import Path

from jaxmt.config import registry
from jaxmt.config.data import TokenizerConfig
from jaxmt.data.cache import cached
from jaxmt.data.corpus import Corpus
from jaxmt.data.presplit import presplit_pairs
from jaxmt.data.subset import vocabulary_copies
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.data.tokenizing.kinds import load_tokenizer, presplitter_of, train_tokenizer
from jaxmt.errors import JaxmtError

log = logging.getLogger(__name__)


def prepare_tokenizer(corpus: Corpus, config: TokenizerConfig) -> Tokenizer:
    """Learn the tokenizer from the training pairs, long ones included, or load a cached one."""
    if registry.TOKENIZER.is_custom(config.kind.name):
        # No cache could know that a user's code is unchanged.
        return _learn_tokenizer(corpus, config)

    def build(folder: Path) -> None:
        (folder / "tokenizer").write_bytes(_learn_tokenizer(corpus, config).data)

    subset = None
    if corpus.config.max_pairs:
        subset = [corpus.config.max_pairs, corpus.config.max_words]
    key = [corpus.key, subset, config.model_dump(), version("sentencepiece"), version("sacremoses")]
    folder = cached("tokenizers", key, build)
    return load_tokenizer(config, (folder / "tokenizer").read_bytes())


def _learn_tokenizer(corpus: Corpus, config: TokenizerConfig) -> Tokenizer:
    """Learn a tokenizer from the pairs that the run may train on, without their tags."""
    copies = vocabulary_copies(corpus)
    count = int(copies.sum())
    if not count:
        raise JaxmtError(
            "No training pair is left: each has an empty side, or more words than data.max_words. "
            "Raise that limit, or check that the two sides line up."
        )
    log.info(f"Learning a vocabulary from {count:,} pairs")
    presplitter = presplitter_of(config)
    pairs = presplit_pairs(corpus, presplitter) if presplitter else corpus.untagged_pairs()
    wanted_pairs = chain.from_iterable(map(repeat, pairs, copies))
    return train_tokenizer(
        config, wanted_pairs, count, corpus.tags, is_presplit=presplitter is not None
    )
