"""Shows training's progress on standard error: as a bar on a terminal, and as lines elsewhere."""

import logging
import sys
from datetime import timedelta
from typing import NamedTuple, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

log = logging.getLogger(__name__)

SECONDS_TO_ESTIMATE = 5


class _Totals(NamedTuple):
    step: int
    tokens: int
    seconds: float


class Display:
    """Shows the epoch, loss, speed and time left, inside a `with` block."""

    def __init__(self, step: int, steps: int, epoch_tokens: float) -> None:
        self._steps = steps
        self._epoch_tokens = epoch_tokens
        # Speed is measured from the end of the first update, which is far slower than the rest.
        self._first: _Totals | None = None
        self._has_estimated = False
        self._on_terminal = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
        self._bar = Progress(
            BarColumn(16),
            MofNCompleteColumn(),
            TextColumn("{task.description}"),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task("", total=steps, completed=step)

    def __enter__(self) -> Self:
        if self._on_terminal:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._on_terminal:
            self._bar.stop()

    def show_activity(self, activity: str, only_on_terminal: bool = False) -> None:
        """Show what training is doing, such as "validating", until the next update."""
        if self._on_terminal:
            self._bar.update(self._task, description=activity, refresh=True)
        elif not only_on_terminal:
            log.info(activity.capitalize())

    def update(self, step: int, tokens: int, seconds: float, loss: float, is_logged: bool) -> None:
        """Show the totals after a step. Without a terminal, only logged steps get a line."""
        if self._first is None:
            self._first = _Totals(step, tokens, seconds)
        status = f"epoch {tokens / self._epoch_tokens:.1f}  loss {loss:.3f}"
        timed_steps = step - self._first.step
        if timed_steps:
            elapsed = seconds - self._first.seconds
            speed = (tokens - self._first.tokens) / max(elapsed, 1e-9)
            time_left = timedelta(seconds=round((self._steps - step) * elapsed / timed_steps))
            status += f"  {speed:,.0f} tokens/s  {time_left} left"
            if not self._has_estimated and (elapsed > SECONDS_TO_ESTIMATE or is_logged):
                self._has_estimated = True
                log.info(f"Training will take about {time_left} more, and validating adds to that.")
        if self._on_terminal:
            self._bar.update(self._task, completed=step, description=status)
        elif is_logged:
            log.info(f"step {step}/{self._steps}  {status}")
