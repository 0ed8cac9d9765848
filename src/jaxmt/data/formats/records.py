"""Finding a sentence in a record with named, nested fields, as JSON and Parquet have."""

from typing import NamedTuple

from jaxmt import limits
from jaxmt.data.files import line_too_long
from jaxmt.data.text import has_surrogates
from jaxmt.errors import JaxmtError, brief


class Absent(NamedTuple):
    """Stands for the value of a key that a record lacks."""

    other_keys: list[str]
    """The record has these keys instead, at the same depth."""


class Record(NamedTuple):
    """Holds one JSON value or one row of Parquet."""

    fields: object
    """This should be a dictionary, but a file may hold anything."""
    place: str
    """This names the file and the line or row, for a message."""

    def value(self, key: str) -> object:
        """Return what the record holds under a key such as `a` or `a.b`, or else an `Absent`.

        Raises:
            JaxmtError: If the key leads through something that is not a dictionary.
        """
        value = self.fields
        if isinstance(value, dict) and key in value:
            return value[key]
        parents = ""  # the parts of the key that were found so far, each with its dot
        for part in key.split("."):
            if value is None and parents:  # a missing translation
                return Absent([])
            if not isinstance(value, dict):
                raise JaxmtError(f"{self.place} has no key '{key}'. It holds {brief(value)} there.")
            if part not in value:
                return Absent([parents + other for other in value])
            value = value[part]
            parents += f"{part}."
        return value

    def text(self, key: str) -> str:
        """Return the sentence under a key. It is empty if the key is absent or null.

        Raises:
            JaxmtError: If the value is not valid text, or is too long.
        """
        value = self.value(key)
        if value is None or isinstance(value, Absent):
            return ""
        if isinstance(value, bytes):  # Some Parquet writers store text so.
            value = value.decode(errors="surrogateescape")
        if not isinstance(value, str):
            raise JaxmtError(
                f"{self.place} holds {brief(value)} under '{key}', where a string belongs."
            )
        if len(value) > limits.LINE_CHARACTERS:
            raise line_too_long(self.place)
        if has_surrogates(value):
            raise JaxmtError(
                f"{self.place} holds half of a surrogate pair, or bytes that are not UTF-8, "
                f"under '{key}'. Mend or remove that record."
            )
        return value
