"""A checkpoint's tensors: from safetensors, or from PyTorch's own files where PyTorch is installed."""

from collections.abc import Callable
from pathlib import Path
from pickle import UnpicklingError
from types import ModuleType
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from jaxmt.errors import JaxmtError, explained
from jaxmt.interop.checkpoint_import import AGAIN, required
from jaxmt.system import storage

Tensors = dict[str, np.ndarray]

OLDEST_TORCH = "2.6"
"""Before this version, a file could run code in spite of `weights_only` (CVE-2025-32434)."""
_USE_A_REVISION = (
    "Many models on the hub have safetensors on a pull request, listed in the Community tab of their "
    "page. Import such a model by its name, with `revision` (--revision refs/pr/NUMBER)."
)


class _Index(BaseModel):
    weight_map: dict[str, str]


class WeightFormat(NamedTuple):
    """A format that transformers saves as one file, or as shards with an index."""

    file: str
    load: Callable[[Path], Tensors]

    @property
    def index_file(self) -> str:
        return f"{self.file}.index.json"

    @property
    def patterns(self) -> list[str]:
        """Patterns for the names of all its files."""
        return [self.file.replace(".", "*."), self.index_file]

    def is_in(self, folder: Path) -> bool:
        return (folder / self.file).is_file() or (folder / self.index_file).is_file()

    def paths(self, folder: Path) -> list[Path]:
        if (folder / self.file).is_file():
            return [folder / self.file]
        shards = storage.read_json(folder / self.index_file, _Index, AGAIN)["weight_map"].values()
        return [required(folder, name) for name in sorted({Path(shard).name for shard in shards})]


def _load_safetensors(path: Path) -> Tensors:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        return {name: x.astype(np.float32, copy=False) for name, x in load_file(path).items()}
    except (SafetensorError, TypeError, AttributeError) as error:
        raise JaxmtError(f"Cannot read {path}: {error}. {AGAIN}") from None


def _load_pytorch(path: Path) -> Tensors:
    torch = require_torch()
    with explained(f"Cannot read {path} as PyTorch's weights. {AGAIN.removesuffix('.')}"):
        try:
            tensors = torch.load(path, map_location="cpu", weights_only=True)
        except UnpicklingError:  # its own message advises turning the protection off
            problem = "is damaged, or holds more than tensors, and loading that could run code"
            raise JaxmtError(f"{path} {problem}. {AGAIN}") from None
        return {name: x.detach().float().numpy() for name, x in tensors.items()}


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
    if torch is None or torch.__version__ < OLDEST_TORCH:  # PyTorch's string compares as a version
        raise JaxmtError(
            f"The model has no {SAFETENSORS.file}. {_USE_A_REVISION} "
            f"Or install PyTorch {OLDEST_TORCH} or later, with which jaxmt reads a {PYTORCH.file}."
        )
    return torch


def read_tensors(folder: Path) -> Tensors:
    """Return a checkpoint's tensors by name, as float32. Safetensors are preferred.

    Raises:
        JaxmtError: If the weights are absent, damaged or not finite, or need PyTorch and it is absent.
    """
    stored = next((each for each in (SAFETENSORS, PYTORCH) if each.is_in(folder)), None)
    if stored is None:
        problem = f"The model has neither {SAFETENSORS.file} nor {PYTORCH.file}"
        raise JaxmtError(f"{problem}. {_USE_A_REVISION}")
    tensors: Tensors = {}
    for path in stored.paths(folder):
        tensors |= stored.load(path)
    for name, tensor in tensors.items():
        if not np.isfinite(tensor).all():
            raise JaxmtError(f"The weights {name} are not all finite. {AGAIN}")
    return tensors
