"""Sentences from markup, which unlike plain lines know where they belong."""

from collections.abc import Iterable, Iterator
from typing import Literal

from jaxmt.errors import JaxmtError

Role = Literal["source", "reference", "system"]
"""What a command wants of a file. One of WMT's XML files holds all three."""


class Segment(str):
    place: str
    """Its document and number."""
    version: str
    """Which of a file's references or systems it is from."""

    def __new__(cls, text: str, place: str, version: str) -> "Segment":
        segment = super().__new__(cls, text)
        segment.place, segment.version = place, version
        return segment


def group_by_version(sentences: Iterable[str]) -> dict[str, list[str]]:
    """One list of lines for each reference or system in a file."""
    found: dict[str, list[str]] = {}
    for sentence in sentences:
        found.setdefault(sentence.version if isinstance(sentence, Segment) else "", []).append(
            sentence
        )
    return found or {"": []}


def require_one_version(sentences: Iterable[str], name: str) -> Iterator[str]:
    first = None
    for sentence in sentences:
        if isinstance(sentence, Segment):
            first = sentence.version if first is None else first
            if sentence.version != first:
                raise JaxmtError(
                    f"{name} holds several translations ('{first}' and '{sentence.version}'), and one is needed "
                    "here. Give a file with one, or in a config choose with {xml: FILE, source: en, target: de:A}."
                )
        yield sentence


def require_same_place(first: str, second: str, first_name: str, second_name: str) -> None:
    if isinstance(first, Segment) and isinstance(second, Segment) and first.place != second.place:
        raise JaxmtError(
            f"{first_name} has {first.place} where {second_name} has {second.place}. "
            "They must hold the same documents in the same order."
        )


versions = group_by_version  # TRANSITIONAL
one_version = require_one_version  # TRANSITIONAL
