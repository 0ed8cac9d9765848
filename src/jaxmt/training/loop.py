"""The training loop: update, log, validate, save.

The loop decides only the order of these. What they do, and at which steps, is given to it.
"""

import time
from collections import deque
from collections.abc import Callable
from typing import Protocol

import jax

from jaxmt.errors import Interrupted
from jaxmt.training.step import StepInput, StepResult, TrainState

STEPS_AHEAD = 2
"""The host queues this many updates before it waits for a result, so the devices never idle."""


class Updates(Protocol):
    """The batches, and the compiled step that trains on them."""

    def batch(self, step: int, stop: int) -> StepInput:
        """Make a step's batch.

        Args:
            step: The number of the update, from 1.
            stop: The value for `StepInput.stop`.

        Returns:
            This host's share of the batch.
        """

    def apply(self, state: TrainState, batch: StepInput) -> tuple[TrainState, StepResult]:
        """Queue one training step on the devices, without waiting for it.

        Args:
            state: The state before the step.
            batch: The step's batch.

        Returns:
            The new state, and the step's measurements.
        """


class Timetable(Protocol):
    """The steps at which the loop pauses its updates, and what it does there."""

    def next_pause(self, step: int) -> int:
        """Find the next step at which the loop has to pause.

        Args:
            step: The number of updates made so far.

        Returns:
            A later step.
        """

    def validates_at(self, step: int) -> bool:
        """Decide whether to validate.

        Args:
            step: The step at which the loop has paused.

        Returns:
            Whether it still has to be validated.
        """

    def saves_at(self, step: int) -> bool:
        """Decide whether to save. The loop asks this after any validation.

        Args:
            step: The step at which the loop has paused.

        Returns:
            Whether it has to be saved.
        """

    def is_finished(self) -> bool:
        """Decide whether training is over.

        Returns:
            True after the last step, or after early stopping.
        """


class Logger(Protocol):
    """The receiver of each step's result."""

    @property
    def error(self) -> Exception | None:
        """Return an error that the loop should raise once it has saved, or None."""

    def log_compiling(self) -> None:
        """Report that the next update has to be compiled first."""

    def log_step(self, step: int, result: StepResult, seconds: float, state: TrainState) -> None:
        """Record one update.

        Args:
            step: The number of the update, from 1.
            result: Its measurements, on the host.
            seconds: The time that it took, without compiling.
            state: The newest state. It is the state of `step` only if the loop pauses there.
        """


class Loop:
    """Updates a model in segments, and validates and saves it in the pauses between them.

    Every host runs the loop and reaches the same decisions.

    Args:
        updates: The batches and the compiled step.
        state: The state after `step`. The first update reuses its memory.
        step: The number of updates made so far.
        timetable: Says when to validate, save and finish.
        logger: Receives each step's result.
        validate: Is called with a step and its state. It may raise `Interrupted` on a signal.
        save: Is called with a step and its state.
        received_signal: Returns the number of a signal that asks this host to stop, or 0.
    """

    def __init__(
        self,
        updates: Updates,
        state: TrainState,
        step: int,
        *,
        timetable: Timetable,
        logger: Logger,
        validate: Callable[[int, TrainState], None],
        save: Callable[[int, TrainState], None],
        received_signal: Callable[[], int] = lambda: 0,
    ) -> None:
        self._updates = updates
        self._state = state
        self._step = step  # The last step whose result has been read.
        self._timetable = timetable
        self._logger = logger
        self._validate = validate
        self._save = save
        self._received_signal = received_signal
        self._stop_signal = 0
        self._queued: deque[StepResult] = deque()
        self._compiled_shapes: set[tuple[int, ...]] = set()
        self._clock = 0.0

    @property
    def state(self) -> TrainState:
        """Return the newest state."""
        return self._state

    @property
    def stop_signal(self) -> int:
        """Return the number of the signal that all hosts have agreed to stop for, or 0."""
        return self._stop_signal

    @property
    def is_done(self) -> bool:
        """Return whether training has finished, or a signal has stopped it."""
        return bool(self._stop_signal) or self._timetable.is_finished()

    def run(self) -> None:
        """Train until the last step, early stopping or a signal."""
        while not self.is_done:
            self.update_until(self._timetable.next_pause(self._step))
            self.validate_and_save()

    def update_until(self, last_step: int) -> None:
        """Make and log the updates up to `last_step`, or fewer if a signal arrives.

        Args:
            last_step: The step to end at. It must not be after the timetable's next pause.
        """
        self._clock = time.perf_counter()
        for step in range(self._step + 1, last_step + 1):
            self._queue_update(step)
            self._log_results(leave_queued=STEPS_AHEAD)
            # Several hosts learn of a signal from a step's result. A single host needn't wait.
            if not self._stop_signal and jax.process_count() == 1:
                self._stop_signal = self._received_signal()
            if self._stop_signal:
                break
        self._log_results(leave_queued=0)

    def validate_and_save(self) -> None:
        """Validate and save the current step if that is due. Always save before stopping."""
        if self._timetable.validates_at(self._step) and not self._stop_signal:
            try:
                self._validate(self._step, self._state)
            except Interrupted as interruption:
                self._stop_signal = interruption.signal_number
        error = self._logger.error
        if self._stop_signal or error or self._timetable.saves_at(self._step):
            self._save(self._step, self._state)
        if error:
            raise error

    def _queue_update(self, step: int) -> None:
        """Start one update. The first batch of each shape compiles, which is not timed."""
        batch = self._updates.batch(step, self._received_signal())
        shape = (*batch.source.shape, *batch.target.shape)
        is_new_shape = shape not in self._compiled_shapes
        if is_new_shape:
            self._log_results(leave_queued=0)
            self._logger.log_compiling()
        self._state, result = self._updates.apply(self._state, batch)
        self._queued.append(result)
        if is_new_shape:
            self._compiled_shapes.add(shape)
            self._clock = time.perf_counter()

    def _log_results(self, leave_queued: int) -> None:
        """Wait for the oldest updates and log them, until only `leave_queued` are left."""
        while len(self._queued) > leave_queued:
            result = jax.device_get(self._queued.popleft())
            now = time.perf_counter()
            seconds = now - self._clock
            self._clock = now
            self._step += 1
            if not self._stop_signal:
                self._stop_signal = int(result.stop)
            self._logger.log_step(self._step, result, seconds, self._state)
