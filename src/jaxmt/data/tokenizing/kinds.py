"""Loading or learning the kind of tokenizer that a config names."""

from collections.abc import Iterable, Sequence

from jaxmt.config import registry
from jaxmt.config.data import TokenizerConfig
from jaxmt.data.tokenizing import moses
from jaxmt.data.tokenizing.base import Presplitter, Tokenizer
from jaxmt.data.tokenizing.characters import Characters, count_characters
from jaxmt.data.tokenizing.imported import Imported
from jaxmt.data.tokenizing.shortlists import CustomTokens, Words, count_custom_tokens, count_words
from jaxmt.data.tokenizing.subword_training import learn_subwords
from jaxmt.data.tokenizing.subwords import Subwords
from jaxmt.errors import JaxmtError


def tokenizer_file(config: TokenizerConfig) -> str:
    """Return the name of the tokenizer's file in a run's folder."""
    return "tokenizer.model" if config.is_sentencepiece else "tokenizer.json"


def load_tokenizer(config: TokenizerConfig, data: bytes) -> Tokenizer:
    """Build a tokenizer from the content of its file.

    Raises:
        JaxmtError: If the config gives an imported tokenizer another prefix than its file has.
    """
    if config.is_sentencepiece:
        return Subwords(data)
    if config.kind.name == "words":
        return Words(data)
    if config.kind.name == "characters":
        return Characters(data)
    if config.kind.name == "imported":
        tokenizer = Imported(data)
        if tokenizer.prefix != config.prefix:
            raise JaxmtError(
                f"tokenizer.prefix was {tokenizer.prefix!r} when this model was imported. "
                "Set it back, or import again with the new prefix."
            )
        return tokenizer
    make_splitter = registry.TOKENIZER.find(config.kind)
    return CustomTokens(data, make_splitter())


def presplitter_of(config: TokenizerConfig) -> Presplitter | None:
    """Return the slow first step of learning this tokenizer, if a corpus should cache one."""
    if config.moses is None:
        return None
    return moses.MosesPresplitter(moses.rules_of(config))


def train_tokenizer(
    config: TokenizerConfig,
    pairs: Iterable[tuple[str, str]],
    count: int,
    tags: Sequence[str] = (),
    is_presplit: bool = False,
) -> Tokenizer:
    """Learn a tokenizer from a corpus.

    Args:
        config: Gives the kind of tokenizer and its size.
        pairs: The training pairs, without their tags.
        count: The number of pairs, or an upper bound on it.
        tags: Each of these becomes one token.
        is_presplit: Whether `presplitter_of(config)` has split the pairs already.

    Raises:
        JaxmtError: If this kind cannot be learnt, or its size does not suit the corpus.
    """
    if config.is_sentencepiece:
        return learn_subwords(config, pairs, count, tags)
    if config.kind.name == "words":
        if not is_presplit:
            pairs = moses.split_pairs(moses.rules_of(config), pairs)
        return count_words(config, pairs, tags)
    if config.kind.name == "characters":
        return count_characters(config, pairs, tags)
    if config.kind.name == "imported":
        raise JaxmtError(
            "An imported tokenizer can't be learnt. "
            "Name its run in train.init_from or tokenizer.pinned."
        )
    return count_custom_tokens(config, pairs, tags)
