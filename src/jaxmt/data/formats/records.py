"""Formats whose rows have named, nested fields: JSON and Parquet."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from jaxmt import limits
from jaxmt.config.data import Source
from jaxmt.data.files import line_too_long, numbered_rows, open_bytes, require_file
from jaxmt.data.formats.detection import head_of
from jaxmt.data.text import has_surrogates
from jaxmt.errors import JaxmtError, brief, suggest

_ARRAY = re.compile(rb"[\xef\xbb\xbf\xfe\xff\0\s]*\[")  # after any BOM, and in UTF-16 too
_LAYOUT = "Each line must be one object, or the whole file one array of objects."
_TOO_LARGE = "is nested too deeply, or holds a huge number. Remove that field."


class Record(NamedTuple):
    fields: Any
    place: str
    """Its file and its line or row, for a message."""


class Absent(NamedTuple):
    """What a record has for a key that it lacks."""

    other_keys: list[str]
    """The keys that it has instead, at the same depth."""


def jsonl_pairs(source: Source) -> Iterator[tuple[str, str]]:
    """Yield the pairs of JSON Lines, or of one JSON array. A key that a record lacks is an empty side.

    Raises:
        JaxmtError: If the file is not JSON, no record has one of the keys, or a side is not text.
    """
    name = str(source.jsonl)
    array = _array_records(name)

    def records() -> Iterable[Record]:
        return _line_records(name, source.encoding.source) if array is None else array

    # Before the first pair, since a caller that stops early would get empty sides for a typo.
    for key in str(source.source), str(source.target):
        _require_somewhere(key, records())
    for record in records():
        yield _text(record, str(source.source)), _text(record, str(source.target))


def _line_records(name: str, encoding: str) -> Iterator[Record]:
    for number, line in numbered_rows(name, encoding):
        if not line.strip():
            continue
        place = f"{name}, line {number},"
        try:
            fields = json.loads(line)
        except json.JSONDecodeError as error:
            raise JaxmtError(f"{place} is not JSON ({error.msg}). {_LAYOUT}") from None
        except (RecursionError, ValueError):
            raise JaxmtError(f"{place} {_TOO_LARGE}") from None
        yield Record(fields, place)


def _array_records(name: str) -> list[Record] | None:
    """Return the items of a file that starts with `[`, or None for any other file."""
    with open_bytes(name) as binary:
        if not _ARRAY.match(head_of(binary)):
            return None
        content = binary.read()
    try:
        items = json.loads(content)
    except json.JSONDecodeError as error:
        place = f"{name}, line {error.lineno}, column {error.colno},"
        raise JaxmtError(f"{place} breaks the file's JSON array ({error.msg}). {_LAYOUT}") from None
    except UnicodeDecodeError:
        raise JaxmtError(
            f"{name} is a JSON array, to which `encoding` doesn't apply. Save it as UTF-8."
        ) from None
    except (RecursionError, ValueError):
        raise JaxmtError(f"{name} {_TOO_LARGE}") from None
    return [Record(item, f"{name}, item {number},") for number, item in enumerate(items, 1)]


def _require_somewhere(key: str, records: Iterable[Record]) -> None:
    """Read up to the first record that has this key, and raise if none of them does."""
    first_place = None
    other_keys: set[str] = set()
    for record in records:
        value = _value(record, key)
        if not isinstance(value, Absent):
            return
        first_place = first_place or record.place
        other_keys.update(value.other_keys)
    if first_place:
        hint = suggest(key, other_keys)
        raise JaxmtError(f"{first_place} has no key '{key}', nor has any other record. {hint}")


def parquet_pairs(source: Source) -> Iterator[tuple[str, str]]:
    import pyarrow
    import pyarrow.parquet

    keys = str(source.source), str(source.target)
    try:
        # Opened here, because pyarrow would take some names for addresses.
        with require_file(str(source.parquet)).open("rb") as binary:
            file = pyarrow.parquet.ParquetFile(binary, buffer_size=2**20, pre_buffer=False)
            names = file.schema_arrow.names
            columns = [key if key in names else key.split(".")[0] for key in keys]
            if missing := [column for column in columns if column not in names]:
                raise JaxmtError(
                    f"{source.parquet} has no column '{missing[0]}'. {suggest(missing[0], names)}"
                )
            batches = file.iter_batches(
                256, columns=list(dict.fromkeys(columns)), use_threads=False
            )
            rows = (row for batch in batches for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                record = Record(row, f"{source.parquet}, row {number},")
                yield _cell(record, keys[0]), _cell(record, keys[1])
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise JaxmtError(f"Cannot read {source.parquet} as Parquet: {error}") from None


def _cell(record: Record, key: str) -> str:
    """Return a Parquet row's text. All rows have the same keys, so one that it lacks is an error."""
    value = _value(record, key)
    if isinstance(value, Absent) and value.other_keys:
        raise JaxmtError(f"{record.place} has no key '{key}'. {suggest(key, value.other_keys)}")
    return _text(record, key)


def _value(record: Record, key: str) -> Any:
    """Return what a record holds under a key such as `a` or `a.b`, or else `Absent`."""
    value = record.fields
    if isinstance(value, dict) and key in value:
        return value[key]
    path = ""
    for part in key.split("."):
        if value is None and path:  # a missing translation
            return Absent([])
        if not isinstance(value, dict):
            raise JaxmtError(f"{record.place} has no key '{key}'. It holds {brief(value)} there.")
        if part not in value:
            return Absent([path + other for other in value])
        value = value[part]
        path += f"{part}."
    return value


def _text(record: Record, key: str) -> str:
    """Return the sentence under a key. It is empty if the key is absent or null."""
    value = _value(record, key)
    if value is None or isinstance(value, Absent):
        return ""
    if isinstance(value, bytes):  # how some Parquet writers store text
        value = value.decode(errors="surrogateescape")
    place = record.place
    if not isinstance(value, str):
        raise JaxmtError(f"{place} holds {brief(value)} under '{key}', where a string belongs.")
    if len(value) > limits.LINE_CHARACTERS:
        raise line_too_long(place)
    if has_surrogates(value):
        raise JaxmtError(
            f"{place} holds half of a surrogate pair, or bytes that are not UTF-8, under '{key}'."
        )
    return value
