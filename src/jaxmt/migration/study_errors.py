"""Converts the message of a job that failed under an earlier release."""

from jaxmt.errors import Diverged


def upgraded_error(message: str) -> str:
    """Mark the error of a job that diverged. Earlier formats stored it like any other error."""
    is_unmarked = " is non-finite (" in message and not message.startswith(Diverged.MARK)
    return Diverged.MARK + message if is_unmarked else message
