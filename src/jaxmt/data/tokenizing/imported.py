"""The tokenizer of an imported model, such as T5, Marian or NLLB."""

import base64
import json
import re
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NotRequired, TypedDict

import sentencepiece

from jaxmt.data.tags import split_tag
from jaxmt.data.text import clean
from jaxmt.data.tokenizing.base import SIDES, SPECIAL_TOKENS, UNKNOWN_WORD, Side, Tokenizer
from jaxmt.data.tokenizing.punctuation import ascii_replacements
from jaxmt.data.tokenizing.subwords import FIRST_BYTE_PIECE, WORD_START, piece_bytes
from jaxmt.errors import listed
from jaxmt.tokens import EOS, PAD, UNK

UNUSED = "<unused {}>"
"""An id that has an embedding but no piece gets this name."""
_NEVER_WRITTEN = re.compile(r"<unused \d+>|▁?<extra_id_\d+>|<s>|<mask>")
_MARIAN_CODE = re.compile(r">>\S+?<<")
LANGUAGE_CODE = re.compile(rf"{_MARIAN_CODE.pattern}|<2[\w-]+>")
"""At the start of a line, it tells a multilingual Marian or MADLAD-400 which language to write."""
_TASK = re.compile(r"(translate \w+ to \w+|summarize):", re.IGNORECASE)
"""At the start of a line, it tells T5 what to do."""


class _StoredSide(TypedDict):
    sentencepiece: str
    """This is the SentencePiece model, in Base64."""
    pieces: list[str]
    """These follow the special tokens, in the order of their ids."""


class _ImportedFile(TypedDict):
    """Describes `tokenizer.json`, which has no `target` if that equals `source`."""

    prefix: str
    source: _StoredSide
    target: NotRequired[_StoredSide]
    languages: NotRequired[dict[str, str]]


class _SideVocabulary:
    """Splits one side's text with its SentencePiece model, and numbers the pieces."""

    def __init__(self, stored: _StoredSide, language_pieces: Container[str] = ()) -> None:
        self.language_pieces = language_pieces
        self.model = base64.b64decode(stored["sentencepiece"])
        self.processor = sentencepiece.SentencePieceProcessor(model_proto=self.model)
        self.pieces = SPECIAL_TOKENS + stored["pieces"]
        numbered = enumerate(stored["pieces"], start=len(SPECIAL_TOKENS))
        self.ids = {piece: token for token, piece in numbered}

    def split(self, text: str) -> list[str]:
        """Return the text's pieces, including those that the vocabulary lacks."""
        code = _MARIAN_CODE.match(text)  # Marian's SentencePiece model does not know its codes.
        if code and code[0] in self.ids:
            return [code[0], *self.split(text[code.end() :])]
        language, rest = split_tag(text, self.language_pieces)
        if language:
            return [language, *self.split(rest)]
        return self.processor.encode(self.replace_punctuation(text), out_type=str)

    def missing_pieces(self, text: str) -> set[str]:
        """Return the characters, and the SentencePiece model's pieces, that have no id."""
        missing = set()
        for piece in self.processor.encode(text, out_type=str):
            if piece in self.ids:
                continue
            if self.processor.piece_to_id(piece) == self.processor.unk_id():
                missing.update(piece)  # Unknown characters in a row come as one piece.
            else:
                missing.add(piece)
        return missing

    def encode(self, text: str) -> list[int]:
        """Return the text's ids, without EOS."""
        return [self.ids.get(piece, UNK) for piece in self.split(text)]

    def replace_punctuation(self, text: str) -> str:
        """Return the text with ASCII forms for the punctuation that the vocabulary lacks."""
        return text.translate(self._replacements)

    @cached_property
    def _replacements(self) -> dict[int, str]:
        return ascii_replacements(self._can_encode)

    def _can_encode(self, text: str) -> bool:
        pieces = self.processor.encode(text, out_type=str)
        return all(piece in self.ids for piece in pieces if piece != WORD_START)


class Imported(Tokenizer):
    """Has a SentencePiece model and a list of pieces for each side, and a prefix for the source."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        stored: _ImportedFile = json.loads(data)
        self.prefix = stored["prefix"]
        self.forced_languages = stored.get("languages", {})
        """Gives each language's piece, if the model is told both languages, as NLLB is."""
        self._sides: dict[Side, _SideVocabulary] = {
            "source": _SideVocabulary(stored["source"], set(self.forced_languages.values())),
            "target": _SideVocabulary(stored.get("target", stored["source"])),
        }
        self.size = len(self._sides["target"].pieces)
        self.has_unknown_words = FIRST_BYTE_PIECE not in self._sides["target"].ids

    @classmethod
    def of(
        cls,
        models: Sequence[bytes],
        pieces: Sequence[Sequence[str]],
        prefix: str,
        languages: Mapping[str, str] | None = None,
    ) -> "Imported":
        """Build the tokenizer from its parts.

        Args:
            models: The SentencePiece models of the source and of the target.
            pieces: Each side's pieces after the special tokens. Both sides must have as many.
            prefix: The text to put before each source.
            languages: The `forced_languages`.
        """
        source = _stored_side(models[0], pieces[0])
        target = _stored_side(models[1], pieces[1])
        stored: _ImportedFile = {"prefix": prefix, "source": source}
        if target != source:
            stored["target"] = target
        if languages:
            stored["languages"] = dict(languages)
        return cls(json.dumps(stored, ensure_ascii=False).encode())

    @property
    def models(self) -> dict[Side, bytes]:
        """Return each side's SentencePiece model, as the content of a `.spm` file."""
        return {side: self._sides[side].model for side in SIDES}

    def encode(self, lines: Sequence[str], side: Side) -> list[list[int]]:
        """Return the ids of each line, ending in EOS. A source gets the prefix if it lacks one."""
        vocabulary = self._sides[side]
        encoded = []
        for line in lines:
            prefix = self.prefix_for(line) if side == "source" else ""
            encoded.append([*vocabulary.encode(prefix), *vocabulary.encode(line), EOS])
        return encoded

    def encode_words(self, words: Sequence[str], side: Side) -> list[list[int]]:
        """Return the ids of each word, which is split by itself."""
        return [self._sides[side].encode(word) for word in words]

    def decode(self, ids: Sequence[int]) -> str:
        """Return the pieces as one line."""
        written_ids = [token for token in ids if token not in (PAD, EOS)]
        if not written_ids:
            return ""
        text = self._sides["target"].processor.decode_pieces(self.pieces(written_ids, "target"))
        # A piece that only the source's model has comes back unchanged, with its WORD_START.
        return clean(text.replace(WORD_START, " "))

    def pieces(self, ids: Sequence[int], side: Side) -> list[str]:
        """Return the piece of each id."""
        return [self._sides[side].pieces[token] for token in ids]

    def starts_word(self, token: int) -> bool:
        """Return whether this target piece begins a new word."""
        return self._sides["target"].pieces[token].startswith(WORD_START)

    def token_bytes(self, allow_unknown: bool) -> tuple[bytes | None, ...]:
        """Return the UTF-8 of each target piece, or None for a special or unused id."""
        special: list[bytes | None] = [None] * len(SPECIAL_TOKENS)
        if allow_unknown and self.has_unknown_words:
            special[UNK] = UNKNOWN_WORD.encode()
        return (*special, *self._ordinary_token_bytes)

    @cached_property
    def _ordinary_token_bytes(self) -> list[bytes | None]:
        pieces = self._sides["target"].pieces[len(SPECIAL_TOKENS) :]
        languages = set(self.forced_languages.values())
        return [
            None if piece in languages or _NEVER_WRITTEN.fullmatch(piece) else piece_bytes(piece)
            for piece in pieces
        ]

    def unknown_characters(self, line: str, side: Side) -> str:
        """Return the line's characters that become UNK."""
        vocabulary = self._sides[side]
        unknown = [piece for piece in vocabulary.split(line) if piece not in vocabulary.ids]
        return "".join(unknown).replace(WORD_START, "")

    def missing_pieces(self, text: str, side: Side) -> set[str]:
        """Return what the vocabulary would need to spell the text, with its own punctuation."""
        return self._sides[side].missing_pieces(text)

    def replace_punctuation(self, text: str, side: Side) -> str:
        """Return the text with ASCII forms for the punctuation that the vocabulary lacks."""
        return self._sides[side].replace_punctuation(text)

    def replaces_punctuation(self, text: str, side: Side) -> bool:
        """Return whether the text has punctuation that is read in its ASCII form."""
        return text != self.replace_punctuation(text, side)

    @cached_property
    def language_codes(self) -> list[str]:
        """Return the codes that tell a multilingual model which language to write."""
        return [piece for piece in self._sides["source"].pieces if LANGUAGE_CODE.fullmatch(piece)]

    @cached_property
    def _code_of_language(self) -> dict[str, str]:
        """Return the codes by the names in them, such as `fr` in `>>fr<<` and in `<2fr>`."""
        return {code.removeprefix("<2").strip("<>"): code for code in self.language_codes}

    def language_tokens(self, side: Side) -> Mapping[str, str]:
        """Return the model's own token for each language, if it has those, and else jaxmt's."""
        if self.forced_languages:
            return self.forced_languages
        codes_are_tags = any(LANGUAGE_CODE.fullmatch(tag) for tag in self.tags.known)
        if side == "source" or len(self.language_codes) < 2 or codes_are_tags:
            return super().language_tokens(side)
        targets = {direction.target for direction in self.tags.directions}
        if len(targets) == 1 and self.prefix in self.language_codes:
            # The prefix stands for the corpus's language, whose name may be `de` for `>>deu<<`.
            return {**self._code_of_language, targets.pop(): self.prefix}
        return self._code_of_language

    def mark(
        self, lines: Iterable[str], to: str | None = None, from_: str | None = None
    ) -> list[str]:
        """Mark the lines. Without `to`, a model with codes takes each line's own, or the prefix."""
        if to is None and self.language_codes:
            self._require_known(from_, "source")
            return list(lines)
        return super().mark(lines, to, from_)

    @property
    def _needs_code(self) -> bool:
        """Return whether each line must bring its own language code."""
        return len(self.language_codes) > 1 and not self.prefix

    def prefix_for(self, source: str) -> str:
        """Return the prefix, unless the line has it already or has a code that replaces it."""
        if source.startswith(self.prefix):
            return ""
        if LANGUAGE_CODE.match(source) and LANGUAGE_CODE.match(self.prefix):
            return ""
        return self.prefix

    def _prefix_in(self, source: str) -> str:
        """Return the prefix, language code or task at the start of the line, or else ''."""
        if self.prefix and source.startswith(self.prefix):
            return self.prefix
        for pattern in (LANGUAGE_CODE, _TASK):
            found = pattern.match(source)
            if found:
                return found[0]
        return ""

    def split_start(self, source: str) -> tuple[list[str], str]:
        """Return the parts of a line's start (prefix, then tag), and the text to translate."""
        line_prefix = self._prefix_in(source)
        if not line_prefix or self._is_tag(line_prefix):
            return super().split_start(source)
        rest = source.removeprefix(line_prefix).lstrip()
        tags, text = super().split_start(rest)
        return [line_prefix, *tags], text

    def _is_tag(self, line_prefix: str) -> bool:
        """Return whether fine-tuning gave this word its meaning, whatever it looks like."""
        is_added_token = not self.language_codes and line_prefix in self.tags.target_tokens.values()
        return is_added_token or line_prefix in self.tags.known

    def _language_choices(self) -> list[Collection[str]]:
        if not self.language_codes:
            return super()._language_choices()
        return [self.language_codes] if self._needs_code else []

    def _language_problem(self, start: list[str]) -> str | None:
        if self.language_codes:  # `start_problem` has checked the code.
            return None
        return super()._language_problem(start)

    def start_problem(self, source: str) -> str | None:
        """Return what is wrong with a line's task, language code or tag, or None if nothing is."""
        line_prefix = self._prefix_in(source)
        has_usual_prefix = bool(line_prefix) and line_prefix == self.prefix
        if has_usual_prefix or self._is_tag(line_prefix):
            return super().start_problem(source)
        if line_prefix and _TASK.fullmatch(self.prefix):
            return (
                f"starts with '{line_prefix}', but this run puts '{self.prefix}' before every "
                "source. Remove it, or import the model again with that `prefix` (--prefix)."
            )
        if self._lacks_known_code(line_prefix):
            codes = listed(self.language_codes, most=40) if self.language_codes else "none"
            return (
                "starts with no language code that this model knows. Give the language in one as "
                "`to` (--to), or in a config among the source's `languages`; or begin the line "
                f"with a code. The codes are: {codes}."
            )
        return super().start_problem(source)

    def _lacks_known_code(self, line_prefix: str) -> bool:
        """Return whether a line has an unknown language code, or has none although it needs one."""
        if line_prefix in self.language_codes:
            return False
        if self._needs_code:
            return True
        takes_codes = bool(self.language_codes or LANGUAGE_CODE.fullmatch(self.prefix))
        return takes_codes and bool(LANGUAGE_CODE.fullmatch(line_prefix))


def _stored_side(model: bytes, pieces: Sequence[str]) -> _StoredSide:
    return {"sentencepiece": base64.b64encode(model).decode(), "pieces": list(pieces)}
