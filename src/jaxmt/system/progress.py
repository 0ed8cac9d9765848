"""Shows the progress of work that may take long, as lines in the log."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

log = logging.getLogger(__name__)

Item = TypeVar("Item")

SECONDS_BETWEEN_LINES = 10


def with_progress(items: Iterable[Item], total: int, unit: str) -> Iterator[Item]:
    """Yield the items, and log how many are done every ten seconds. Quick work logs nothing."""
    last_line = time.monotonic()
    for done, item in enumerate(items):
        now = time.monotonic()
        if done and now - last_line >= SECONDS_BETWEEN_LINES:
            log.info(f"{done:,} of {total:,} {unit} done")
            last_line = now
        yield item
