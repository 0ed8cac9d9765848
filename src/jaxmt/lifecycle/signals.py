"""Turns SIGTERM and Ctrl-C into a request to save and stop."""

import signal
import threading
from typing import Any

from jaxmt.errors import Interrupted


class StopRequest:
    """`received` is the signal's number, or 0. A second Ctrl-C has its usual effect."""

    def __init__(self) -> None:
        self.received = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            self._previous = {
                number: signal.signal(number, self._note)
                for number in (signal.SIGINT, signal.SIGTERM)
            }
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def raise_if_received(self, saved: str) -> None:
        if self.received:
            raise Interrupted(f"{saved} Run the same command to resume.", self.received)

    def _note(self, number: int, frame: object) -> None:
        self.received = number
        if number == signal.SIGINT:
            signal.signal(number, self._previous[number])
