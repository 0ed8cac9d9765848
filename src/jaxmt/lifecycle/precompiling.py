"""Compiles the training step for several batch shapes at once, while training begins."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

import jax

from jaxmt.lifecycle.updates import MappedStep
from jaxmt.system import runtime
from jaxmt.training.step import StepInput, StepResult, TrainState

MAX_COMPILER_THREADS = 4


class PrecompiledStep:
    """A training step whose calls wait only for the compilation of their own batch's shape.

    Use it in a `with` block, whose end drops the compilations that have not begun.
    """

    def __init__(self, step: MappedStep) -> None:
        self._step = step
        self._pool = ThreadPoolExecutor(min(runtime.cpu_threads(), MAX_COMPILER_THREADS))
        self._compilations: dict[tuple[int, ...], Future] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def start_compiling(self, state: TrainState, batches: Iterable[StepInput]) -> None:
        """Trace the step for each batch's shape, and compile it in the background.

        With several hosts this does nothing, because all hosts must compile in the same order.
        """
        if jax.process_count() > 1:
            return
        for batch in batches:
            lowered = self._step.lower(state, batch)
            self._compilations[_shape(batch)] = self._pool.submit(lowered.compile)

    def __call__(self, state: TrainState, batch: StepInput) -> tuple[TrainState, StepResult]:
        """Queue one update. Without the wait, JAX would compile the shape a second time."""
        compilation = self._compilations.pop(_shape(batch), None)
        if compilation is not None:
            compilation.result()
        return self._step(state, batch)


def _shape(batch: StepInput) -> tuple[int, ...]:
    return (*batch.source.shape, *batch.target.shape)
