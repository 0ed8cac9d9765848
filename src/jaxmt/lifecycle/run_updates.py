"""The updates of one run, as its manifest records them. Training and replay both use these."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np

from jaxmt.assembly.training import build_schedule, resolve_rates, step_settings
from jaxmt.data.batches import BatchPlan
from jaxmt.data.corpus import Corpus
from jaxmt.data.prepared import prepare_training_set
from jaxmt.errors import JaxmtError
from jaxmt.lifecycle.precompiling import PrecompiledStep
from jaxmt.lifecycle.same_experiment import require_same_data
from jaxmt.lifecycle.updates import (
    fresh_state,
    mapped_step,
    plan_batches,
    step_input,
    training_model,
)
from jaxmt.runs.logs import STEP_RECORD
from jaxmt.runs.run import Run
from jaxmt.system import parallel
from jaxmt.training.schedules import Schedule
from jaxmt.training.step import StepInput, StepResult, TrainState, first_state


class RunUpdates:
    """Gives the batch, learning rate and compiled step for any update of a run.

    A caller that has already planned the run's batches passes `plan`.
    """

    def __init__(self, run: Run, corpus: Corpus, plan: BatchPlan | None = None) -> None:
        require_same_data(run, corpus)
        train = run.config.train
        self.run = run
        self.model = training_model(run.config, run.tokenizer.size)
        if plan is None:
            data = prepare_training_set(corpus, run.tokenizer)
            plan = plan_batches(run.config, data, self.model.packs)
        self.plan = plan
        self._settings = step_settings(train)
        self.compiled_step = PrecompiledStep(mapped_step(self.model, self._settings))
        # The schedule depends on `train.steps`, so there is one for each value that it has had.
        self._schedules: dict[int, Schedule] = {}
        for launch in run.manifest.launches:
            rates = resolve_rates(train, launch.steps, run.manifest.width)
            self._schedules[launch.steps] = build_schedule(train, rates)

    def state_at(self, step: int) -> TrainState:
        """Put a checkpoint's state on the devices. Step 0 of a new model comes from the seed."""
        if step == 0 and not self.run.config.train.init_from:
            return parallel.replicate(fresh_state(self.model, self.run.config))
        checkpoints = self.run.checkpoints
        params = checkpoints.params(step)
        shapes = jax.eval_shape(partial(first_state, self._settings), params)
        optimizer_state = checkpoints.optimizer(step, shapes.optimizer)
        average = checkpoints.params(step, "average") if self._settings.moving_average else None
        return parallel.replicate(TrainState(params, optimizer_state, average))

    def learning_rate(self, step: int) -> float:
        """Return a step's learning rate, or refuse one that is negative or NaN."""
        schedule = self._schedules[self.run.manifest.launch_of(step).steps]
        rate = schedule(step)
        if not rate >= 0:
            raise JaxmtError(
                f"train.schedule gives the learning rate {rate} at step {step}. "
                "It must be 0 or more."
            )
        return rate

    def batch(self, step: int, stop: int = 0) -> StepInput:
        """Return this host's share of a step's batch, with `stop` as its `StepInput.stop`."""
        microbatches = self.run.manifest.launch_of(step).accumulation
        rate = self.learning_rate(step)
        return step_input(self.run.config, self.plan, step, rate, stop, microbatches)

    def apply(self, state: TrainState, batch: StepInput) -> tuple[TrainState, StepResult]:
        """Queue one training step on the devices, and return without waiting for it."""
        return self.compiled_step(state, batch)

    def repeat(self, step: int, state: TrainState) -> tuple[TrainState, StepResult]:
        """Make an earlier update again, with `train.rematerialize` as it was at that step."""
        rematerialize = self.run.manifest.launch_of(step).rematerialize
        model = self.model.clone(numerics=replace(self.model.numerics, rematerialize=rematerialize))
        return mapped_step(model, self._settings)(state, self.batch(step))


def step_record(result: StepResult) -> np.ndarray:
    """Return a step's result in the form that `steps.bin` stores."""
    fields = (result.loss_sum, result.tokens, result.gradient_norm, result.checksum)
    return np.array(fields, STEP_RECORD)
