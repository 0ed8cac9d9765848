"""Renumbering a checkpoint's tokens, so that PAD, UNK and EOS come first as they do in jaxmt."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jaxmt.data.tokenizing.base import SPECIAL_TOKENS
from jaxmt.data.tokenizing.imported import UNUSED, Imported
from jaxmt.errors import JaxmtError
from jaxmt.interop.checkpoint_import import convert_setting
from jaxmt.interop.model_files import DOWNLOAD_AGAIN


class Vocabulary(NamedTuple):
    """Holds one side's tokens, with the ids that the checkpoint gives them."""

    sentencepiece: bytes
    """This SentencePiece model splits the side's text."""
    pieces: Mapping[int, str]
    pad_id: int
    unk_id: int
    eos_id: int
    languages: Mapping[str, str] = {}
    """Gives each language's piece, in a model that is told both languages, as NLLB is."""

    def checkpoint_ids(self, size: int) -> list[int]:
        """Return the checkpoint's id for each of jaxmt's ids, in a table of `size` embeddings.

        Raises:
            JaxmtError: If an id has no embedding, or two special tokens have the same id.
        """
        special_ids = [self.pad_id, self.unk_id, self.eos_id]
        are_distinct = len(set(special_ids)) == len(special_ids)
        have_embeddings = all(0 <= token < size for token in (*special_ids, *self.pieces))
        if not (are_distinct and have_embeddings):
            raise JaxmtError(
                f"The tokenizer's ids don't fit the model's {size:,} embeddings. "
                "Use the tokenizer that the model was trained with."
            )
        return special_ids + [token for token in range(size) if token not in special_ids]

    def ordinary_pieces(self, size: int) -> list[str]:
        """Return the pieces after the special tokens, in jaxmt's order."""
        ordinary_ids = self.checkpoint_ids(size)[len(SPECIAL_TOKENS) :]
        return [self.pieces.get(token, UNUSED.format(token)) for token in ordinary_ids]

    def renumber(self, table: np.ndarray, size: int, padding: float = 0.0) -> np.ndarray:
        """Return a table's rows in jaxmt's order, padded to `size` rows.

        Both sides have the same size in jaxmt, so the smaller of two vocabularies needs padding.
        """
        renumbered = np.full((size, *table.shape[1:]), padding, np.float32)
        renumbered[: len(table)] = table[self.checkpoint_ids(len(table))]
        return renumbered

    def decoder_start(self, token: int) -> str:
        """Return `model.decoder_start` for a decoder that reads this id of the checkpoint first."""
        names = {self.pad_id: "padding", self.unk_id: "unknown", self.eos_id: "end"}
        return convert_setting("decoder_start_token_id", token, names)


class Vocabularies(NamedTuple):
    """Holds the vocabularies of both sides, which may be the same."""

    source: Vocabulary
    target: Vocabulary

    def tokenizer(self, size: int, prefix: str) -> Imported:
        """Return the tokenizer for a model with `size` embeddings on each side.

        Raises:
            JaxmtError: If a SentencePiece model is damaged, or the ids don't fit.
        """
        models = [self.source.sentencepiece, self.target.sentencepiece]
        pieces = [self.source.ordinary_pieces(size), self.target.ordinary_pieces(size)]
        try:
            return Imported.of(models, pieces, prefix, self.source.languages)
        except RuntimeError:
            raise JaxmtError(
                f"The tokenizer's SentencePiece model is damaged. {DOWNLOAD_AGAIN}"
            ) from None
