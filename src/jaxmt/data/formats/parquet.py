"""Parquet files, which are read a few rows at a time."""

from collections.abc import Iterator
from itertools import chain

from jaxmt.config.data import Source
from jaxmt.data.files import require_file
from jaxmt.data.formats.records import Absent, Record
from jaxmt.errors import JaxmtError, suggest

_BUFFER_BYTES = 2**20
_BATCH_ROWS = 256


def pairs(source: Source) -> Iterator[tuple[str, str]]:
    """Yield the pair of each row. A null gives an empty side.

    Raises:
        JaxmtError: If the file is not Parquet, lacks one of the keys, or a side is not text.
    """
    source_key = str(source.source)
    target_key = str(source.target)
    for record in _records(str(source.parquet), [source_key, target_key]):
        yield _text(record, source_key), _text(record, target_key)


def _records(name: str, keys: list[str]) -> Iterator[Record]:
    """Yield each row, with only the columns that hold these keys."""
    import pyarrow
    import pyarrow.parquet

    try:
        # The file is opened here, because pyarrow would take some names for URLs.
        with require_file(name).open("rb") as binary:
            file = pyarrow.parquet.ParquetFile(binary, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            columns = _columns_for(keys, file.schema_arrow.names, name)
            batches = file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False)
            rows = chain.from_iterable(batch.to_pylist() for batch in batches)
            for number, row in enumerate(rows, start=1):
                yield Record(row, f"{name}, row {number},")
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise JaxmtError(f"Cannot read {name} as Parquet: {error}") from None


def _columns_for(keys: list[str], available: list[str], name: str) -> list[str]:
    """Return the columns that hold these keys. The key `a.b` is a column, or a field of `a`."""
    columns = []
    for key in keys:
        column = key if key in available else key.partition(".")[0]
        if column not in available:
            raise JaxmtError(f"{name} has no column '{column}'. {suggest(column, available)}")
        if column not in columns:
            columns.append(column)
    return columns


def _text(record: Record, key: str) -> str:
    """Return a row's text. All rows have the same keys, so a key that one lacks is an error."""
    value = record.value(key)
    if isinstance(value, Absent) and value.other_keys:
        raise JaxmtError(f"{record.place} has no key '{key}'. {suggest(key, value.other_keys)}")
    return record.text(key)
