"""The exceptions that jaxmt raises on purpose."""

import difflib
from collections.abc import Iterable


class JaxmtError(Exception):
    """A problem that the user can fix. The message names the cause and the remedy."""


class Interrupted(KeyboardInterrupt):
    """Training stopped on a signal, after saving. Running it again resumes."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def suggest(name: str, choices: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the nearest choice, or all of them."""
    choices = sorted(choices)
    nearest = difflib.get_close_matches(name, choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."
