"""Caches the training text as a slow word splitter, such as Moses, leaves it.

Learning the vocabulary and encoding the corpus both need the words, so they share one pass.
"""

import logging
from collections.abc import Iterator
from pathlib import Path

from jaxmt.config.languages import Direction
from jaxmt.data.cache import cached
from jaxmt.data.corpus import Corpus
from jaxmt.data.examples import Example
from jaxmt.data.tags import with_start
from jaxmt.data.text import Pair
from jaxmt.data.tokenizing.base import Presplitter, Tokenizer

log = logging.getLogger(__name__)


Starts = dict[Direction | None, str]
"""Holds the language tokens that stand before each direction's sources."""


def language_starts(corpus: Corpus, tokenizer: Tokenizer) -> Starts:
    """Return what a tokenizer puts before the sources of each of a corpus's directions."""
    return {each: tokenizer.start_for(each) for each in (None, *corpus.config.directions)}


def marked_pairs(corpus: Corpus, starts: Starts) -> Iterator[tuple[Example, Pair]]:
    """Stream each training example with its text, whose source has its language tokens and tag."""
    for example in corpus.examples():
        source, target = example.pair
        yield example, (with_start(starts[example.direction], source), target)


def presplit_pairs(
    corpus: Corpus, presplitter: Presplitter, starts: Starts | None = None
) -> Iterator[Pair]:
    """Stream the training pairs with a space between each two words.

    With `starts`, the sources' language tokens and tags are split too. Without, they are left out.
    """

    def build(folder: Path) -> None:
        log.info(f"Splitting {corpus.size:,} pairs into words")
        pairs = corpus.untagged_pairs()
        if starts:
            pairs = (pair for _, pair in marked_pairs(corpus, starts))
        with (folder / "words").open("w", encoding="utf-8") as file:
            for source, target in presplitter.split(pairs):
                file.write(f"{source}\t{target}\n")

    folder = cached("words", [corpus.key, presplitter.key, list((starts or {}).values())], build)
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
    starts = language_starts(corpus, tokenizer)
    if presplitter is None:
        return tokenizer, marked_pairs(corpus, starts)
    texts = _presplit_examples(corpus, presplitter, starts, tokenizer.whole_tags)
    return tokenizer.for_presplit_text(), texts


def _presplit_examples(
    corpus: Corpus, presplitter: Presplitter, starts: Starts, whole_tags: tuple[str, ...]
) -> Iterator[tuple[Example, Pair]]:
    """Stream each example with its words. Tags stay whole if the vocabulary holds them so."""
    tags = [source.tag for source in corpus.config.train]
    splits_tags = any(word and word not in whole_tags for word in (*tags, *starts.values()))
    pairs = presplit_pairs(corpus, presplitter, starts if splits_tags else None)
    for example, (source, target) in zip(corpus.examples(), pairs, strict=True):
        if not splits_tags:
            source = with_start(starts[example.direction], example.tagged(source))
        yield example, (source, target)
