"""SentencePiece subwords, shared by both languages."""

import io
import math
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import sentencepiece

from jaxmt.config.data import TokenizerConfig
from jaxmt.data.text import clean
from jaxmt.data.tokenizing.base import SPECIAL_TOKENS, Side, Tokenizer
from jaxmt.errors import JaxmtError
from jaxmt.tokens import EOS, PAD, UNK

LONGEST_LEARNT_LINE = 4192
"""SentencePiece passes over lines of more bytes."""
FEWEST_IDS = 260
"""The special tokens, the bytes and one character."""
_BYTE = re.compile("<0x[0-9A-F]{2}>")


class VocabularySizeError(JaxmtError):
    def __init__(self, message: str, bound: int) -> None:
        super().__init__(message)
        self.bound = bound  # TRANSITIONAL
        self.nearest_size = bound
        """The nearest size that the corpus allows."""


class Subwords(Tokenizer):
    """A model from elsewhere may number its special tokens otherwise, or lack some. Here they always come first."""

    def __init__(self, data: bytes) -> None:
        self.data, self.processor = data, sentencepiece.SentencePieceProcessor(model_proto=data)
        special = [self.processor.pad_id(), self.processor.unk_id(), self.processor.eos_id()]
        self._theirs = special + [
            token for token in range(self.processor.get_piece_size()) if token not in special
        ]
        self._ours = {theirs: ours for ours, theirs in enumerate(self._theirs)}
        self.size, self._renumbers = len(self._theirs), special != [PAD, UNK, EOS]
        self._pieces = SPECIAL_TOKENS + self.processor.id_to_piece(self._theirs[len(SPECIAL_TOKENS) :])
        self.has_unknown_words = (
            "<0x00>" not in self._pieces
        )  # a pinned model may lack byte fallback

    def _encode(self, texts: Sequence[str]) -> list[list[int]]:
        found = self.processor.encode(list(texts), num_threads=None if len(texts) > 100 else 1)
        return [[self._ours[token] for token in ids] for ids in found] if self._renumbers else found

    def encode(self, lines: Sequence[str], side: Side) -> list[list[int]]:
        return [[*ids, EOS] for ids in self._encode(lines)]

    def encode_words(self, words: Sequence[str], side: Side) -> list[list[int]]:
        return self._encode(words)  # no piece spans a space

    def decode(self, ids: Sequence[int]) -> str:
        theirs = [self._theirs[token] for token in ids if token not in (PAD, EOS)]
        return clean(self.processor.decode(theirs))  # byte pieces can spell a line break

    def pieces(self, ids: Sequence[int], side: Side) -> list[str]:
        return [self._pieces[token] for token in ids]

    def unknown_characters(self, line: str, side: Side) -> str:
        pieces = self.processor.encode(line, out_type=str)
        return "".join(
            piece
            for piece in pieces
            if self.processor.is_unknown(self.processor.piece_to_id(piece))
        )

    def whole_pieces(self) -> set[str]:
        """Return the pieces, such as tags, that must never be split."""
        from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

        pieces = ModelProto.FromString(self.data).pieces
        return {piece.piece for piece in pieces if piece.type == piece.USER_DEFINED}

    def starts_word(self, token: int) -> bool:
        return self._pieces[token].startswith("▁")

    def is_text(self, token: int) -> bool:
        """As opposed to a byte or a special token."""
        theirs, model = self._theirs[token], self.processor
        return token >= len(SPECIAL_TOKENS) and not (model.is_byte(theirs) or model.is_control(theirs))

    def score(self, token: int) -> float:
        return self.processor.get_score(self._theirs[token])

    @property
    def is_unigram(self) -> bool:
        """Its scores are log-probabilities, and BPE's are ranks."""
        return not all(self.score(token).is_integer() for token in range(len(SPECIAL_TOKENS), self.size))

    def token_bytes(self, allow_unknown: bool) -> tuple[bytes | None, ...]:
        return self._spellings

    @cached_property
    def _spellings(self) -> tuple[bytes | None, ...]:
        written = (
            self.is_text(token) or _BYTE.fullmatch(piece)
            for token, piece in enumerate(self._pieces)
        )
        return tuple(
            piece_bytes(piece) if is_written else None
            for piece, is_written in zip(self._pieces, written, strict=True)
        )


def piece_bytes(piece: str) -> bytes:
    return bytes.fromhex(piece[3:5]) if _BYTE.fullmatch(piece) else piece.replace("▁", " ").encode()


def learn_subwords(
    config: TokenizerConfig, pairs: Iterable[tuple[str, str]], count: int, tags: Sequence[str]
) -> Subwords:
    """Learn subwords from at most `count` pairs, with one more piece for each tag."""
    # SentencePiece's own sampling differs from process to process, whatever its seed.
    sample = islice(pairs, 0, None, math.ceil(count / config.sample_pairs))
    lines = [
        line if len(line.encode()) <= LONGEST_LEARNT_LINE else None
        for pair in sample
        for line in pair
    ]
    if (too_long := lines.count(None)) >= len(lines) / 2:
        raise JaxmtError(
            f"{too_long:,} of {len(lines):,} lines of data.train have over {LONGEST_LEARNT_LINE:,} bytes, too long to "
            "learn subwords from. Split them into sentences, one on each line."
        )
    if not any(lines):
        raise JaxmtError("data.train holds only blank lines.")
    return _train(config, [line for line in lines if line is not None], tags)


def _train(config: TokenizerConfig, lines: list[str], tags: Sequence[str]) -> Subwords:
    model = io.BytesIO()
    # With the mark of a word's start, or the space before a tag would be a second token.
    whole: dict[str, Any] = {"user_defined_symbols": [f"▁{tag}" for tag in tags]} if tags else {}
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type=str(config.kind),
            vocab_size=config.vocab_size,
            byte_fallback=True,  # no unknown tokens
            character_coverage=0.9999,
            normalization_rule_name="identity",  # the default rewrites characters that references keep
            num_threads=4,  # fixed, because the result depends on it
            pad_id=PAD,
            unk_id=UNK,
            eos_id=EOS,
            bos_id=-1,
            minloglevel=2,
            **whole,
        )
    except (RuntimeError, ValueError) as error:
        raise _explained(config.vocab_size, str(error)) from None
    return Subwords(model.getvalue())


def _explained(vocab_size: int, message: str) -> JaxmtError:
    start = f"tokenizer.vocab_size {vocab_size} is too"
    if most := re.search(r"value <= (\d+)", message):
        return VocabularySizeError(
            f"{start} large for this corpus. Set it to {most[1]} or less.", int(most[1])
        )
    if least := re.search(r"required_chars\. \d+ vs (\d+)", message):
        finding = f"{start} small for the 256 bytes and this corpus's characters. Set it to {least[1]} or more."
        return VocabularySizeError(finding, int(least[1]))
    if vocab_size < FEWEST_IDS:
        return VocabularySizeError(
            f"{start} small: bytes and special tokens alone take 259 ids. Set it to 400 or more.",
            400,
        )
    return JaxmtError(f"SentencePiece could not learn a vocabulary from data.train: {message}")


VocabularyMisfit = VocabularySizeError  # TRANSITIONAL
