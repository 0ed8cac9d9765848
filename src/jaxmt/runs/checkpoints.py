"""Orbax checkpoints with checksums. Orbax by itself restores flipped bits without an error.

JAX is imported where it is used, so that a run's progress and scores can be read without it.
"""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel

from jaxmt.errors import JaxmtError
from jaxmt.migration.run_files import upgraded_optimizer
from jaxmt.system import hashing, storage

if TYPE_CHECKING:
    import orbax.checkpoint as ocp
    from jaxtyping import PyTree

PROGRESS = "progress.json"
_OVERHEAD_BYTES_PER_ARRAY = 4096


class Validation(BaseModel, extra="allow"):
    """The loss on the validation set after one step, and each metric's score under its name."""

    __pydantic_extra__: dict[str, float | None]

    step: int
    loss: float

    def value(self, measure: str) -> float | None:
        """Look up a score.

        Args:
            measure: A metric's name, or "loss".

        Returns:
            The score, or None if this validation did not measure it.
        """
        return self.model_dump().get(measure)


class Progress(BaseModel):
    """All that training needs in order to resume, besides the weights and the optimizer's state.

    Attributes:
        step: The number of updates so far.
        tokens: The target tokens so far.
        seconds: The time that training has taken so far.
        unlogged_loss: The loss, summed over the updates since the last row of the log.
        unlogged_tokens: The target tokens of those updates.
        validated_step: The step of the latest validation.
        best: The best validation by `train.select_by`.
        best_by: The best by each measure that every validation so far has had.
        validations_since_best: The count that early stopping compares with `train.patience`.
        log_sizes: The size of each log in bytes. Resuming cuts the logs back to these.
        params_sha256: The hash of the checkpoint's parameters.
    """

    step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    unlogged_loss: float = 0.0
    unlogged_tokens: int = 0
    validated_step: int = 0
    best: Validation | None = None
    best_by: dict[str, Validation] = {}
    validations_since_best: int = 0
    log_sizes: dict[str, int] = {}
    params_sha256: str = ""


def named_leaves(tree: PyTree, separator: str) -> dict[str, Any]:
    """Flatten a tree into a dict, whose keys are the leaves' paths joined by `separator`."""
    import jax

    leaves = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        name = jax.tree_util.keystr(path, simple=True, separator=separator)
        leaves[name] = leaf
    return leaves


def params_sha256(params: PyTree) -> str:
    """Return the hash of the parameters' names, shapes and bytes."""
    digest = hashlib.sha256()
    for name, leaf in sorted(named_leaves(params, "/").items()):
        digest.update(f"{name} {leaf.shape}".encode())
        digest.update(leaf.tobytes())
    return digest.hexdigest()


def shape_misfit(stored: PyTree, wanted: PyTree) -> str | None:
    """Describe the first parameter whose shape differs, or return None if all agree."""
    stored_shapes = {name: leaf.shape for name, leaf in named_leaves(stored, "/").items()}
    wanted_shapes = {name: leaf.shape for name, leaf in named_leaves(wanted, "/").items()}
    for name in sorted(stored_shapes.keys() | wanted_shapes.keys()):
        stored_shape = stored_shapes.get(name, "absent")
        wanted_shape = wanted_shapes.get(name, "absent")
        if stored_shape != wanted_shape:
            return f"{name} is {stored_shape} there and {wanted_shape} here"
    return None


class Checkpoints:
    """A run's checkpoints. Each is a folder named by its step, which appears whole or not at all.

    Every method that reads a checkpoint raises a JaxmtError if it is missing or damaged.

    Args:
        folder: The folder that holds them, which need not exist yet.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._verified: set[int] = set()

    def steps(self) -> list[int]:
        """List the steps of the checkpoints that are kept, in order."""
        return sorted(int(path.name) for path in self.folder.glob("*") if path.name.isdecimal())

    def path(self, step: int) -> Path:
        """Return a checkpoint's folder, whether or not it exists."""
        return self.folder / str(step)

    def damage(self, step: int) -> str | None:
        """Describe what is wrong with a checkpoint, or return None if it is intact."""
        if step in self._verified:
            return None
        folder = self.path(step)
        if not folder.is_dir():
            return f"Checkpoint {folder} is missing"
        problem = hashing.find_damage(folder)
        if problem:
            return f"Checkpoint {folder} is damaged: {problem}"
        self._verified.add(step)
        return None

    def progress(self, step: int) -> Progress:
        """Read how far training had come at a checkpoint."""
        path = self._verified_path(step) / PROGRESS
        return Progress.model_validate_json(path.read_bytes())

    def params(self, step: int, tree: str = "params") -> PyTree:
        """Load a checkpoint's parameters, or with `tree="average"` their moving average."""
        return _checkpointer().restore(self._verified_path(step) / tree)

    def mean_params(self, steps: list[int], tree: str = "params") -> PyTree:
        """Average the parameters of several checkpoints, loading one at a time."""
        import jax

        total = self.params(steps[0], tree)
        for step in steps[1:]:
            total = jax.tree.map(np.add, total, self.params(step, tree))
        return jax.tree.map(lambda leaf: leaf / np.float32(len(steps)), total)

    def optimizer(self, step: int, like: PyTree) -> PyTree:
        """Load a checkpoint's optimizer state, as a tree with the structure of `like`."""
        import jax

        names = named_leaves(like, ":").keys()
        # A state without arrays, such as plain SGD's, is not stored.
        stored = _checkpointer().restore(self._verified_path(step) / "optimizer") if names else {}
        leaves = upgraded_optimizer(stored, names)
        if leaves.keys() != names:
            raise JaxmtError(
                f"The optimizer's state no longer matches the one saved in {self.path(step)}. "
                "Restore the optimizer's earlier code."
            )
        return jax.tree.unflatten(jax.tree.structure(like), [leaves[name] for name in names])

    def save(
        self, progress: Progress, params: PyTree, optimizer: PyTree, average: PyTree | None = None
    ) -> None:
        """Write the checkpoint of `progress.step`.

        The trees hold NumPy arrays, so the checkpoint can be read on any layout of devices.
        """
        import jax

        progress = progress.model_copy(update={"params_sha256": params_sha256(params)})
        trees = {"params": params, "optimizer": named_leaves(optimizer, ":"), "average": average}
        size = sum(leaf.nbytes + _OVERHEAD_BYTES_PER_ARRAY for leaf in jax.tree.leaves(trees))
        with storage.staged(self.path(progress.step)) as scratch:
            scratch.mkdir()
            # On a full disk, Orbax prints pages of tracebacks from its threads. So check first.
            storage.require_space(scratch, size)
            try:
                for name, tree in trees.items():
                    if tree:
                        _checkpointer().save(scratch / name, tree)
            except ValueError as error:  # how TensorStore reports a failed write
                reason, _, _ = str(error).partition(" [")
                raise OSError(reason) from error
            (scratch / PROGRESS).write_text(progress.model_dump_json(indent=1))
            hashing.write_checksums(scratch)
        self._verified.add(progress.step)

    def keep_only(self, steps: Iterable[int]) -> None:
        """Delete all other checkpoints."""
        for step in set(self.steps()) - set(steps):
            # Rename it first, so that a kill can't leave half a checkpoint under its own name.
            hidden = self.folder / f"{storage.PARTIAL}{uuid.uuid4().hex}"
            self.path(step).rename(hidden)
            storage.remove(hidden)
            self._verified.discard(step)

    def set_aside(self, step: int) -> None:
        """Rename a checkpoint, so that it stays on disk but is no longer used."""
        self.path(step).rename(self.folder / f"set-aside-{step}-{uuid.uuid4().hex[:8]}")
        self._verified.discard(step)

    def _verified_path(self, step: int) -> Path:
        problem = self.damage(step)
        if problem:
            raise JaxmtError(
                f"{problem}. Restore it from a copy, choose other `weights` (--weights), "
                "or run the training command again, which rebuilds it if an earlier one is left."
            )
        return self.path(step)


def _checkpointer() -> "ocp.Checkpointer":
    """Return an Orbax checkpointer that never waits for other hosts.

    Every host holds the whole state, so each can read alone, and one can write alone.
    """
    import jax
    import orbax.checkpoint as ocp

    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=host, active_processes={host}, barrier_sync_key_prefix=str(host)
    )
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
