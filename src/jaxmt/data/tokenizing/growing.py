"""Adding languages and characters to the vocabulary of a model that is fine-tuned."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from jaxmt.data.tokenizing.base import SIDES, SPECIAL_TOKENS, Tokenizer
from jaxmt.data.tokenizing.imported import LANGUAGE_CODE, UNUSED, Imported
from jaxmt.data.tokenizing.subwords import Subwords
from jaxmt.errors import JaxmtError, brief, listed
from jaxmt.tokens import UNK


class Grown(NamedTuple):
    """Holds a tokenizer whose new pieces follow the old ones, which keep their ids."""

    tokenizer: Tokenizer
    relatives: dict[str, str]
    """Gives, for each new piece, the old piece from whose embeddings it starts."""


def with_languages(tokenizer: Tokenizer, related: Mapping[str, str]) -> Grown:
    """Add a token for each language that has none, in the form of its related language's token.

    Raises:
        JaxmtError: If a related language has no token, or this kind of tokenizer can't grow.
    """
    if related and LANGUAGE_CODE.match(tokenizer.prefix):
        raise JaxmtError(
            f"The prefix {tokenizer.prefix} would stand in for a language of "
            "tokenizer.new_languages. Import the model again without `prefix` (--prefix)."
        )
    tokens = tokenizer.language_tokens("target")
    new_pieces = {}
    relatives = {}
    for language, relative in related.items():
        if language in tokens:
            continue
        if relative not in tokens:
            raise JaxmtError(
                f"tokenizer.new_languages starts {language} from {brief(relative)}, for which the "
                "model of train.init_from has no token. Write {NEW: RELATED}, with one of its "
                f"languages: {listed(sorted(tokens), most=500) if tokens else 'it has none'}."
            )
        old_piece = _piece_of(tokenizer, tokens[relative])
        before, _, after = old_piece.rpartition(relative)
        new_pieces[language] = before + language + after
        relatives[new_pieces[language]] = old_piece
    if not relatives:
        return Grown(tokenizer, {})
    if isinstance(tokenizer, Imported) and tokenizer.forced_languages:
        return Grown(_with_pieces(tokenizer, relatives, languages=new_pieces), relatives)
    return Grown(_with_pieces(tokenizer, relatives, symbols=relatives), relatives)


def _piece_of(tokenizer: Tokenizer, token: str) -> str:
    """Return the piece of a language's token, which may include the space before it."""
    (ids,) = tokenizer.encode_words([token], "source")
    piece = tokenizer.pieces(ids, "source")[-1]
    if not piece.endswith(token):
        raise JaxmtError(
            f"The model of train.init_from spells {token} in several pieces, so no language can "
            "start from its embedding. Remove tokenizer.new_languages, which it doesn't need."
        )
    return piece


def with_characters(tokenizer: Imported, missing: Iterable[str]) -> Grown:
    """Add what `Imported.missing_pieces` has found.

    Each piece starts as what it was read as before: its ASCII form, or else the unknown token.
    """
    old_pieces = set(tokenizer.vocabulary("source"))
    relatives = {}
    for piece in missing:
        read_as = tokenizer.replace_punctuation(piece, "source")
        relatives[piece] = read_as if read_as in old_pieces else SPECIAL_TOKENS[UNK]
    if not relatives:
        return Grown(tokenizer, {})
    characters = [piece for piece in relatives if len(piece) == 1]
    return Grown(_with_pieces(tokenizer, relatives, symbols=characters), relatives)


def _with_pieces(
    tokenizer: Tokenizer,
    pieces: Collection[str],
    symbols: Collection[str] = (),
    languages: Mapping[str, str] | None = None,
) -> Tokenizer:
    """Append pieces to a vocabulary.

    Args:
        tokenizer: The tokenizer to start from.
        pieces: The new pieces.
        symbols: Those of them that SentencePiece has to find in text.
        languages: Those of them that are forced languages, by the language's name.
    """
    if isinstance(tokenizer, Subwords):
        return Subwords(_with_symbols(tokenizer.data, symbols)).with_tags(tokenizer.tags)
    if not isinstance(tokenizer, Imported):
        raise JaxmtError(
            "tokenizer.new_languages adds only to subwords or to an imported vocabulary. "
            "Remove it, and set train.new_vocabulary: true."
        )
    models = []
    vocabularies = []
    for side in SIDES:
        models.append(_with_symbols(tokenizer.models[side], symbols))
        vocabulary = tokenizer.vocabulary(side)
        old_pieces = set(vocabulary)
        for piece in pieces:  # Both sides keep the same size, also if only one lacks a piece.
            vocabulary.append(UNUSED.format(len(vocabulary)) if piece in old_pieces else piece)
        vocabularies.append(vocabulary[len(SPECIAL_TOKENS) :])
    all_languages = {**tokenizer.forced_languages, **(languages or {})}
    grown = Imported.of(models, vocabularies, tokenizer.prefix, all_languages)
    return grown.with_tags(tokenizer.tags)


def _with_symbols(sentencepiece: bytes, symbols: Iterable[str]) -> bytes:
    """Return a SentencePiece model that keeps each of these symbols whole, unless it has it."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    model = ModelProto.FromString(sentencepiece)
    old_pieces = {piece.piece for piece in model.pieces}
    for symbol in symbols:
        if symbol not in old_pieces:
            model.pieces.add(piece=symbol, type=ModelProto.SentencePiece.USER_DEFINED)
    return model.SerializeToString()
