"""Records each update of a run: in its progress, in its logs and on the display."""

from collections.abc import Sequence

from jaxmt.kernels.numerics import Numerics
from jaxmt.lifecycle.callbacks import Callback, Event, measurements
from jaxmt.lifecycle.display import Display
from jaxmt.lifecycle.divergence import require_finite
from jaxmt.lifecycle.run_updates import RunUpdates, step_record
from jaxmt.lifecycle.timetable import RunTimetable
from jaxmt.models.base import Params
from jaxmt.runs.checkpoints import Progress
from jaxmt.runs.logs import Logs, MetricsRow
from jaxmt.training.step import StepResult, TrainState


class StepLogger:
    """Counts steps, tokens, time and loss in `progress`. Only the main host has `logs`."""

    def __init__(
        self,
        updates: RunUpdates,
        progress: Progress,
        timetable: RunTimetable,
        logs: Logs | None,
        display: Display,
        callbacks: Sequence[Callback],
    ) -> None:
        self._updates = updates
        self._progress = progress
        self._timetable = timetable
        self._logs = logs
        self._display = display
        self._callbacks = callbacks
        self._callback_error: Exception | None = None

    @property
    def error(self) -> Exception | None:
        """Return what a callback has raised, or None. The loop saves the step before raising it."""
        return self._callback_error

    def log_compiling(self) -> None:
        """Show that the next update has to be compiled first."""
        # With many batch shapes, a line for each would fill a log file.
        has_many_shapes = len(self._updates.plan.shapes) > 1
        self._display.show_activity("compiling", only_on_terminal=has_many_shapes)

    def log_step(self, step: int, result: StepResult, seconds: float, state: TrainState) -> None:
        """Record one update, or raise `Diverged` if its loss or gradient is not finite."""
        loss_sum = float(result.loss_sum)
        gradient_norm = float(result.gradient_norm)
        require_finite(self._updates.run, step, "The loss", loss_sum)
        require_finite(self._updates.run, step, "The gradient", gradient_norm)

        progress = self._progress
        progress.step = step
        progress.seconds += seconds
        progress.tokens += int(result.tokens)
        progress.unlogged_tokens += int(result.tokens)
        progress.unlogged_loss += loss_sum
        loss = progress.unlogged_loss / progress.unlogged_tokens

        if self._logs:
            self._logs.add_step(step_record(result))
        is_logged = self._timetable.logs_at(step)
        if is_logged:
            self._log_row(loss, gradient_norm, state.params)
            progress.unlogged_loss = 0.0
            progress.unlogged_tokens = 0
        self._display.update(step, progress.tokens, progress.seconds, loss, is_logged)

    def _log_row(self, loss: float, gradient_norm: float, params: Params) -> None:
        """Add a row to the metrics, with the callbacks' measurements."""
        step = self._progress.step
        row: MetricsRow = {
            "step": step,
            "loss": loss,
            "tokens": self._progress.tokens,
            "seconds": self._progress.seconds,
            "learning_rate": self._updates.learning_rate(step),
            "gradient_norm": gradient_norm,
        }
        # Callbacks get the model in float32, without the faster kernels of training.
        model = self._updates.model
        plain_model = model.clone(numerics=Numerics(platform=model.numerics.platform))
        event = Event(step, params, dict(row), plain_model, self._updates.run)
        try:
            row |= measurements(self._callbacks, event)
        except Exception as error:
            self._callback_error = error
        if self._logs:
            self._logs.add_row(row)
