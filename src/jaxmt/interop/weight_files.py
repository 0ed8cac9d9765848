"""Reading a checkpoint's tensors from safetensors, or from PyTorch's files if it is installed."""

from collections.abc import Callable
from pathlib import Path
from pickle import UnpicklingError
from types import ModuleType
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from jaxmt.errors import JaxmtError, explained
from jaxmt.interop.model_files import DOWNLOAD_AGAIN, read_json, require_file

Tensors = dict[str, np.ndarray]

OLDEST_TORCH = "2.6"
"""Before this version, a file could run code in spite of `weights_only` (CVE-2025-32434)."""
_USE_A_REVISION = (
    "Many models on the hub have safetensors on a pull request, listed in the Community tab of "
    "their page. Import such a model by its name, with `revision` (--revision refs/pr/NUMBER)."
)


class _ShardIndex(BaseModel):
    weight_map: dict[str, str]
    """This gives the file that holds each tensor."""


class WeightFormat(NamedTuple):
    """Describes a format that transformers saves as one file, or as shards with an index."""

    file: str
    load: Callable[[Path], Tensors]

    @property
    def index_file(self) -> str:
        """Return the name of the file that lists the shards."""
        return f"{self.file}.index.json"

    @property
    def patterns(self) -> list[str]:
        """Return glob patterns that match the single file, the shards and the index."""
        return [self.file.replace(".", "*."), self.index_file]

    def is_in(self, folder: Path) -> bool:
        """Return whether the folder has weights in this format."""
        return (folder / self.file).is_file() or (folder / self.index_file).is_file()

    def paths(self, folder: Path) -> list[Path]:
        """Return the single file, or else the shards. Only the folder itself is looked in."""
        if (folder / self.file).is_file():
            return [folder / self.file]
        index = read_json(folder / self.index_file, _ShardIndex)
        shard_names = {Path(shard).name for shard in index.weight_map.values()}
        return [require_file(folder, name) for name in sorted(shard_names)]


def _load_safetensors(path: Path) -> Tensors:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        tensors = load_file(path)
        return {name: tensor.astype(np.float32, copy=False) for name, tensor in tensors.items()}
    except (SafetensorError, TypeError, AttributeError) as error:
        raise JaxmtError(f"Cannot read {path}: {error}. {DOWNLOAD_AGAIN}") from None


def _load_pytorch(path: Path) -> Tensors:
    torch = require_torch()
    failure = f"Cannot read {path} as PyTorch's weights. {DOWNLOAD_AGAIN}"
    with explained(failure.removesuffix(".")):
        try:
            tensors = torch.load(path, map_location="cpu", weights_only=True)
        except UnpicklingError:  # PyTorch's own message advises turning the protection off.
            raise JaxmtError(
                f"{path} is damaged, or holds more than tensors, and loading that could run code. "
                f"{DOWNLOAD_AGAIN}"
            ) from None
        return {name: tensor.detach().float().numpy() for name, tensor in tensors.items()}


SAFETENSORS = WeightFormat("model.safetensors", _load_safetensors)
PYTORCH = WeightFormat("pytorch_model.bin", _load_pytorch)


def require_torch() -> ModuleType:
    """Return PyTorch, for a model that has no safetensors.

    Raises:
        JaxmtError: If it is not installed, or is too old to load a stranger's file safely.
    """
    try:
        import torch
    except ImportError:
        torch = None
    # PyTorch's version string compares as a version, so "2.10" comes after "2.6".
    if torch is None or torch.__version__ < OLDEST_TORCH:
        raise JaxmtError(
            f"The model has no {SAFETENSORS.file}. {_USE_A_REVISION} "
            f"Or install PyTorch {OLDEST_TORCH} or later, with which jaxmt reads a {PYTORCH.file}."
        )
    return torch


def read_tensors(folder: Path) -> Tensors:
    """Return a checkpoint's tensors by name, as float32. Safetensors are preferred.

    Raises:
        JaxmtError: If the weights are absent, damaged or not finite, or need a missing PyTorch.
    """
    if SAFETENSORS.is_in(folder):
        weight_format = SAFETENSORS
    elif PYTORCH.is_in(folder):
        weight_format = PYTORCH
    else:
        raise JaxmtError(
            f"The model has neither {SAFETENSORS.file} nor {PYTORCH.file}. {_USE_A_REVISION}"
        )
    tensors: Tensors = {}
    for path in weight_format.paths(folder):
        tensors.update(weight_format.load(path))
    for name, tensor in tensors.items():
        if not np.isfinite(tensor).all():
            raise JaxmtError(f"The weights {name} are not all finite. {DOWNLOAD_AGAIN}")
    return tensors
