"""Times a config's updates on this hardware, without a run folder."""

import time
from typing import NamedTuple

import jax

from jaxmt.assembly.training import step_settings
from jaxmt.config import Config
from jaxmt.data.batches import Shape
from jaxmt.data.training_set import TrainingSet
from jaxmt.lifecycle import updates
from jaxmt.lifecycle.precompiling import PrecompiledStep
from jaxmt.models.base import count_params
from jaxmt.system import parallel, runtime
from jaxmt.training.step import StepInput

_LEARNING_RATE = 1e-4


class Timed(NamedTuple):
    """Holds the time that some updates took, and their target tokens without padding."""

    seconds: float
    tokens: int


class StepTimer:
    """Trains a new model on the batches that a run would get, and keeps nothing but the time."""

    def __init__(self, config: Config, vocab_size: int, pairs: TrainingSet) -> None:
        self.config = config.resolved(runtime.fastest_precision())
        self.model = updates.training_model(self.config, vocab_size)
        self.state = parallel.replicate(updates.fresh_state(self.model, self.config))
        self.parameters = count_params(self.state.params)
        self.batches = updates.plan_batches(self.config, pairs, self.model.packs)
        self._update = updates.mapped_step(self.model, step_settings(self.config.train))

    def examples(self, steps: range) -> dict[Shape, StepInput]:
        """Return one batch of each shape that these steps have."""
        first_steps = updates.step_of_each_shape(self.batches, steps)
        return {shape: self._batch(step) for shape, step in first_steps.items()}

    def compile(self, steps: range) -> float:
        """Compile the update for each shape that these steps have, and return the seconds.

        They include one update of each shape, which is little beside compiling it.
        """
        examples = self.examples(steps).values()
        began = time.perf_counter()
        with PrecompiledStep(self._update) as precompiled:
            precompiled.start_compiling(self.state, examples)
            for example in examples:
                self.state, _ = precompiled(self.state, example)
        jax.block_until_ready(self.state)
        return time.perf_counter() - began

    def run(self, steps: range) -> Timed:
        """Make these updates, which must have been compiled."""
        results = []
        began = time.perf_counter()
        for step in steps:
            self.state, result = self._update(self.state, self._batch(step))
            results.append(result)
        tokens = sum(int(result.tokens) for result in results)  # This waits for the devices.
        return Timed(time.perf_counter() - began, tokens)

    def _batch(self, step: int) -> StepInput:
        return updates.step_input(self.config, self.batches, step, _LEARNING_RATE)
