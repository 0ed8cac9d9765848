"""Which tokenizer a config means."""

from collections.abc import Iterable, Sequence

from jaxmt.config import registry
from jaxmt.config.data import TokenizerConfig
from jaxmt.data.tokenizing import moses
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.data.tokenizing.imported import Imported
from jaxmt.data.tokenizing.shortlists import OwnTokens, Words, count_own_tokens, count_words
from jaxmt.data.tokenizing.subwords import Subwords, learn_subwords
from jaxmt.errors import JaxmtError


def tokenizer_file(config: TokenizerConfig) -> str:
    return "tokenizer.model" if config.is_sentencepiece else "tokenizer.json"


def load_tokenizer(config: TokenizerConfig, data: bytes) -> Tokenizer:
    if config.is_sentencepiece:
        return Subwords(data)
    if config.kind.name == "imported":
        if (imported := Imported(data)).prefix != config.prefix:
            raise JaxmtError(
                f"tokenizer.prefix was {imported.prefix!r} when this was imported. For another, import again."
            )
        return imported
    return (
        Words(data)
        if config.kind.name == "words"
        else OwnTokens(data, registry.TOKENIZER.find(config.kind)())
    )


def train_tokenizer(
    config: TokenizerConfig, pairs: Iterable[tuple[str, str]], count: int, tags: Sequence[str] = ()
) -> Tokenizer:
    """Learn a tokenizer from at most `count` pairs without their tags. Each tag becomes one token."""
    if config.is_sentencepiece:
        return learn_subwords(config, pairs, count, tags)
    if config.kind.name == "imported":
        raise JaxmtError(
            "An imported tokenizer can't be learnt. Name its run in train.init_from or tokenizer.pinned."
        )
    if config.kind.name == "words":
        return count_words(config, moses.split_pairs(moses.rules_of(config), pairs), tags)
    return count_own_tokens(config, pairs, tags)
