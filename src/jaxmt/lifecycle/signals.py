"""Turns SIGTERM and Ctrl-C into a request to save and stop."""

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Self

from jaxmt.errors import Interrupted
from jaxmt.system import parallel

Handler = Callable[[int, FrameType | None], object] | int | None


class StopRequest:
    """Catches SIGTERM and Ctrl-C inside a `with` block. A second Ctrl-C has its usual effect."""

    def __init__(self) -> None:
        self._received = 0
        self._previous_handlers: dict[int, Handler] = {}

    def __enter__(self) -> Self:
        # Python lets only the main thread set a signal's handler.
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous_handlers[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)

    @property
    def received(self) -> int:
        """Return the number of the signal that this process has received, or 0."""
        return self._received

    def received_by_any_host(self) -> int:
        """Return the number of a signal that any host has received, or 0. All must call this."""
        return max(parallel.from_each_host(self._received))

    def raise_if_received(self, saved: str) -> None:
        """Raise `Interrupted` if a signal has arrived. `saved` tells the user what was saved."""
        if self._received:
            raise interruption(saved, self._received)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self._received = number
        if number == signal.SIGINT:
            signal.signal(number, self._previous_handlers[number])


def interruption(saved: str, signal_number: int) -> Interrupted:
    """Return the exception for a stop on a signal. `saved` tells the user what was saved."""
    return Interrupted(f"{saved} Run the same command to resume.", signal_number)
