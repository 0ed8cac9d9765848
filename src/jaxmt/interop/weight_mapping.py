"""Moving a checkpoint's tensors into the parameter tree of a jaxmt model.

Each step removes the tensors that it uses. So whatever is left at the end has no place in the
model, and is refused.
"""

import logging
import re
from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np

from jaxmt.assembly.models import build_model
from jaxmt.config import Config
from jaxmt.errors import JaxmtError
from jaxmt.interop.model_files import DOWNLOAD_AGAIN
from jaxmt.interop.weight_files import Tensors
from jaxmt.models.base import Params, param_shapes

log = logging.getLogger(__name__)

_PYTORCH_LEAVES = {"kernel": "weight", "scale": "weight", "table": "weight", "bias": "bias"}
_LAYER_NUMBER = re.compile(r"(?:encoder|decoder)_(\d+)")


def pop_tensor(tensors: Tensors, *names: str, default: np.ndarray | None = None) -> np.ndarray:
    """Remove and return a tensor that may be stored under any of these names, or under several.

    Raises:
        JaxmtError: If its copies differ, or if it is absent and there is no default.
    """
    copies = [tensors.pop(name) for name in names if name in tensors]
    if not copies:
        if default is not None:
            return default
        raise JaxmtError(
            f"The checkpoint has no weights {names[0]}, which its settings call for. "
            f"{DOWNLOAD_AGAIN}"
        )
    if not all(np.array_equal(copies[0], other) for other in copies[1:]):
        raise JaxmtError(
            f"The checkpoint's {' and '.join(names)} differ, but jaxmt can import this model only "
            "if they are the same weights."
        )
    return copies[0]


def output_table(
    embeddings: np.ndarray, lm_head: np.ndarray | None, is_tied: bool, how_to_untie: str
) -> np.ndarray:
    """Return the matrix that makes the logits.

    A tied model never used its `lm_head`. Some converters left a random one in the checkpoint.

    Args:
        embeddings: The target's embeddings.
        lm_head: The checkpoint's output matrix, if it has one.
        is_tied: Whether the model's settings say that the two are the same weights.
        how_to_untie: The settings that would say otherwise, for the warning.
    """
    if lm_head is None:
        return embeddings
    if not is_tied:
        return lm_head
    if not np.array_equal(embeddings, lm_head):
        log.warning(
            "The model's config.json ties its output to its embeddings, so the checkpoint's "
            "lm_head.weight, which differs from them, is left out. If the model was trained with "
            f"that matrix, set {how_to_untie} in config.json, and import its folder."
        )
    return embeddings


class Embeddings(NamedTuple):
    """Holds a model's embedding tables, of which equal ones are stored once."""

    tie_embeddings: str
    """This is the value for `model.tie_embeddings`."""
    tables: Tensors
    """These have jaxmt's names."""


def tie_equal_tables(source: np.ndarray, target: np.ndarray, output: np.ndarray) -> Embeddings:
    """Return the target's table, and those of the other two that differ from it."""
    is_source_tied = np.array_equal(source, target)
    is_output_tied = np.array_equal(output, target)
    tables = {"embeddings/target": target}
    if not is_source_tied:
        tables["embeddings/source"] = source
    if not is_output_tied:
        tables["embeddings/output"] = output

    if is_source_tied:
        return Embeddings("all" if is_output_tied else "inputs", tables)
    return Embeddings("target" if is_output_tied else "none", tables)


def pop_renamed(
    tensors: Tensors, module_names: Mapping[str, str], config: Config, vocab_size: int
) -> Tensors:
    """Remove the weights of the listed modules from `tensors`, and return them in jaxmt's form.

    Args:
        tensors: The checkpoint's tensors, under PyTorch's names.
        module_names: The PyTorch name of each jaxmt module. In both, `#` is a layer's number.
        config: Describes the jaxmt model.
        vocab_size: The number of embeddings.
    """
    weights = {}
    for path, _ in jax.tree.leaves_with_path(_shapes(config, vocab_size)):
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        module, _, leaf = name.rpartition("/")
        pytorch_module = _pytorch_module(module, module_names)
        if pytorch_module is None:
            continue
        tensor = pop_tensor(tensors, f"{pytorch_module}.{_PYTORCH_LEAVES[leaf]}")
        if leaf == "kernel":  # PyTorch stores [outputs, inputs], and Flax the transpose.
            tensor = np.ascontiguousarray(tensor.T)
        weights[name] = tensor
    return weights


def _pytorch_module(module: str, module_names: Mapping[str, str]) -> str | None:
    """Return the PyTorch name of a module such as `encoder_2/feed_forward/expand`, or None."""
    layer = _LAYER_NUMBER.match(module)
    if layer is None:
        return module_names.get(module)
    number = layer[1]
    template = module_names.get(module.replace(number, "#", 1))
    if template is None:
        return None
    return template.replace("#", number)


def build_params(weights: Tensors, config: Config, vocab_size: int, separator: str = "/") -> Params:
    """Arrange weights as the model's tree. Their names are paths, joined by `separator`.

    Raises:
        JaxmtError: If a weight is missing, has another shape, or is left over.
    """
    unused = dict(weights)

    def weight_at(path: jax.tree_util.KeyPath, expected: jax.ShapeDtypeStruct) -> np.ndarray:
        name = jax.tree_util.keystr(path, simple=True, separator=separator)
        weight = pop_tensor(unused, name)
        if weight.shape != expected.shape:
            raise JaxmtError(
                f"The weights for {name} are {weight.shape}, but the settings say "
                f"{expected.shape}. {DOWNLOAD_AGAIN}"
            )
        return weight

    params = jax.tree.map_with_path(weight_at, _shapes(config, vocab_size))
    if unused:
        raise JaxmtError(
            "The checkpoint has weights that its settings have no place for, such as "
            f"{min(unused)}. Check that the settings belong to these weights."
        )
    return params


def _shapes(config: Config, vocab_size: int) -> Params:
    return param_shapes(build_model(config.model, vocab_size))
