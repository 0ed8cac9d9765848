"""An imported model's tokenizer: its own SentencePiece model and numbering for each side, and a source prefix."""

import base64
import json
import re
from collections.abc import Sequence
from functools import cached_property

import sentencepiece

from jaxmt.data.text import clean
from jaxmt.data.tokenizing.base import SIDES, SPECIAL_TOKENS, UNKNOWN_WORD, Side, Tokenizer
from jaxmt.data.tokenizing.subwords import piece_bytes
from jaxmt.errors import listed
from jaxmt.tokens import EOS, PAD, UNK

UNUSED = "<unused {}>"
_NEVER_WRITTEN = re.compile(r"<unused \d+>|<extra_id_\d+>|<s>")
_MARIAN_CODE = re.compile(r">>\S+?<<")
LANGUAGE_CODE = re.compile(rf"{_MARIAN_CODE.pattern}|<2[\w-]+>")
"""At the start of a line, it tells a multilingual Marian or MADLAD-400 which language to write."""
_TASK = re.compile(r"(translate \w+ to \w+|summarize):", re.IGNORECASE)
"""At the start of a line, it tells T5 what to do."""
_ASCII_FORMS = {
    **dict.fromkeys("‘’‚‛´", "'"),
    **dict.fromkeys("“”„‟«»「」《》", '"'),
    **dict.fromkeys("‐‑‒–−━", "-"),
    **{
        "—": " - ",
        "…": "...",
        "。": ". ",
        "、": ",",
        "∶": ":",
        "〈": "<",
        "〉": ">",
        "【": "[",
        "】": "]",
    },
}
"""The text behind opus-mt had its punctuation normalised like this, so their vocabularies may lack the rest."""


class Imported(Tokenizer):
    def __init__(self, data: bytes) -> None:
        self.data, content = data, json.loads(data)
        sides = {side: content.get(side, content["source"]) for side in SIDES}
        self.models = {
            side: base64.b64decode(each["sentencepiece"]) for side, each in sides.items()
        }
        self._processors = {
            x: sentencepiece.SentencePieceProcessor(model_proto=self.models[x]) for x in SIDES
        }
        self._pieces = {side: SPECIAL_TOKENS + each["pieces"] for side, each in sides.items()}
        self._ids = {
            x: {piece: i for i, piece in enumerate(sides[x]["pieces"], len(SPECIAL_TOKENS))} for x in SIDES
        }
        self.size, self.prefix = len(self._pieces["target"]), content["prefix"]
        self.has_unknown_words = (
            "<0x00>" not in self._ids["target"]
        )  # byte fallback spells anything

    @classmethod
    def of(
        cls, models: Sequence[bytes], pieces: Sequence[Sequence[str]], prefix: str
    ) -> "Imported":
        """From each side's SentencePiece model, and its pieces after the special ones. Both have as many."""
        source, target = (
            {"sentencepiece": base64.b64encode(model).decode(), "pieces": listed}
            for model, listed in zip(models, pieces, strict=True)
        )
        content = {"prefix": prefix, "source": source} | (
            {} if target == source else {"target": target}
        )
        return cls(json.dumps(content, ensure_ascii=False).encode())

    def _split(self, text: str, side: Side) -> list[str]:
        code = _MARIAN_CODE.match(text)  # its SentencePiece model doesn't know these
        if code and code[0] in self._ids[side]:
            return [code[0], *self._split(text[code.end() :], side)]
        return self._processors[side].encode(text.translate(self._replacements[side]), out_type=str)

    def replaces_punctuation(self, text: str, side: Side) -> bool:
        """Return whether the text has punctuation that is read in its ASCII form."""
        return text != text.translate(self._replacements[side])

    def _encode(self, text: str, side: Side) -> list[int]:
        return [self._ids[side].get(piece, UNK) for piece in self._split(text, side)]

    @cached_property
    def _replacements(self) -> dict[Side, dict[int, str]]:
        """For each side, the ASCII forms of the punctuation that its vocabulary lacks."""

        def can_spell(text: str, side: Side) -> bool:
            pieces = self._processors[side].encode(text, out_type=str)
            return all(piece in self._ids[side] for piece in pieces if piece != "▁")

        return {
            side: {
                ord(mark): form
                for mark, form in _ASCII_FORMS.items()
                if can_spell(form, side) and not can_spell(mark, side)
            }
            for side in SIDES
        }

    @cached_property
    def language_codes(self) -> list[str]:
        """The codes by which a multilingual model is told which language to write."""
        return list(filter(LANGUAGE_CODE.fullmatch, self._pieces["source"]))

    def _own_start(self, source: str) -> str:
        """Return the prefix, language code or task with which the line itself starts."""
        if self.prefix and source.startswith(self.prefix):
            return self.prefix
        found = LANGUAGE_CODE.match(source) or _TASK.match(source)
        return found[0] if found else ""

    def split_start(self, source: str) -> tuple[list[str], str]:
        start = self._own_start(source)
        if not start or start in self.tags.known:
            return super().split_start(source)
        tags, text = super().split_start(source[len(start) :].lstrip())
        return [start, *tags], text

    @property
    def _needs_code(self) -> bool:
        return len(self.language_codes) > 1 and not self.prefix

    def possible_starts(self) -> list[list[str]]:
        codes = [[code] for code in self.language_codes] if self._needs_code else [[]]
        tags = super().possible_starts()
        return [[*code, *tag] for code in codes for tag in tags]

    def start_problem(self, source: str) -> str | None:
        start = self._own_start(source)
        codes = self.language_codes
        if start in (self.prefix or None, *self.tags.known):
            return super().start_problem(source)
        if start and _TASK.fullmatch(self.prefix):
            return (
                f"starts with '{start}', but this run puts '{self.prefix}' before every source. "
                "Remove it, or import the model again with that `prefix` (--prefix)."
            )
        takes_codes = codes or LANGUAGE_CODE.fullmatch(self.prefix)
        is_unknown_code = takes_codes and LANGUAGE_CODE.fullmatch(start) and start not in codes
        if is_unknown_code or (self._needs_code and start not in codes):
            return (
                "starts with no language code that this model knows. Begin it with one, or import the model again "
                f"with one as `prefix` (--prefix). The codes are: {listed(codes, most=40) or 'none'}."
            )
        return super().start_problem(source)

    def unknown_characters(self, line: str, side: Side) -> str:
        return "".join(
            piece for piece in self._split(line, side) if piece not in self._ids[side]
        ).replace("▁", "")

    def encode(self, lines: Sequence[str], side: Side) -> list[list[int]]:
        prefixes = (self.prefix_for(line) if side == "source" else "" for line in lines)
        return [
            [*self._encode(x, side), *self._encode(line, side), EOS]
            for x, line in zip(prefixes, lines, strict=True)
        ]

    def prefix_for(self, source: str) -> str:
        has_code = LANGUAGE_CODE.match(source) and LANGUAGE_CODE.match(self.prefix)
        return "" if has_code or source.startswith(self.prefix) else self.prefix

    def encode_words(self, words: Sequence[str], side: Side) -> list[list[int]]:
        return [self._encode(word, side) for word in words]

    def decode(self, ids: Sequence[int]) -> str:
        pieces = self.pieces([token for token in ids if token not in (PAD, EOS)], "target")
        # A piece that only the other side's model has is passed on as it is.
        return (
            clean(self._processors["target"].decode_pieces(pieces).replace("▁", " "))
            if pieces
            else ""
        )

    def pieces(self, ids: Sequence[int], side: Side) -> list[str]:
        return [self._pieces[side][token] for token in ids]

    def starts_word(self, token: int) -> bool:
        return self._pieces["target"][token].startswith("▁")

    def token_bytes(self, allow_unknown: bool) -> tuple[bytes | None, ...]:
        unknown = UNKNOWN_WORD.encode() if allow_unknown and self.has_unknown_words else None
        return None, unknown, None, *self._spellings

    @cached_property
    def _spellings(self) -> list[bytes | None]:
        pieces = self._pieces["target"][len(SPECIAL_TOKENS) :]
        return [None if _NEVER_WRITTEN.fullmatch(piece) else piece_bytes(piece) for piece in pieces]
