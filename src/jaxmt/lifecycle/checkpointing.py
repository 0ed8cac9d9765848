"""Saves checkpoints during training, and deletes those that are no longer needed."""

from collections.abc import Callable

import jax
import numpy as np

from jaxmt.lifecycle.divergence import require_finite
from jaxmt.runs import selection
from jaxmt.runs.checkpoints import Progress
from jaxmt.runs.logs import Logs
from jaxmt.runs.run import Run
from jaxmt.system import parallel
from jaxmt.training.step import TrainState


class Checkpointer:
    """Saves a run's state with its `progress`. Only the main host has `logs`, and writes."""

    def __init__(
        self, run: Run, progress: Progress, logs: Logs | None, after_save: Callable[[], None]
    ) -> None:
        self._run = run
        self._progress = progress
        self._logs = logs
        self._after_save = after_save

    def save(self, step: int, state: TrainState) -> None:
        """Save a checkpoint. All hosts call this, so that all of them stop if it fails."""
        parallel.on_main_host(lambda: self._write(step, state))

    def _write(self, step: int, state: TrainState) -> None:
        assert self._logs
        state = jax.device_get(state)
        largest_weights = [float(np.abs(array).max()) for array in jax.tree.leaves(state.params)]
        require_finite(self._run, step, "A weight", sum(largest_weights))
        self._progress.log_sizes = self._logs.sync()
        self._run.checkpoints.save(self._progress, state.params, state.optimizer, state.average)
        self._run.checkpoints.keep_only(_steps_to_keep(self._run))
        self._after_save()


def _steps_to_keep(run: Run) -> set[int]:
    """Return the steps whose checkpoints are still needed, or are asked for by the config."""
    kept = {0}  # A fine-tuned run keeps its initial weights as step 0.
    # The run must be able to resume from the checkpoint before the last, if the last is damaged.
    for step in run.checkpoints.steps()[-2:]:
        if not run.checkpoints.damage(step):
            progress = run.checkpoints.progress(step)
            kept |= selection.needed_steps(run, progress)
            kept |= selection.wanted_steps(run, progress)
    for finished in run.manifest.finished:
        kept.update(finished.kept)
    return kept
