"""Opening a user's file: its bytes without compression, and those as lines of text."""

import codecs
import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from xopen import xopen

from jaxmt import limits
from jaxmt.data.text import BOM
from jaxmt.errors import JaxmtError, typo_hint
from jaxmt.system.storage import FilePath, local_path

# Undecodable bytes arrive as lone surrogates, and UTF-16 read as UTF-8 is full of NULs.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_ARCHIVE = re.compile(
    rb"PK\x03\x04|7z\xbc\xaf|Rar!\x1a|\xd0\xcf\x11\xe0|.{257}ustar(\0|  \0)", re.DOTALL
)
_NAME_AN_ENCODING = (
    "In a config that is `encoding: NAME`, or `encoding: {source: NAME, target: NAME}` for two files that differ. "
    "A function's `encoding` takes NAME or {FILE: NAME}, and --encoding takes NAME or FILE=NAME."
)


def file_name(path: FilePath | None) -> str:
    return "standard input" if path is None else str(path)


def require_file(path: FilePath) -> Path:
    located = local_path(path)
    if not located.exists():
        hint = typo_hint(located.name, (sibling.name for sibling in located.parent.glob("*")))
        raise JaxmtError(f"Cannot read {path}: there is no such file. {hint or 'Check the path.'}")
    return located


@contextmanager
def open_bytes(path: FilePath | None) -> Iterator[Any]:
    """A file, or standard input, that can be peeked at. What goes wrong in reading it becomes a JaxmtError."""
    name = file_name(path)
    try:
        with (
            nullcontext(sys.stdin.buffer)
            if path is None
            else require_file(path).open("rb") as stored,
            xopen(
                stored if hasattr(stored, "peek") else io.BufferedReader(stored),  # type: ignore
                "rb",
                threads=0,
            ) as file,
        ):
            if _ARCHIVE.match(file.peek(512)):  # type: ignore[attr-defined]
                raise JaxmtError(
                    f"{name} is an archive or an office document. Unpack it, or save it as text or CSV, "
                    "and name the files that come out."
                )
            yield file
    except (JaxmtError, MemoryError):
        raise
    except Exception as error:  # each decompressor has a class of its own
        if isinstance(error, OSError) and error.strerror:
            raise JaxmtError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
        raise JaxmtError(
            f"{name} is damaged or cut short ({error}). Copy or download it again."
        ) from error


def require_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, ValueError):
        raise JaxmtError(
            f"'{name}' is not an encoding; examples are utf-8, utf-16, cp1252."
        ) from None
    return codecs.lookup(name).name


def decode_lines(
    binary: Any, name: str, encoding: str, newline: str | None = "\n"
) -> Iterator[str]:
    """Lines as they are in the file, less their endings. Only LF ends a line, or with `newline=None` CR too."""
    is_legacy = not require_encoding(encoding).startswith("utf")
    lines = _split_lines(
        io.TextIOWrapper(binary, encoding, "surrogateescape", newline), name, encoding
    )
    return _unless_utf_8(lines, name, encoding) if is_legacy else lines


def _split_lines(file: io.TextIOWrapper, name: str, encoding: str) -> Iterator[str]:
    lines, number = iter(partial(file.readline, limits.LINE_CHARACTERS + 2), ""), 0
    try:
        first = list(islice(lines, 1))
        if first and first[0].removesuffix("\r\n").count("\r") > 1:
            first += islice(lines, 1)
            if not first[0].endswith("\n") or not "".join(first[1:]).strip():
                raise JaxmtError(
                    f"{name} ends its lines with CR alone. Save it with LF or CRLF line endings."
                )
        for number, line in enumerate(chain(first, lines), 1):
            if _NOT_TEXT.search(line):
                raise _not_decodable(name, number, encoding)
            text = line.removesuffix("\n").removesuffix("\r")
            if len(text) > limits.LINE_CHARACTERS:
                raise line_too_long(f"{name}, line {number},")
            if line != BOM:  # all that an empty file from Notepad holds
                yield text
    except UnicodeError:
        raise _not_decodable(name, number + 1, encoding) from None


def line_too_long(place: str) -> JaxmtError:
    return JaxmtError(
        f"{place} is over the limit of {limits.LINE_CHARACTERS:,} characters. Give one sentence a line."
    )


def _not_decodable(name: str, line: int, encoding: str) -> JaxmtError:
    return JaxmtError(
        f"{name}, line {line}, is not {encoding.upper()} text. Save the file as UTF-8, or name its encoding, "
        f"such as cp1252 or utf-16. {_NAME_AN_ENCODING}"
    )


def _unless_utf_8(lines: Iterator[str], name: str, encoding: str) -> Iterator[str]:
    """An old encoding reads any bytes, so it would turn a UTF-8 file's `près` into `prÃ¨s` without an error."""
    lead = (
        0  # of the lines that are valid UTF-8, which is seldom by chance, over those that are not
    )
    for line in lines:
        if not line.isascii():
            try:
                lead += not line.encode(encoding).decode().isascii()
            except UnicodeError:
                lead -= 1
        if lead == 5:
            break
        yield line
    if lead > 0:
        raise JaxmtError(
            f"{name} is UTF-8 text, or mostly so, not {encoding}. Name each file's own encoding. {_NAME_AN_ENCODING}"
        )


def numbered_rows(
    path: FilePath, encoding: str, newline: str | None = "\n"
) -> Iterator[tuple[int, str]]:
    """The lines of a table or of JSON Lines, from 1."""
    with open_bytes(path) as binary:
        yield from enumerate(
            (line.lstrip(BOM) for line in decode_lines(binary, str(path), encoding, newline)), 1
        )
