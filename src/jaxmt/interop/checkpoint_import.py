"""What reading any checkpoint takes: its numbering of tokens, and its names for our weights."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxmt.assembly.models import build_model
from jaxmt.config import Config
from jaxmt.config.checking import check, require_within_limits
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.data.tokenizing.imported import UNUSED, Imported
from jaxmt.errors import JaxmtError
from jaxmt.models.base import Params, param_shapes
from jaxmt.system import storage

log = logging.getLogger(__name__)

ADDED_TOKENS = "tokenizer.json", "tokenizer_config.json", "added_tokens.json"
AGAIN = "Download or save the model again."
_LEAVES = {"kernel": "weight", "scale": "weight", "table": "weight", "bias": "bias"}


class Foreign(NamedTuple):
    config: Config
    tokenizer: Tokenizer
    params: Params
    longest_source: int | None = None


def required(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise JaxmtError(
            f"{folder} has no {name}. Save the tokenizer beside the model, or download both again."
        )
    return folder / name


def take(
    tensors: dict[str, np.ndarray], *names: str, default: np.ndarray | None = None
) -> np.ndarray:
    """Removes all of these, which are names for the same weights, and returns those."""
    found = [tensors.pop(name) for name in names if name in tensors]
    if not all(np.array_equal(found[0], other) for other in found[1:]):
        raise JaxmtError(
            f"The checkpoint's {' and '.join(names)} should be the same weights, and differ."
        )
    found += [] if default is None else [default]
    if not found:
        raise JaxmtError(
            f"The checkpoint has no weights {names[0]}, which its settings call for. {AGAIN}"
        )
    return found[0]


class Vocabulary(NamedTuple):
    """One side's, as the checkpoint numbers it."""

    sentencepiece: bytes
    pieces: Mapping[int, str]
    special: tuple[int, int, int]
    """Padding, unknown and end."""

    def order(self, size: int) -> list[int]:
        """The checkpoint's id for each of ours."""
        if len(set(self.special)) < 3 or not all(
            0 <= token < size for token in (*self.special, *self.pieces)
        ):
            raise JaxmtError(
                f"The tokenizer's ids don't fit the model's {size:,} embeddings. Use its own tokenizer."
            )
        return [*self.special, *(token for token in range(size) if token not in self.special)]

    def decoder_start(self, token: int) -> str:
        """Return `model.decoder_start` for a decoder that reads this id first."""
        names = dict(zip(self.special, ("padding", "unknown", "end"), strict=True))
        return setting("decoder_start_token_id", token, names)

    def renumbered(self, table: np.ndarray, size: int, filler: float = 0.0) -> np.ndarray:
        """A row for each of our ids. The smaller of two vocabularies is filled up."""
        filled = np.full((size, *table.shape[1:]), filler, np.float32)
        filled[: len(table)] = table[self.order(len(table))]
        return filled


def optional_json(folder: Path, name: str) -> dict[str, Any]:
    """Return the content of a file that transformers may have saved, or an empty dictionary."""
    if not (folder / name).is_file():
        return {}
    return storage.read_json(folder / name, dict[str, Any], AGAIN)


def require_no_added_tokens(folder: Path, known: Iterable[str]) -> None:
    """Raise if the tokenizer has tokens beyond `known`, in any of transformers' three files."""
    listed = [
        *optional_json(folder, "tokenizer.json").get("added_tokens", []),
        *optional_json(folder, "tokenizer_config.json").get("added_tokens_decoder", {}).values(),
    ]
    added = {*optional_json(folder, "added_tokens.json"), *(each["content"] for each in listed)}
    words = [token for token in added - {*known} if not token.startswith("<extra_id_")]
    if words:
        raise JaxmtError(
            f"Tokens such as {min(words)} were added to the tokenizer, and jaxmt can't split text by them."
        )


def tokenizer_of(sides: Sequence[Vocabulary], size: int, prefix: str) -> Imported:
    pieces = [
        [side.pieces.get(token, UNUSED.format(token)) for token in side.order(size)[3:]]
        for side in sides
    ]
    try:
        return Imported.of([side.sentencepiece for side in sides], pieces, prefix)
    except RuntimeError:
        raise JaxmtError(f"The tokenizer's SentencePiece model is damaged. {AGAIN}") from None


def output_table(
    table: np.ndarray,
    lm_head: np.ndarray | None,
    is_tied: bool,
    to_untie: str,
) -> np.ndarray:
    """Return the matrix that makes the logits.

    A tied model never used its `lm_head`. Some converters left a random one in the checkpoint.

    Args:
        table: The target's embeddings.
        lm_head: The checkpoint's output matrix, if it has one.
        is_tied: Whether the model's settings say that the two are the same weights.
        to_untie: The settings that say otherwise, for the warning.
    """
    if lm_head is None:
        return table
    if not is_tied:
        return lm_head
    if not np.array_equal(table, lm_head):
        log.warning(
            "The model's config.json ties its output to its embeddings, so the checkpoint's "
            "lm_head.weight, which differs from them, is left out. If the model was trained with "
            f"that matrix, set {to_untie} in config.json, and import its folder."
        )
    return table


def tied(
    source: np.ndarray, target: np.ndarray, output: np.ndarray
) -> tuple[str, dict[str, np.ndarray]]:
    """`model.tie_embeddings`, and the tables that it keeps. Equal tables are stored once."""
    inputs, outputs = np.array_equal(source, target), np.array_equal(target, output)
    tables = {
        "target": target,
        **({} if inputs else {"source": source}),
        **({} if outputs else {"output": output}),
    }
    tie = {
        (True, True): "all",
        (True, False): "inputs",
        (False, True): "target",
        (False, False): "none",
    }
    return tie[inputs, outputs], {f"embeddings/{name}": table for name, table in tables.items()}


def config_of(tokenizer: Tokenizer, /, **sections: Any) -> Config:
    """It has no data and starts from the folder that it is in, so a config that extends it fine-tunes the model."""
    settings = {
        "tokenizer": {"kind": "imported", "vocab_size": tokenizer.size, "prefix": tokenizer.prefix},
        **sections,
    }
    train = {**settings.get("train", {}), "init_from": "."}
    return require_within_limits(check(Config, {**settings, "data": {"train": []}, "train": train}))


def renamed(
    config: Config, size: int, names: Mapping[str, str], tensors: dict[str, np.ndarray]
) -> dict[str, Any]:
    """Takes from PyTorch's `tensors` the weights of each of our modules that `names` has. `#` is a layer's number."""
    weights = {}
    for path, _ in jax.tree.leaves_with_path(param_shapes(build_model(config.model, size))):
        ours = jax.tree_util.keystr(path, simple=True, separator="/")
        module, _, leaf = ours.rpartition("/")
        layer = re.match(r"(?:en|de)coder_(\d+)", module)
        if theirs := names.get(module.replace(layer[1], "#", 1) if layer else module):
            tensor = take(
                tensors, f"{theirs.replace('#', layer[1] if layer else '')}.{_LEAVES[leaf]}"
            )
            weights[ours] = np.ascontiguousarray(tensor.T) if leaf == "kernel" else tensor
    return weights


def as_params(
    config: Config, size: int, weights: dict[str, np.ndarray], separator: str = "/"
) -> Params:
    """The model's tree. Any weight that is missing, of another shape or left over is refused."""

    def fitted(path: tuple, wanted: jax.ShapeDtypeStruct) -> np.ndarray:
        name = jax.tree_util.keystr(path, simple=True, separator=separator)
        if (found := take(weights, name)).shape != wanted.shape:
            raise JaxmtError(
                f"The weights for {name} are {found.shape}, but the settings say {wanted.shape}. {AGAIN}"
            )
        return found

    params = jax.tree.map_with_path(fitted, param_shapes(build_model(config.model, size)))
    if weights:
        raise JaxmtError(
            f"The checkpoint has weights that its settings have no place for, such as {min(weights)}."
        )
    return params


def setting(name: str, value: Any, choices: Mapping[Any, Any]) -> Any:
    if value not in choices:
        raise JaxmtError(
            f"The model's {name} is {value}, and jaxmt has only {', '.join(map(str, choices))}."
        )
    return choices[value]
