"""Shows the progress of work that may take long, as lines in the log."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

log = logging.getLogger(__name__)

Item = TypeVar("Item")

SECONDS_BETWEEN_LINES = 10


class ProgressLog:
    """Counts finished work, and logs the count every ten seconds. Quick work logs nothing.

    Args:
        unit: What is counted, such as "sentences".
        total: How many there are, if that is known.
    """

    def __init__(self, unit: str, total: int | None = None) -> None:
        self._unit = unit
        self._total = total
        self._done = 0
        self._last_line = time.monotonic()

    def add(self, count: int = 1) -> None:
        """Count more finished work."""
        self._done += count
        now = time.monotonic()
        if now - self._last_line < SECONDS_BETWEEN_LINES or self._done in (0, self._total):
            return
        of_total = "" if self._total is None else f" of {self._total:,}"
        log.info(f"{self._done:,}{of_total} {self._unit} done")
        self._last_line = now


def with_progress(items: Iterable[Item], total: int | None, unit: str) -> Iterator[Item]:
    """Yield the items, and count each in a `ProgressLog` once it has been used."""
    progress = ProgressLog(unit, total)
    for item in items:
        yield item
        progress.add()
