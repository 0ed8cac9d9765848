"""Formats whose rows have named, nested fields: JSON Lines and Parquet."""

import json
from collections.abc import Iterator
from typing import Any

from jaxmt import limits
from jaxmt.config.data import Source
from jaxmt.data.files import line_too_long, numbered_rows, require_file
from jaxmt.data.text import has_surrogates
from jaxmt.errors import JaxmtError, brief, suggest


def jsonl_pairs(source: Source) -> Iterator[tuple[str, str]]:
    for number, line in numbered_rows(str(source.jsonl), source.encoding.source):
        if not line.strip():
            continue
        place = f"{source.jsonl}, line {number},"
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            raise JaxmtError(f"{place} is not JSON ({error.msg}). Each line must be one object.") from None
        except (RecursionError, ValueError):
            raise JaxmtError(f"{place} is nested too deeply, or holds a huge number. Remove that field.") from None
        yield _field(record, str(source.source), place), _field(record, str(source.target), place)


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
                raise JaxmtError(f"{source.parquet} has no column '{missing[0]}'. {suggest(missing[0], names)}")
            batches = file.iter_batches(256, columns=list(dict.fromkeys(columns)), use_threads=False)
            for number, record in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                place = f"{source.parquet}, row {number},"
                yield _field(record, keys[0], place), _field(record, keys[1], place)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise JaxmtError(f"Cannot read {source.parquet} as Parquet: {error}") from None


def _field(record: Any, key: str, place: str) -> str:
    for part in [key] if isinstance(record, dict) and key in record else key.split("."):
        if record is None and part != key.split(".")[0]:  # a missing translation, like a null string
            break
        if not isinstance(record, dict) or part not in record:
            hint = suggest(part, record) if isinstance(record, dict) else f"It holds {brief(record)} there."
            raise JaxmtError(f"{place} has no key '{key}'. {hint}")
        record = record[part]
    if isinstance(record, bytes):  # how some Parquet writers store text
        record = record.decode(errors="surrogateescape")
    if not isinstance(record, str | None):
        raise JaxmtError(f"{place} holds {brief(record)} under '{key}', where a string belongs.")
    text = record or ""
    if len(text) > limits.LINE_CHARACTERS:
        raise line_too_long(place)
    if has_surrogates(text):
        raise JaxmtError(f"{place} holds half of a surrogate pair, or bytes that are not UTF-8, under '{key}'.")
    return text
