"""The steps at which a run logs, validates, saves and finishes."""

from jaxmt.runs.checkpoints import Progress
from jaxmt.runs.run import Run


class RunTimetable:
    """The timetable that a run's config sets. It only reads `progress`."""

    def __init__(self, run: Run, progress: Progress, has_callbacks: bool) -> None:
        self._run = run
        self._train = run.config.train
        self._progress = progress
        self._validate_every = self._train.validate_every or self._train.checkpoint_every
        self._pause_periods = [self._train.checkpoint_every, self._validate_every]
        if has_callbacks:  # A callback gets the weights of exactly the step that is logged.
            self._pause_periods.append(self._train.log_every)

    def next_pause(self, step: int) -> int:
        """Return the first step after `step` at which the loop has to pause."""
        last_step = self._run.manifest.launch_of(step + 1).steps
        next_multiples = [step - step % period + period for period in self._pause_periods]
        return min(last_step, *next_multiples)

    def logs_at(self, step: int) -> bool:
        """Return whether this step gets a row in the metrics."""
        return self._is_multiple_or_last(step, self._train.log_every)

    def validates_at(self, step: int) -> bool:
        """Return whether this step still has to be validated."""
        is_validated = self._progress.validated_step >= step
        return self._is_multiple_or_last(step, self._validate_every) and not is_validated

    def saves_at(self, step: int) -> bool:
        """Return whether this step is a regular checkpoint, a new best, or the end."""
        return (
            self._is_multiple_or_last(step, self._train.checkpoint_every)
            or step in self._best_steps()
            or self._run.stopped_early(self._progress)
        )

    def is_finished(self) -> bool:
        """Return whether training is over, at the last step or by early stopping."""
        return self._run.is_finished(self._progress)

    def _is_multiple_or_last(self, step: int, period: int) -> bool:
        # If `train.steps` was raised, the step that used to be the last one still counts.
        last_steps = (self._run.manifest.launch_of(step).steps, self._train.steps)
        return step % period == 0 or step in last_steps

    def _best_steps(self) -> set[int]:
        """Return the best step by `train.select_by`, and by each other measure that is kept."""
        kept = {*self._train.keep, self._run.config.decode.weights}
        steps = {self._progress.best.step} if self._progress.best else set()
        for measure, best in self._progress.best_by.items():
            if "all" in kept or f"best-{measure}" in kept:
                steps.add(best.step)
        return steps
