"""Connects the training loop to a run's logs, validation, checkpoints and signals, and runs it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import jax

from jaxmt.data.corpus import Corpus
from jaxmt.lifecycle.callbacks import Callback
from jaxmt.lifecycle.checkpointing import Checkpointer
from jaxmt.lifecycle.display import Display
from jaxmt.lifecycle.overview import log_overview
from jaxmt.lifecycle.run_updates import RunUpdates
from jaxmt.lifecycle.signals import StopRequest, interruption
from jaxmt.lifecycle.step_logger import StepLogger
from jaxmt.lifecycle.timetable import RunTimetable
from jaxmt.lifecycle.updates import step_of_each_shape
from jaxmt.lifecycle.validation import Validator
from jaxmt.models.base import count_params
from jaxmt.runs.checkpoints import Progress
from jaxmt.runs.logs import EVENTS, Logs
from jaxmt.runs.run import Run
from jaxmt.system import parallel
from jaxmt.training.loop import Loop
from jaxmt.training.step import StepInput, TrainState

PROFILED_STEPS = 10
PRECOMPILED_STEPS = 100
"""The batch shapes of this many next steps are compiled in parallel, in the background."""


def fit(
    updates: RunUpdates,
    corpus: Corpus,
    progress: Progress,
    *,
    callbacks: Sequence[Callback],
    after_save: Callable[[], None],
    profile: bool,
) -> None:
    """Train a run from `progress`, which is updated in place, until the run is finished.

    After SIGTERM or Ctrl-C, this saves a checkpoint and raises `Interrupted`.
    """
    run = updates.run
    stop = StopRequest()
    timetable = RunTimetable(run, progress, has_callbacks=bool(callbacks))
    validator = parallel.on_every_host(
        lambda: Validator(run, updates.model, corpus, progress, stop)
    )
    state = parallel.on_every_host(lambda: updates.state_at(progress.step))
    log_overview(run, corpus, updates.plan, count_params(state.params), progress.step)

    display = Display(progress.step, run.config.train.steps, updates.plan.data.epoch_tokens)
    with stop, _open_logs(run, progress) as logs, display, updates.compiled_step:

        def validate(step: int, state: TrainState) -> None:
            display.show_activity("validating")
            validator.validate(step, state, logs)

        loop = Loop(
            updates,
            state,
            progress.step,
            timetable=timetable,
            logger=StepLogger(updates, progress, timetable, logs, display, callbacks),
            validate=validate,
            save=Checkpointer(run, progress, logs, after_save).save,
            received_signal=lambda: stop.received,
        )
        del state  # Only the loop may hold it, so that its memory is freed by the first update.
        if timetable.validates_at(progress.step):  # A signal interrupted this validation before.
            loop.validate_and_save()
        if len(updates.plan.shapes) > 1 and not timetable.is_finished():
            display.show_activity("compiling")
            next_steps = range(progress.step + 1, timetable.next_pause(progress.step) + 1)
            batches = _batch_of_each_shape(updates, next_steps[:PRECOMPILED_STEPS], stop)
            updates.compiled_step.start_compiling(loop.state, batches)
        if profile:
            _profile(loop, timetable, progress, (run.folder / EVENTS).parent)
        loop.run()

    # A signal during the very last save counts too: a study must not go on to its next run.
    signal_number = loop.stop_signal or stop.received_by_any_host()
    if signal_number:
        raise interruption(f"Saved step {progress.step}.", signal_number)


@contextmanager
def _open_logs(run: Run, progress: Progress) -> Iterator[Logs | None]:
    """Open the run's logs on the main host, cut back to `progress`. Other hosts get None."""
    logs = parallel.on_main_host(lambda: Logs(run.folder, progress.log_sizes))
    try:
        yield logs
    finally:
        if logs:
            logs.close()


def _batch_of_each_shape(
    updates: RunUpdates, steps: range, stop: StopRequest
) -> Iterator[StepInput]:
    """Yield a batch of each shape that these steps have, until a signal arrives."""
    for step in step_of_each_shape(updates.plan, steps).values():
        if stop.received:
            return
        yield updates.batch(step)


def _profile(loop: Loop, timetable: RunTimetable, progress: Progress, folder: Path) -> None:
    """Make a few updates to compile the step, and then write a trace of a few more to `folder`."""
    for profiler in (nullcontext(), jax.profiler.trace(folder)):
        if loop.is_done:
            return
        last_step = min(timetable.next_pause(progress.step), progress.step + PROFILED_STEPS)
        with profiler:
            loop.update_until(last_step)
        loop.validate_and_save()
