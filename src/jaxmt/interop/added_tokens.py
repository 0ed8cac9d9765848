"""Reading the tokens that transformers has added to a tokenizer's own."""

from pathlib import Path

from pydantic import BaseModel, RootModel

from jaxmt.interop.model_files import read_json

ADDED_TOKEN_FILES = ("tokenizer.json", "tokenizer_config.json", "added_tokens.json")
"""transformers may list a tokenizer's added tokens in any of these."""


class _Token(BaseModel):
    content: str


class _NumberedToken(_Token):
    id: int


class _TokenizerJson(BaseModel):
    added_tokens: list[_NumberedToken] = []


class _TokenizerConfigJson(BaseModel):
    added_tokens_decoder: dict[int, _Token] = {}


class _AddedTokensJson(RootModel[dict[str, int]]):
    root: dict[str, int] = {}


def read_added_tokens(folder: Path) -> dict[str, int]:
    """Return the id of each token that any of `ADDED_TOKEN_FILES` lists."""
    ids = dict(read_json(folder / "added_tokens.json", _AddedTokensJson).root)
    tokenizer_config = read_json(folder / "tokenizer_config.json", _TokenizerConfigJson)
    for number, token in tokenizer_config.added_tokens_decoder.items():
        ids[token.content] = number
    for token in read_json(folder / "tokenizer.json", _TokenizerJson).added_tokens:
        ids[token.content] = token.id
    return ids
