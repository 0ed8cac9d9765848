"""Learning a SentencePiece vocabulary from a corpus."""

import io
import math
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import TypedDict

import sentencepiece

from jaxmt.config.data import TokenizerConfig
from jaxmt.data.tokenizing.subwords import FEWEST_IDS, WORD_START, Subwords, VocabularySizeError
from jaxmt.errors import JaxmtError
from jaxmt.tokens import EOS, PAD, UNK

MAX_LINE_BYTES = 4192
"""SentencePiece skips longer lines when it learns."""
_SMALL_VOCABULARY = 400
"""This size is suggested for a vocabulary that cannot even hold the bytes."""


class _TagOptions(TypedDict, total=False):
    user_defined_symbols: list[str]


def learn_subwords(
    config: TokenizerConfig, pairs: Iterable[tuple[str, str]], count: int, tags: Sequence[str]
) -> Subwords:
    """Learn subwords from at most `count` pairs, with one piece for each tag.

    Raises:
        VocabularySizeError: If `tokenizer.vocab_size` does not suit the corpus.
        JaxmtError: If the lines are all blank, or at least half of them are too long.
    """
    # The sample is taken here because SentencePiece's own differs from process to process, whatever
    # its seed.
    stride = math.ceil(count / config.sample_pairs)
    sampled_pairs = islice(pairs, 0, None, stride)
    lines = list(chain.from_iterable(sampled_pairs))
    usable = [line for line in lines if len(line.encode()) <= MAX_LINE_BYTES]
    too_long = len(lines) - len(usable)
    if too_long >= len(lines) / 2:
        raise JaxmtError(
            f"{too_long:,} of {len(lines):,} lines of data.train have over {MAX_LINE_BYTES:,} "
            "bytes, too long to learn subwords from. Split them into sentences, one on each line."
        )
    if not any(usable):
        raise JaxmtError("data.train holds only blank lines. Check its files and columns.")
    return _train(config, usable, tags)


def _train(config: TokenizerConfig, lines: list[str], tags: Sequence[str]) -> Subwords:
    tag_options: _TagOptions = {}
    if tags:
        # Without WORD_START, the space before a tag would be a second token.
        tag_options["user_defined_symbols"] = [WORD_START + tag for tag in tags]
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type=config.kind.name,
            vocab_size=config.vocab_size,
            byte_fallback=True,  # so that no text is unknown
            character_coverage=0.9999,
            # The default normalisation rewrites characters that the references keep.
            normalization_rule_name="identity",
            num_threads=4,  # fixed, because the result depends on it
            pad_id=PAD,
            unk_id=UNK,
            eos_id=EOS,
            bos_id=-1,
            minloglevel=2,
            **tag_options,
        )
    except (RuntimeError, ValueError) as error:
        raise _training_error(config.vocab_size, str(error)) from None
    return Subwords(model.getvalue())


def _training_error(vocab_size: int, message: str) -> JaxmtError:
    """Turn SentencePiece's message into an error that names a size that would work."""
    setting = f"tokenizer.vocab_size {vocab_size}"
    upper_limit = re.search(r"value <= (\d+)", message)
    if upper_limit:
        most = int(upper_limit[1])
        return VocabularySizeError(
            f"{setting} is too large for this corpus. Set it to {most} or less.", most
        )
    lower_limit = re.search(r"required_chars\. \d+ vs (\d+)", message)
    if lower_limit:
        fewest = int(lower_limit[1])
        return VocabularySizeError(
            f"{setting} is too small for the 256 bytes and this corpus's characters. "
            f"Set it to {fewest} or more.",
            fewest,
        )
    if vocab_size < FEWEST_IDS:
        return VocabularySizeError(
            f"{setting} is too small: bytes and special tokens alone take 259 ids. "
            f"Set it to {_SMALL_VOCABULARY} or more.",
            _SMALL_VOCABULARY,
        )
    return JaxmtError(f"SentencePiece could not learn a vocabulary from data.train: {message}")
