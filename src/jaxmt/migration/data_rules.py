"""Says where today's rules give a config other training data than earlier releases did."""

from jaxmt.config import Config
from jaxmt.data.corpus import Corpus
from jaxmt.data.tokenizing.base import SIDES, Tokenizer
from jaxmt.data.tokenizing.imported import Imported


def changed_batches(corpus: Corpus, tokenizer: Tokenizer, too_long: int) -> list[str]:
    """List the rules that give other batches, even with the same tokenizer and held-out sets.

    `too_long` is the number of pairs that were dropped for their length.
    """
    rules = []
    if corpus.withheld:
        rules.append(
            f"{corpus.withheld:,} pairs that share a sentence with a held-out pair leave training"
        )
    if any(source.weight % 1 for source in corpus.config.train):
        rules.append("a fractional weight is a sampling rate, and not a fixed share of the pairs")
    if corpus.config.max_pairs and too_long:
        rules.append("data.max_pairs draws its subset before long pairs are dropped")
    if isinstance(tokenizer, Imported) and _replaces_punctuation(tokenizer, corpus):
        rules.append("punctuation that the imported vocabulary lacks becomes ASCII")
    return rules


def _replaces_punctuation(tokenizer: Imported, corpus: Corpus) -> bool:
    """Return whether the tokenizer replaces punctuation in any training sentence."""
    for pair in corpus.train():
        for sentence, side in zip(pair, SIDES, strict=False):
            if tokenizer.replaces_punctuation(sentence, side):
                return True
    return False


def changed_tokenizer(config: Config, corpus: Corpus) -> list[str]:
    """List the rules that make a new run learn another tokenizer."""
    inherits = config.train.init_from and not config.train.new_vocabulary
    if inherits or config.tokenizer.pinned:
        return []
    rules = []
    if corpus.tags:
        rules.append("a tag is one token")
    if config.data.max_pairs:
        rules.append("the tokenizer is learnt from the pairs that data.max_pairs keeps")
    return rules
