"""The exceptions that jaxmt raises on purpose, and helpers for writing their messages."""

import difflib
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

MOST_LISTED = 40
TYPO_SIMILARITY = 0.75
"""A typo has at least this `difflib` ratio. "blue" has it with "bleu", but "bold" does not."""
_XLA_OUT_OF_MEMORY = ("RESOURCE_EXHAUSTED", "Out of memory", "bad_alloc")


class JaxmtError(Exception):
    """A problem that the user can fix. The message names the cause and the remedy."""


class Diverged(JaxmtError):
    """Training met a loss, gradient or weight that is not finite."""

    MARK = "Diverged: "
    """A study puts this before the message when it stores it."""


class Interrupted(KeyboardInterrupt):
    """Training stopped on a signal, after saving. Running it again resumes.

    Args:
        message: What to tell the user.
        signal_number: The signal, from which the command line makes its exit status.
    """

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return a sentence to follow "Unknown name": the likely choice, or else a list of them."""
    choices = sorted(choices)
    if not choices:
        return "There are none."
    hint = typo_hint(name, choices)
    if hint:
        return hint
    shown = choices[:MOST_LISTED]
    if len(choices) > MOST_LISTED:
        shown.append("...")
    return f"Choose from: {', '.join(shown)}."


def typo_hint(name: str, choices: Iterable[str]) -> str:
    """Return "Did you mean ...?" if `name` looks like a mistyped choice, and otherwise ""."""
    name = name.casefold()
    by_folded_name = {choice.casefold(): choice for choice in choices}
    # A typo seldom changes the first letter, and `encoder_layers` doesn't mean `decoder_layers`.
    candidates = [choice for choice in by_folded_name if choice[:1] == name[:1]]
    matches = difflib.get_close_matches(name, candidates, n=1, cutoff=TYPO_SIMILARITY)
    return f"Did you mean '{by_folded_name[matches[0]]}'?" if matches else ""


def listed(items: Sequence[str], most: int = 10) -> str:
    """Join the first few items with commas, and count the rest."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


class _BriefRepr(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        # Python refuses to print an integer with thousands of digits.
        return "a huge number" if abs(x) > 10**40 else repr(x)


def brief(value: object) -> str:
    """Return a short `repr` of a user's value, however large or deep the value is."""
    shortener = _BriefRepr()
    shortener.maxstring = 80
    shortener.maxlevel = 2
    return shortener.repr(value)


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """Turn any exception in the block into a JaxmtError whose message starts with `failure`.

    This is for libraries that raise exceptions of every kind, as those that use a network do.
    """
    try:
        yield
    except (JaxmtError, MemoryError):
        raise
    except Exception as error:
        raise JaxmtError(f"{failure}. {type(error).__name__}: {error}") from error


@contextmanager
def advice_on_memory(remedy: str) -> Iterator[None]:
    """Turn running out of memory, in Python or in XLA, into a JaxmtError that gives `remedy`."""
    try:
        yield
    except MemoryError as error:
        raise JaxmtError(f"Out of memory. {remedy}") from error
    except (RuntimeError, ValueError) as error:  # JAX raises either
        if not any(sign in str(error) for sign in _XLA_OUT_OF_MEMORY):
            raise
        raise JaxmtError(f"Out of memory. {remedy}") from error
