"""An imported model's tokenizer: its own SentencePiece model and numbering for each side, and a source prefix."""

import base64
import json
import re
from collections.abc import Sequence
from functools import cached_property

import sentencepiece

from jaxmt.data.text import clean
from jaxmt.data.tokenizing.base import SIDES, SPECIAL, UNKNOWN_WORD, Side, Tokenizer
from jaxmt.data.tokenizing.subwords import piece_bytes
from jaxmt.tokens import EOS, PAD, UNK

UNUSED = "<unused {}>"
_NEVER_WRITTEN = re.compile(r"<unused \d+>|<extra_id_\d+>|<s>")
LANGUAGE_CODE = re.compile(r">>\S+?<<")
"""At the start of a line, it tells a multilingual Marian model which language to write."""


class Imported(Tokenizer):
    has_unknown_words = True

    def __init__(self, data: bytes) -> None:
        self.data, content = data, json.loads(data)
        sides = {side: content.get(side, content["source"]) for side in SIDES}
        self.models = {side: base64.b64decode(each["sentencepiece"]) for side, each in sides.items()}
        self._processors = {x: sentencepiece.SentencePieceProcessor(model_proto=self.models[x]) for x in SIDES}
        self._pieces = {side: SPECIAL + each["pieces"] for side, each in sides.items()}
        self._ids = {x: {piece: i for i, piece in enumerate(sides[x]["pieces"], len(SPECIAL))} for x in SIDES}
        self.size, self.prefix = len(self._pieces["target"]), content["prefix"]

    @classmethod
    def of(cls, models: Sequence[bytes], pieces: Sequence[Sequence[str]], prefix: str) -> "Imported":
        """From each side's SentencePiece model, and its pieces after the special ones. Both have as many."""
        source, target = (
            {"sentencepiece": base64.b64encode(model).decode(), "pieces": listed}
            for model, listed in zip(models, pieces, strict=True)
        )
        content = {"prefix": prefix, "source": source} | ({} if target == source else {"target": target})
        return cls(json.dumps(content, ensure_ascii=False).encode())

    def _encode(self, text: str, side: Side) -> list[int]:
        ids, code = self._ids[side], LANGUAGE_CODE.match(text)
        if code and code[0] in ids:
            return [ids[code[0]], *self._encode(text[code.end() :], side)]
        return [ids.get(piece, UNK) for piece in self._processors[side].encode(text, out_type=str)]

    def encode(self, lines: Sequence[str], side: Side) -> list[list[int]]:
        prefixes = (self.prefix_for(line) if side == "source" else "" for line in lines)
        return [
            [*self._encode(x, side), *self._encode(line, side), EOS] for x, line in zip(prefixes, lines, strict=True)
        ]

    def prefix_for(self, source: str) -> str:
        has_code = LANGUAGE_CODE.match(source) and LANGUAGE_CODE.match(self.prefix)
        return "" if has_code or source.startswith(self.prefix) else self.prefix

    def encode_words(self, words: Sequence[str], side: Side) -> list[list[int]]:
        return [self._encode(word, side) for word in words]

    def decode(self, ids: Sequence[int]) -> str:
        pieces = self.pieces([token for token in ids if token not in (PAD, EOS)], "target")
        # A piece that only the other side's model has is passed on as it is.
        return clean(self._processors["target"].decode_pieces(pieces).replace("▁", " ")) if pieces else ""

    def pieces(self, ids: Sequence[int], side: Side) -> list[str]:
        return [self._pieces[side][token] for token in ids]

    def starts_word(self, token: int) -> bool:
        return self._pieces["target"][token].startswith("▁")

    def spellings(self, allow_unknown: bool) -> tuple[bytes | None, ...]:
        return None, UNKNOWN_WORD.encode() if allow_unknown else None, None, *self._spellings

    @cached_property
    def _spellings(self) -> list[bytes | None]:
        pieces = self._pieces["target"][len(SPECIAL) :]
        return [None if _NEVER_WRITTEN.fullmatch(piece) else piece_bytes(piece) for piece in pieces]
