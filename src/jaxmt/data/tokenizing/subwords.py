"""The SentencePiece tokenizer, whose subwords both languages share."""

import re
from collections.abc import Sequence
from functools import cached_property

import sentencepiece

from jaxmt.data.text import clean
from jaxmt.data.tokenizing.base import SPECIAL_TOKENS, Side, Tokenizer
from jaxmt.errors import JaxmtError
from jaxmt.tokens import EOS, PAD, UNK

WORD_START = "▁"
"""SentencePiece writes this in place of the space before a word."""
FIRST_BYTE_PIECE = "<0x00>"
"""A vocabulary that has this piece has byte fallback, so it can encode any text."""
FEWEST_IDS = 260
"""A learnt vocabulary holds at least the 3 special tokens, the 256 bytes and one character."""

_BYTE_PIECE = re.compile("<0x([0-9A-F]{2})>")
_MOST_LINES_FOR_ONE_THREAD = 100


class VocabularySizeError(JaxmtError):
    """Says that `tokenizer.vocab_size` is too large or too small for the corpus."""

    def __init__(self, message: str, nearest_size: int) -> None:
        super().__init__(message)
        self.nearest_size = nearest_size
        """The corpus allows this size."""


class Subwords(Tokenizer):
    """Splits text with a SentencePiece model.

    A model from elsewhere may give its special tokens other ids, or lack some. So the ids of the
    SentencePiece model (*model ids*) are renumbered, with PAD, UNK and EOS first.
    """

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.processor = sentencepiece.SentencePieceProcessor(model_proto=data)

        special_ids = [self.processor.pad_id(), self.processor.unk_id(), self.processor.eos_id()]
        all_ids = range(self.processor.get_piece_size())
        ordinary_ids = [model_id for model_id in all_ids if model_id not in special_ids]
        self._model_ids = special_ids + ordinary_ids
        self._token_of = {model_id: token for token, model_id in enumerate(self._model_ids)}
        self._is_renumbered = special_ids != [PAD, UNK, EOS]

        self._pieces = SPECIAL_TOKENS + self.processor.id_to_piece(ordinary_ids)
        self.size = len(self._pieces)
        # jaxmt's own models have byte fallback, but a pinned one may not.
        self.has_unknown_words = FIRST_BYTE_PIECE not in self._pieces

    def _encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the ids of each text, without EOS."""
        threads = 1 if len(texts) <= _MOST_LINES_FOR_ONE_THREAD else None
        encoded = self.processor.encode(list(texts), num_threads=threads)
        if not self._is_renumbered:
            return encoded
        return [[self._token_of[model_id] for model_id in model_ids] for model_ids in encoded]

    def encode(self, lines: Sequence[str], side: Side) -> list[list[int]]:
        """Return the ids of each line's subwords, ending in EOS."""
        return [[*ids, EOS] for ids in self._encode(lines)]

    def encode_words(self, words: Sequence[str], side: Side) -> list[list[int]]:
        """Return the ids of each word. No piece spans a space, so each is split by itself."""
        return self._encode(words)

    def decode(self, ids: Sequence[int]) -> str:
        """Return the subwords as one line, even if byte pieces encode a line break."""
        model_ids = [self._model_ids[token] for token in ids if token not in (PAD, EOS)]
        return clean(self.processor.decode(model_ids))

    def pieces(self, ids: Sequence[int], side: Side) -> list[str]:
        """Return the subword of each id."""
        return [self._pieces[token] for token in ids]

    def unknown_characters(self, line: str, side: Side) -> str:
        """Return the line's characters that become UNK."""
        unknown = []
        for piece in self.processor.encode(line, out_type=str):
            if self.processor.is_unknown(self.processor.piece_to_id(piece)):
                unknown.append(piece)
        return "".join(unknown)

    def whole_pieces(self) -> set[str]:
        """Return the pieces, such as tags, that must never be split."""
        from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

        pieces = ModelProto.FromString(self.data).pieces
        return {piece.piece for piece in pieces if piece.type == piece.USER_DEFINED}

    def starts_word(self, token: int) -> bool:
        """Return whether this subword begins a new word."""
        return self._pieces[token].startswith(WORD_START)

    def is_text(self, token: int) -> bool:
        """Return whether this id is a piece of text, and not a byte or a special token."""
        if token < len(SPECIAL_TOKENS):
            return False
        model_id = self._model_ids[token]
        return not (self.processor.is_byte(model_id) or self.processor.is_control(model_id))

    def score(self, token: int) -> float:
        """Return a piece's log-probability in a unigram model, or its negative rank in BPE."""
        return self.processor.get_score(self._model_ids[token])

    @property
    def is_unigram(self) -> bool:
        """Return whether this is a unigram model. BPE is recognised by its whole-number scores."""
        ordinary_ids = range(len(SPECIAL_TOKENS), self.size)
        return not all(self.score(token).is_integer() for token in ordinary_ids)

    def token_bytes(self, allow_unknown: bool) -> tuple[bytes | None, ...]:
        """Return the UTF-8 of each subword, or None for a special token. UNK is never written."""
        return self._token_bytes

    @cached_property
    def _token_bytes(self) -> tuple[bytes | None, ...]:
        written: list[bytes | None] = [None] * self.size
        for token, piece in enumerate(self._pieces):
            if self.is_text(token) or _BYTE_PIECE.fullmatch(piece):
                written[token] = piece_bytes(piece)
        return tuple(written)


def piece_bytes(piece: str) -> bytes:
    """Return the UTF-8 bytes that a SentencePiece piece, such as `▁cat` or `<0x0A>`, writes."""
    byte = _BYTE_PIECE.fullmatch(piece)
    if byte:
        return bytes.fromhex(byte[1])
    return piece.replace(WORD_START, " ").encode()
