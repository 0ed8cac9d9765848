"""Reading a tokenizer's SentencePiece model, or rebuilding it from a `tokenizer.json`."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from jaxmt.errors import JaxmtError
from jaxmt.interop.model_files import DOWNLOAD_AGAIN, require_file
from jaxmt.system import storage

if TYPE_CHECKING:
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

_BYTE_PIECES = frozenset(f"<0x{byte:02X}>" for byte in range(256))


class SentencePieceModel(NamedTuple):
    """Holds a SentencePiece model, as the content of its file, with its pieces in their order."""

    data: bytes
    pieces: list[str]
    unk_id: int


class _AddedToken(TypedDict):
    content: str
    special: bool


class _Model(TypedDict):
    vocab: list[tuple[str, float]] | dict[str, int]
    """A unigram model lists its pieces with their scores. BPE gives each piece's id."""


class _Normalizer(TypedDict, total=False):
    """Describes one step of normalisation, or a sequence of steps."""

    precompiled_charsmap: str | None
    normalizers: list[_Normalizer]


class _TokenizerJson(TypedDict):
    added_tokens: list[_AddedToken]
    model: _Model
    normalizer: _Normalizer | None


def read_sentencepiece(folder: Path, name: str) -> SentencePieceModel:
    """Return the model in the file of this name, or else the one that tokenizer.json was made from.

    Raises:
        JaxmtError: If the folder has no tokenizer, or one that is damaged or of another kind.
    """
    from google.protobuf.message import DecodeError
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    model = ModelProto()
    try:
        if (folder / name).is_file():
            model.ParseFromString((folder / name).read_bytes())
        else:  # transformers 5 saves only tokenizer.json.
            path = require_file(folder, "tokenizer.json")
            saved: _TokenizerJson = storage.read_json(path, remedy=DOWNLOAD_AGAIN)
            _add_pieces(model, saved)
            _add_normalization(model, saved["normalizer"] or {})
        piece_types = [piece.type for piece in model.pieces]
        unk_id = piece_types.index(ModelProto.SentencePiece.UNKNOWN)
    except (DecodeError, KeyError, TypeError, ValueError):
        raise JaxmtError(
            f"The tokenizer in {folder} is damaged, or is not SentencePiece's kind. "
            f"{DOWNLOAD_AGAIN}"
        ) from None
    pieces = [piece.piece for piece in model.pieces]
    return SentencePieceModel(model.SerializeToString(), pieces, unk_id)


def _add_pieces(model: ModelProto, saved: _TokenizerJson) -> None:
    """Give an empty SentencePiece model the pieces of the one that `saved` was made from."""
    vocab = saved["model"]["vocab"]
    scores: dict[str, float]
    if isinstance(vocab, dict):
        model.trainer_spec.model_type = model.trainer_spec.BPE
        # BPE numbers its pieces in the order of their merges, and applies the best score first.
        scores = {piece: -vocab[piece] for piece in sorted(vocab, key=vocab.__getitem__)}
    else:
        scores = dict(vocab)

    types = model.SentencePiece
    type_of = {}
    if _BYTE_PIECES.issubset(scores):  # They spell the characters that have no piece, as in mT5.
        model.trainer_spec.byte_fallback = True
        type_of = dict.fromkeys(_BYTE_PIECES, types.BYTE)
    for added in saved["added_tokens"]:
        type_of[added["content"]] = types.CONTROL if added["special"] else types.USER_DEFINED
    # UNK is found by name. transformers 5 saves every T5 with an `unk_id` of 2, which in
    # MADLAD-400 is the end token.
    type_of["<unk>"] = types.UNKNOWN
    for piece, score in scores.items():
        model.pieces.add(piece=piece, score=score, type=type_of.get(piece))


def _add_normalization(model: ModelProto, normalizer: _Normalizer) -> None:
    """Give a SentencePiece model the table by which it normalises characters."""
    steps = normalizer.get("normalizers", [normalizer])
    for step in steps:
        encoded_table = step.get("precompiled_charsmap") or ""
        model.normalizer_spec.precompiled_charsmap += base64.b64decode(encoded_table)
