"""Reads the TFRecord file format, which TFDS itself reads only through TensorFlow."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from jaxmt.errors import JaxmtError

LENGTH_BYTES = 8
CHECKSUM_BYTES = 4
CHECKSUM_MASK = 0xA282EAD8


def read_records(path: Path) -> Iterator[bytes]:
    """Stream the data of each record in a file.

    A record is a length, its checksum, that many bytes of data, and their checksum.
    """
    with path.open("rb") as file:
        while True:
            length_field = file.read(LENGTH_BYTES)
            if not length_field:
                return
            _read_checksum_of(length_field, file, path)
            (length,) = struct.unpack("<Q", length_field)
            data = file.read(length)
            _read_checksum_of(data, file, path)
            yield data


def _read_checksum_of(data: bytes, file: BinaryIO, path: Path) -> None:
    """Read the next field of the file, and check that it is the masked CRC-32C of `data`."""
    import google_crc32c

    crc = google_crc32c.value(data)
    rotated = crc >> 15 | crc << 17
    expected = struct.pack("<I", (rotated + CHECKSUM_MASK) % 2**32)
    if file.read(CHECKSUM_BYTES) != expected:
        raise JaxmtError(
            f"{path} is damaged near byte {file.tell()}. Prepare or copy the dataset again."
        )
