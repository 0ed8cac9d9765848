"""Reading T5's SentencePiece model, or rebuilding it from a `tokenizer.json`."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from jaxmt.errors import JaxmtError
from jaxmt.interop.model_files import DOWNLOAD_AGAIN, require_file
from jaxmt.interop.vocabularies import Vocabulary
from jaxmt.system import storage

if TYPE_CHECKING:
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

SENTENCEPIECE_FILE = "spiece.model"


class _AddedToken(TypedDict):
    content: str
    special: bool


class _Unigram(TypedDict):
    vocab: list[tuple[str, float]]


class _Normalizer(TypedDict, total=False):
    """Describes one step of normalisation, or a sequence of steps."""

    precompiled_charsmap: str | None
    normalizers: list[_Normalizer]


class _TokenizerJson(TypedDict):
    added_tokens: list[_AddedToken]
    model: _Unigram
    normalizer: _Normalizer | None


def read_vocabulary(folder: Path, pad_id: int, eos_id: int) -> Vocabulary:
    """Return the vocabulary of a T5, whose config.json gives the ids of padding and of the end.

    Raises:
        JaxmtError: If the folder has no tokenizer, or one that is damaged or of another kind.
    """
    from google.protobuf.message import DecodeError
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    model = ModelProto()
    try:
        if (folder / SENTENCEPIECE_FILE).is_file():
            model.ParseFromString((folder / SENTENCEPIECE_FILE).read_bytes())
        else:  # transformers 5 saves only tokenizer.json.
            path = require_file(folder, "tokenizer.json")
            saved: _TokenizerJson = storage.read_json(path, remedy=DOWNLOAD_AGAIN)
            _add_pieces(model, saved)
            _add_normalization(model, saved["normalizer"] or {})
        piece_types = [piece.type for piece in model.pieces]
        unk_id = piece_types.index(ModelProto.SentencePiece.UNKNOWN)
    except (DecodeError, KeyError, TypeError, ValueError):
        raise JaxmtError(
            f"The tokenizer in {folder} is damaged, or is not T5's kind. {DOWNLOAD_AGAIN}"
        ) from None
    return Vocabulary(
        sentencepiece=model.SerializeToString(),
        pieces={token: piece.piece for token, piece in enumerate(model.pieces)},
        pad_id=pad_id,
        unk_id=unk_id,
        eos_id=eos_id,
    )


def _add_pieces(model: ModelProto, saved: _TokenizerJson) -> None:
    """Give an empty SentencePiece model the pieces of the one that `saved` was made from."""
    types = model.SentencePiece
    type_of = {}
    for added in saved["added_tokens"]:
        type_of[added["content"]] = types.CONTROL if added["special"] else types.USER_DEFINED
    # UNK is found by name. transformers 5 saves every T5 with an `unk_id` of 2, which in
    # MADLAD-400 is the end token.
    type_of["<unk>"] = types.UNKNOWN
    for piece, score in saved["model"]["vocab"]:
        model.pieces.add(piece=piece, score=score, type=type_of.get(piece))


def _add_normalization(model: ModelProto, normalizer: _Normalizer) -> None:
    """Give a SentencePiece model the table by which it normalises characters."""
    steps = normalizer.get("normalizers", [normalizer])
    for step in steps:
        encoded_table = step.get("precompiled_charsmap") or ""
        model.normalizer_spec.precompiled_charsmap += base64.b64decode(encoded_table)
