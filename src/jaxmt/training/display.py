"""Progress on standard error: a bar on a terminal, and plain lines elsewhere."""

import logging
import sys
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

log = logging.getLogger(__name__)


class Display:
    def __init__(self, step: int, steps: int, tokens: int, seconds: float) -> None:
        self.start, self.steps = (step, tokens, seconds), steps
        columns = BarColumn(24), MofNCompleteColumn(), TextColumn("{task.description}")
        self.on_terminal = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
        self.bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
        self.task = self.bar.add_task("compiling", total=steps, completed=step)

    def __enter__(self) -> "Display":
        if self.on_terminal:
            self.bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self.on_terminal:
            self.bar.stop()

    def update(self, step: int, tokens: int, seconds: float, loss: float, logged: bool) -> None:
        new_steps, new_tokens, elapsed = (
            now - then for now, then in zip((step, tokens, seconds), self.start, strict=True)
        )
        left = timedelta(seconds=round((self.steps - step) * elapsed / new_steps))
        status = f"loss {loss:.3f}  {new_tokens / max(elapsed, 1e-9):,.0f} tokens/s  {left} left"
        if self.on_terminal:
            self.bar.update(self.task, completed=step, description=status)
        elif logged:
            log.info(f"step {step}/{self.steps}  {status}")
