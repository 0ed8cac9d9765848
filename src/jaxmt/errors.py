"""The exceptions that jaxmt raises on purpose, and what their messages share."""

import os
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

MOST_LISTED = 40


class JaxmtError(Exception):
    """A problem that the user can fix. The message names the cause and the remedy."""


class Diverged(JaxmtError):
    """Training met a loss, gradient or weight that is not finite."""

    MARK = "Diverged: "
    """A study puts this before the message when it stores it."""


class Interrupted(KeyboardInterrupt):
    """Training stopped on a signal, after saving. Running it again resumes."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def suggest(name: str, choices: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the choice that was mistyped, or else all of them."""
    choices = sorted(choices)
    listed = ", ".join(choices[:MOST_LISTED]) + (", ..." if len(choices) > MOST_LISTED else "")
    return typo_hint(name, choices) or (f"Choose from: {listed}." if choices else "There are none.")


def listed(items: Sequence[str], most: int = 10) -> str:
    """Join the first few items with commas, and count the rest."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def typo_hint(name: str, choices: Iterable[str]) -> str:
    """Empty unless one slip explains the name. `layerdrop` resembles `layers`, but doesn't mean it."""
    return next(
        (
            f"Did you mean '{choice}'?"
            for choice in sorted(choices)
            if _one_slip_apart(name, choice)
        ),
        "",
    )


def _one_slip_apart(first: str, second: str) -> bool:
    """A letter too many, too few or wrong, or two in the wrong order."""
    first, second = first.casefold(), second.casefold()
    shared = len(os.path.commonprefix([first, second]))  # noqa: RUF071 (these are not paths)
    a, b = first[shared:], second[shared:]
    swapped = a[:2] == b[:2][::-1] and a[2:] == b[2:]
    replaced = a[1:] == b[1:] and len(first) > 2
    return a[1:] == b or a == b[1:] or replaced or swapped


class _Brief(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        return "a huge number" if abs(x) > 10**40 else repr(x)


def brief(value: Any) -> str:
    """A user's value for a message, however large or deep it is."""
    short = _Brief()
    short.maxstring, short.maxlevel = 80, 2
    return short.repr(value)


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """Around a library that fails with exceptions of every kind, as those that reach a network do."""
    try:
        yield
    except (JaxmtError, MemoryError):
        raise
    except Exception as error:
        raise JaxmtError(f"{failure}. {type(error).__name__}: {error}") from error


@contextmanager
def advice_on_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError, ValueError) as error:  # JAX raises either of the last two
        by_xla = any(
            sign in str(error) for sign in ("RESOURCE_EXHAUSTED", "Out of memory", "bad_alloc")
        )
        if not (by_xla or isinstance(error, MemoryError)):
            raise
        raise JaxmtError(f"Out of memory. {remedy}") from error
