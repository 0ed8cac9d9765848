"""Progress on standard error: a bar on a terminal, and plain lines elsewhere."""

import logging
import sys
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

log = logging.getLogger(__name__)

SECONDS_TO_ESTIMATE = 5


class Display:
    def __init__(self, step: int, steps: int, epoch_tokens: float) -> None:
        self.steps, self.epoch_tokens = steps, epoch_tokens
        self.first: tuple[int, int, float] | None = None
        """Rates are counted from the end of the first update, which is far slower than the rest."""
        columns = BarColumn(16), MofNCompleteColumn(), TextColumn("{task.description}")
        self.on_terminal = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
        self.bar = Progress(
            *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
        )
        self.task = self.bar.add_task("", total=steps, completed=step)
        self.has_estimated = False

    def __enter__(self) -> "Display":
        if self.on_terminal:
            self.bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self.on_terminal:
            self.bar.stop()

    def busy(self, doing: str) -> None:
        """With something other than updates, until the next one."""
        if self.on_terminal:
            self.bar.update(self.task, description=doing, refresh=True)
        else:
            log.info(doing.capitalize())

    def update(self, step: int, tokens: int, seconds: float, loss: float, logged: bool) -> None:
        self.first = self.first or (step, tokens, seconds)
        new_steps, new_tokens, elapsed = (
            now - then for now, then in zip((step, tokens, seconds), self.first, strict=True)
        )
        status = f"epoch {tokens / self.epoch_tokens:.1f}  loss {loss:.3f}"
        if new_steps:
            left = timedelta(seconds=round((self.steps - step) * elapsed / new_steps))
            status += f"  {new_tokens / max(elapsed, 1e-9):,.0f} tokens/s  {left} left"
            if not self.has_estimated and (elapsed > SECONDS_TO_ESTIMATE or logged):
                self.has_estimated = True
                log.info(f"Training will take about {left} more, and validating adds to that.")
        if self.on_terminal:
            self.bar.update(self.task, completed=step, description=status)
        elif logged:
            log.info(f"step {step}/{self.steps}  {status}")
