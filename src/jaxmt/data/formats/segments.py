"""Sentences from markup, which record their document, their number and their translator."""

from collections.abc import Iterable, Iterator
from typing import Literal, Self

from jaxmt.errors import JaxmtError

Role = Literal["source", "reference", "system"]
"""This says which text a command wants from a file. One of WMT's XML files holds all three."""


class Segment(str):
    """Holds the text of a `<seg>` element, and can be used wherever a plain line can."""

    place: str
    """This names the segment's number and document, as a message would."""
    version: str
    """This names the reference or system that the segment belongs to. A file may hold several."""

    def __new__(cls, text: str, place: str, version: str) -> Self:
        """Make the segment. A `str` takes its text here, and not in `__init__`."""
        segment = super().__new__(cls, text)
        segment.place = place
        segment.version = version
        return segment


def group_by_version(sentences: Iterable[str]) -> dict[str, list[str]]:
    """Return the lines of each reference or system in a file. Plain lines have the version ''."""
    groups: dict[str, list[str]] = {}
    for sentence in sentences:
        version = sentence.version if isinstance(sentence, Segment) else ""
        groups.setdefault(version, []).append(sentence)
    if not groups:
        return {"": []}
    return groups


def require_one_version(sentences: Iterable[str], name: str) -> Iterator[str]:
    """Yield a file's sentences, and raise on meeting a second reference or system."""
    first_version = None
    for sentence in sentences:
        if isinstance(sentence, Segment):
            if first_version is None:
                first_version = sentence.version
            if sentence.version != first_version:
                raise JaxmtError(
                    f"{name} holds several translations ('{first_version}' and "
                    f"'{sentence.version}'), and one is needed here. Give a file with one, or in a "
                    "config choose with {xml: FILE, source: en, target: de:A}."
                )
        yield sentence


def require_same_place(first: str, second: str, first_name: str, second_name: str) -> None:
    """Raise if two files' segments differ in their document or number. Plain lines always pass."""
    if isinstance(first, Segment) and isinstance(second, Segment) and first.place != second.place:
        raise JaxmtError(
            f"{first_name} has {first.place} where {second_name} has {second.place}. "
            "They must hold the same documents in the same order."
        )
