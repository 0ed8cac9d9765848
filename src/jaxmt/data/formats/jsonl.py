"""JSON Lines, and files that are one JSON array."""

import json
import re
from collections.abc import Iterable, Iterator

from jaxmt.config.data import Source
from jaxmt.data.files import numbered_rows, open_bytes
from jaxmt.data.formats.detection import head_of
from jaxmt.data.formats.records import Absent, Record
from jaxmt.errors import JaxmtError, suggest

_ARRAY_START = re.compile(rb"[\xef\xbb\xbf\xfe\xff\0\s]*\[")  # after any BOM, and in UTF-16 too
_LAYOUT = "Each line must be one object, or the whole file one array of objects."
_TOO_LARGE = "is nested too deeply, or holds a huge number. Remove that field."


def pairs(source: Source) -> Iterator[tuple[str, str]]:
    """Yield the pair of each record. A key that a record lacks gives an empty side.

    Raises:
        JaxmtError: If the file is not JSON, no record has one of the keys, or a side is not text.
    """
    name = str(source.jsonl)
    source_key = str(source.source)
    target_key = str(source.target)
    array = _array_records(name)

    def records() -> Iterable[Record]:
        """Start at the first record. An array is in memory, whereas lines are read again."""
        if array is not None:
            return array
        return _line_records(name, source.encoding.source)

    # These come first, or a caller that stops early would get empty sides for a mistyped key.
    _require_key_somewhere(source_key, records())
    _require_key_somewhere(target_key, records())
    for record in records():
        yield record.text(source_key), record.text(target_key)


def _line_records(name: str, encoding: str) -> Iterator[Record]:
    """Yield a record for each line that is not blank."""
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
        if not _ARRAY_START.match(head_of(binary)):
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
    return [Record(item, f"{name}, item {number},") for number, item in enumerate(items, start=1)]


def _require_key_somewhere(key: str, records: Iterable[Record]) -> None:
    """Read up to the first record that has this key, and raise if none of them does."""
    first_place = None
    other_keys: set[str] = set()
    for record in records:
        value = record.value(key)
        if not isinstance(value, Absent):
            return
        if first_place is None:
            first_place = record.place
        other_keys.update(value.other_keys)
    if first_place is not None:
        hint = suggest(key, other_keys)
        raise JaxmtError(f"{first_place} has no key '{key}', nor has any other record. {hint}")
