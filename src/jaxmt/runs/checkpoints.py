"""Orbax checkpoints, sealed with checksums: Orbax by itself restores flipped bits without a word."""

import hashlib
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from pydantic import BaseModel

from jaxmt.errors import JaxmtError
from jaxmt.migration.run_files import upgraded_optimizer
from jaxmt.models.base import Params
from jaxmt.system import storage


class Validation(BaseModel):
    step: int
    loss: float
    bleu: float
    chrf: float | None = None

    def merit(self, measure: str) -> tuple[float, float]:
        """Early on BLEU is 0 every time, so the loss breaks ties."""
        return 0 if measure == "loss" else getattr(self, measure), -self.loss


class Progress(BaseModel):
    """Everything besides weights and optimizer state that training needs in order to continue."""

    step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    unlogged_loss: float = 0.0
    unlogged_tokens: int = 0
    validated_step: int = 0
    best: Validation | None = None
    best_by: dict[str, Validation] = {}
    """The best by each measure. It is empty if they were not all followed from the first validation."""
    validations_since_best: int = 0
    log_sizes: dict[str, int] = {}
    params_sha256: str = ""


def params_sha256(params: Params) -> str:
    digest = hashlib.sha256()
    for name, leaf in sorted(named_leaves(params, "/").items()):
        digest.update(f"{name} {leaf.shape}".encode())
        digest.update(leaf.tobytes())
    return digest.hexdigest()


def named_leaves(tree: Any, separator: str) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {
        jax.tree_util.keystr(path, simple=True, separator=separator): leaf for path, leaf in leaves
    }


def shape_misfit(stored: Params, wanted: Params) -> str | None:
    theirs, ours = (
        {name: leaf.shape for name, leaf in named_leaves(p, "/").items()} for p in (stored, wanted)
    )
    name = min(
        (name for name in theirs.keys() | ours.keys() if theirs.get(name) != ours.get(name)),
        default=None,
    )
    return (
        name and f"{name} is {theirs.get(name, 'absent')} there and {ours.get(name, 'absent')} here"
    )


class Checkpoints:
    """A folder for each step. It appears whole or not at all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._intact: set[int] = set()

    def steps(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("*") if path.name.isdecimal())

    def path(self, step: int) -> Path:
        return self.folder / str(step)

    def damage(self, step: int) -> str | None:
        """What is wrong with a checkpoint, or None."""
        if step in self._intact:
            return None
        if not self.path(step).is_dir():
            return f"Checkpoint {self.path(step)} is missing"
        if problem := storage.damage(self.path(step)):
            return f"Checkpoint {self.path(step)} is damaged: {problem}"
        self._intact.add(step)
        return None

    def _checked(self, step: int) -> Path:
        if problem := self.damage(step):
            raise JaxmtError(
                f"{problem}. Restore it from a copy, choose other `weights` (--weights), "
                "or run the training command again, which rebuilds it if an earlier one is left."
            )
        return self.path(step)

    def progress(self, step: int) -> Progress:
        return Progress.model_validate_json((self._checked(step) / "progress.json").read_bytes())

    def params(self, step: int, tree: str = "params") -> Params:
        return _orbax().restore(self._checked(step) / tree)

    def mean_params(self, steps: list[int], tree: str = "params") -> Params:
        summed = self.params(steps[0], tree)
        for step in steps[1:]:
            summed = jax.tree.map(np.add, summed, self.params(step, tree))
        return jax.tree.map(lambda leaf: leaf / np.float32(len(steps)), summed)

    def optimizer(self, step: int, like: Any) -> Any:
        names = named_leaves(like, ":")
        leaves = _orbax().restore(self._checked(step) / "optimizer") if names else {}
        leaves = upgraded_optimizer(leaves, names)
        if leaves.keys() != names.keys():
            raise JaxmtError(
                f"The optimizer has other state than in {self.path(step)}. Restore its code."
            )
        return jax.tree.unflatten(jax.tree.structure(like), [leaves[name] for name in names])

    def save(
        self, progress: Progress, params: Params, optimizer: Any, average: Params | None = None
    ) -> None:
        """Takes NumPy arrays, so a checkpoint knows nothing of devices and any layout can read it."""
        progress = progress.model_copy(update={"params_sha256": params_sha256(params)})
        trees = {"params": params, "optimizer": named_leaves(optimizer, ":"), "average": average}
        with storage.staged(self.path(progress.step)) as scratch:
            scratch.mkdir()
            # Orbax meets a full disk with pages of tracebacks from its threads, so ask first.
            storage.require_space(
                scratch, sum(leaf.nbytes + 4096 for leaf in jax.tree.leaves(trees))
            )
            try:
                for name, tree in trees.items():
                    if tree:
                        _orbax().save(scratch / name, tree)
            except ValueError as error:  # how TensorStore reports a failed write
                raise OSError(str(error).split(" [")[0]) from error
            (scratch / "progress.json").write_text(progress.model_dump_json(indent=1))
            storage.seal(scratch)
        self._intact.add(progress.step)

    def keep_only(self, steps: Iterable[int]) -> None:
        for step in set(self.steps()) - set(steps):
            # Renamed first, so that a kill can't leave half a checkpoint under its own name.
            storage.remove(
                self.path(step).rename(self.folder / f"{storage.PARTIAL}{uuid.uuid4().hex}")
            )
            self._intact.discard(step)

    def set_aside(self, step: int) -> None:
        self.path(step).rename(self.folder / f"set-aside-{step}-{uuid.uuid4().hex[:8]}")
        self._intact.discard(step)


def _orbax() -> Any:
    import orbax.checkpoint as ocp

    # Every host holds the whole state, so each reads, and one writes, without waiting for the others.
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        host, active_processes={host}, barrier_sync_key_prefix=str(host)
    )
    return ocp.Checkpointer(
        ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone
    )
