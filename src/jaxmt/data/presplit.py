"""Caches the training text as a slow word splitter, such as Moses, leaves it.

Learning the vocabulary and encoding the corpus both need the words, so they share one pass.
"""

import logging
from collections.abc import Iterator
from pathlib import Path

from jaxmt.data.cache import cached
from jaxmt.data.corpus import Corpus
from jaxmt.data.examples import Example
from jaxmt.data.text import Pair
from jaxmt.data.tokenizing.base import Presplitter, Tokenizer

log = logging.getLogger(__name__)


def presplit_pairs(
    corpus: Corpus, presplitter: Presplitter, with_tags: bool = False
) -> Iterator[Pair]:
    """Stream the training pairs with a space between each two words."""

    def build(folder: Path) -> None:
        log.info(f"Splitting {corpus.size:,} pairs into words")
        pairs = corpus.train() if with_tags else corpus.untagged_pairs()
        with (folder / "words").open("w", encoding="utf-8") as file:
            for source, target in presplitter.split(pairs):
                file.write(f"{source}\t{target}\n")

    folder = cached("words", [corpus.key, presplitter.key, with_tags], build)
    with (folder / "words").open(encoding="utf-8") as file:
        for line in file:
            source, _, target = line.removesuffix("\n").partition("\t")
            yield source, target


def texts_to_encode(
    corpus: Corpus, tokenizer: Tokenizer
) -> tuple[Tokenizer, Iterator[tuple[Example, Pair]]]:
    """Return a tokenizer, and each training example with the text that it should encode.

    The ids are those that `tokenizer` gives the original text. Cached words are used where they
    save time.
    """
    presplitter = tokenizer.presplitter()
    if presplitter is None:
        return tokenizer, ((example, example.pair) for example in corpus.examples())
    texts = _presplit_examples(corpus, presplitter, tokenizer.whole_tags)
    return tokenizer.for_presplit_text(), texts


def _presplit_examples(
    corpus: Corpus, presplitter: Presplitter, whole_tags: tuple[str, ...]
) -> Iterator[tuple[Example, Pair]]:
    """Stream each example with its words. Tags stay whole if the vocabulary holds them so."""
    splits_tags = not set(corpus.tags).issubset(whole_tags)
    pairs = presplit_pairs(corpus, presplitter, with_tags=splits_tags)
    for example, (source, target) in zip(corpus.examples(), pairs, strict=True):
        if not splits_tags:
            source = example.tagged(source)
        yield example, (source, target)
