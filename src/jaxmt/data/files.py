"""Opens a user's file as uncompressed bytes, and decodes those into lines of text."""

import codecs
import io
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, BinaryIO, cast

from xopen import xopen

from jaxmt import limits
from jaxmt.data.text import BOM
from jaxmt.errors import JaxmtError, typo_hint
from jaxmt.system.paths import FilePath, local_path

# Undecodable bytes arrive as lone surrogates, and UTF-16 read as UTF-8 is full of NULs.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_ARCHIVE = re.compile(
    rb"PK\x03\x04"  # zip, and today's office documents
    rb"|7z\xbc\xaf"
    rb"|Rar!\x1a"
    rb"|\xd0\xcf\x11\xe0"  # older office documents
    rb"|.{257}ustar(\0|  \0)",  # tar
    re.DOTALL,
)
_HOW_TO_NAME_AN_ENCODING = (
    "In a config that is `encoding: NAME`, or `encoding: {source: NAME, target: NAME}` for two "
    "files that differ. A function's `encoding` takes NAME or {FILE: NAME}, and --encoding takes "
    "NAME or FILE=NAME."
)
_DECISIVE_UTF_8_LEAD = 5
"""A file is surely UTF-8 once its valid lines outnumber its invalid ones by this many."""


def file_name(path: FilePath | None) -> str:
    """Return what messages call a file. None stands for standard input."""
    return "standard input" if path is None else str(path)


def require_file(path: FilePath) -> Path:
    """Return the absolute path of a file that must exist."""
    located = local_path(path)
    if not located.exists():
        neighbours = (neighbour.name for neighbour in located.parent.glob("*"))
        remedy = typo_hint(located.name, neighbours) or "Check the path."
        raise JaxmtError(f"Cannot read {path}: there is no such file. {remedy}")
    return located


@contextmanager
def open_bytes(path: FilePath | None) -> Iterator[io.BufferedReader]:
    """Open a file, or standard input for None, as uncompressed bytes that can be peeked at.

    Any error that the `with` block raises, but for a lack of memory, becomes a `JaxmtError`.
    """
    name = file_name(path)
    try:
        with _open_stored(path) as stored, _decompressed(stored) as file:
            if _ARCHIVE.match(file.peek(512)):
                raise JaxmtError(
                    f"{name} is an archive or an office document. Unpack it, or save it as text or "
                    "CSV, and name the files that come out."
                )
            yield file
    except (JaxmtError, MemoryError):
        raise
    except Exception as error:  # Each decompressor raises a different class.
        if isinstance(error, OSError) and error.strerror:
            raise JaxmtError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
        raise JaxmtError(
            f"{name} is damaged or cut short ({error}). Copy or download it again."
        ) from error


def _open_stored(path: FilePath | None) -> AbstractContextManager[BinaryIO]:
    """Open a file's bytes as they are stored. Standard input is left open afterwards."""
    if path is None:
        return nullcontext(sys.stdin.buffer)
    return require_file(path).open("rb")


def _decompressed(stored: BinaryIO) -> io.BufferedReader:
    """Wrap a stream in the decompressor that its first bytes call for, if any."""
    if not hasattr(stored, "peek"):
        stored = io.BufferedReader(cast(io.RawIOBase, stored))
    # Each of xopen's readers has the methods of a BufferedReader.
    return cast(io.BufferedReader, xopen(stored, "rb", threads=0))


def require_encoding(name: str) -> str:
    """Return Python's standard name for a text encoding that must exist."""
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, ValueError):
        raise JaxmtError(
            f"'{name}' is not an encoding; examples are utf-8, utf-16, cp1252."
        ) from None
    return codecs.lookup(name).name


def decode_lines(
    binary: IO[bytes], name: str, encoding: str, newline: str | None = "\n"
) -> Iterator[str]:
    """Stream a file's lines without their endings, and otherwise unchanged.

    Only LF ends a line. With `newline=None`, CR does too. `name` is for messages.
    """
    is_unicode = require_encoding(encoding).startswith("utf")
    file = io.TextIOWrapper(binary, encoding, errors="surrogateescape", newline=newline)
    lines = _checked_lines(file, name, encoding)
    return lines if is_unicode else _refuse_if_utf_8(lines, name, encoding)


def numbered_rows(
    path: FilePath, encoding: str, newline: str | None = "\n"
) -> Iterator[tuple[int, str]]:
    """Stream the lines of a table or of JSON Lines, without any BOM, and numbered from 1."""
    with open_bytes(path) as binary:
        for number, line in enumerate(decode_lines(binary, str(path), encoding, newline), 1):
            yield number, line.lstrip(BOM)


def line_too_long(place: str) -> JaxmtError:
    """Return the error for a line that is over the limit. `place` is the message's subject."""
    return JaxmtError(
        f"{place} is over the limit of {limits.LINE_CHARACTERS:,} characters. "
        "Give one sentence a line."
    )


def _checked_lines(file: io.TextIOWrapper, name: str, encoding: str) -> Iterator[str]:
    """Stream the lines without their endings, and refuse any that is too long or is not text."""
    # Reading stops at the longest line allowed and its CRLF, so no file can fill the memory.
    read_line = partial(file.readline, limits.LINE_CHARACTERS + 2)
    lines = iter(read_line, "")
    number = 0
    try:
        first_lines = _read_first_lines(lines, name)
        for number, line in enumerate(chain(first_lines, lines), 1):
            if _NOT_TEXT.search(line):
                raise _not_decodable(name, number, encoding)
            text = line.removesuffix("\n").removesuffix("\r")
            if len(text) > limits.LINE_CHARACTERS:
                raise line_too_long(f"{name}, line {number},")
            if line != BOM:  # An empty file from Notepad holds just that.
                yield text
    except UnicodeError:
        raise _not_decodable(name, number + 1, encoding) from None


def _read_first_lines(lines: Iterator[str], name: str) -> list[str]:
    """Take the first line or two, to refuse a file whose lines all end in CR alone.

    Such a file reads as one line with many CRs. If more text follows, the CRs were only strays.
    """
    first = next(lines, None)
    if first is None:
        return []
    if first.removesuffix("\r\n").count("\r") <= 1:
        return [first]
    second = next(lines, "")
    if not first.endswith("\n") or not second.strip():
        raise JaxmtError(
            f"{name} ends its lines with CR alone. Save it with LF or CRLF line endings."
        )
    return [first, second]


def _not_decodable(name: str, number: int, encoding: str) -> JaxmtError:
    return JaxmtError(
        f"{name}, line {number}, is not {encoding.upper()} text. Save the file as UTF-8, or name "
        f"its encoding, such as cp1252 or utf-16. {_HOW_TO_NAME_AN_ENCODING}"
    )


def _refuse_if_utf_8(lines: Iterator[str], name: str, encoding: str) -> Iterator[str]:
    """Pass on the lines of a file in a legacy encoding, unless the file is really UTF-8.

    A legacy encoding reads any bytes, so it would turn `près` into `prÃ¨s` without an error.
    """
    utf_8_lead = 0
    for line in lines:
        utf_8_lead += _vote_for_utf_8(line, encoding)
        if utf_8_lead == _DECISIVE_UTF_8_LEAD:
            break
        yield line
    if utf_8_lead > 0:
        raise JaxmtError(
            f"{name} is UTF-8 text, or mostly so, not {encoding}. Name each file's own encoding. "
            f"{_HOW_TO_NAME_AN_ENCODING}"
        )


def _vote_for_utf_8(line: str, encoding: str) -> int:
    """Return 1 if a line's bytes are valid UTF-8, -1 if they are not, and 0 if they are ASCII.

    Bytes beyond ASCII are seldom valid UTF-8 by chance.
    """
    if line.isascii():
        return 0
    try:
        as_utf_8 = line.encode(encoding).decode("utf-8")
    except UnicodeError:
        return -1
    return 0 if as_utf_8.isascii() else 1
