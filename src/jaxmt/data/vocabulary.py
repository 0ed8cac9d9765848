"""Learns a corpus's tokenizer, or finds what an imported one lacks, and keeps that in the cache."""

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
from jaxmt.data.tokenizing.base import SIDES, Tokenizer
from jaxmt.data.tokenizing.imported import Imported
from jaxmt.data.tokenizing.kinds import load_tokenizer, presplitter_of, train_tokenizer
from jaxmt.errors import JaxmtError
from jaxmt.system import hashing, storage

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


def missing_pieces(corpus: Corpus, tokenizer: Imported) -> list[str]:
    """Return, in sorted order, what the vocabulary would need to spell all the training pairs."""

    def build(folder: Path) -> None:
        missing: set[str] = set()
        for pair in corpus.untagged_pairs():
            for side, text in zip(SIDES, pair, strict=True):
                missing |= tokenizer.missing_pieces(text, side)
        storage.write_json(folder / "pieces.json", sorted(missing))

    key = [corpus.key, hashing.bytes_sha256(tokenizer.data), version("sentencepiece")]
    return storage.read_json(cached("missing-pieces", key, build) / "pieces.json", list[str])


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
