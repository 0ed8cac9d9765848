"""Reading lines of text. Every command reads through here."""

import gzip
import io
import os
import re
import sys
import unicodedata
import zlib
from collections.abc import Iterator, Sequence, Sized
from contextlib import nullcontext
from pathlib import Path

from jaxmt.errors import JaxmtError

FilePath = str | os.PathLike[str]
Text = FilePath | Sequence[str]
"""A file, or its lines."""

# Undecodable bytes arrive as lone surrogates, and UTF-16 read as UTF-8 is full of NULs.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_LINE_BREAK = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def clean(text: str) -> str:
    """One line, in composed form, without a BOM or surrounding space."""
    return unicodedata.normalize("NFC", _LINE_BREAK.sub(" ", text.replace("\ufeff", ""))).strip()


def has_surrogates(text: str) -> bool:
    return text.encode(errors="replace").decode() != text


def raw_lines(path: FilePath | None, encoding: str = "utf-8") -> Iterator[str]:
    """The lines of a plain or `.gz` file, or of standard input. Only LF ends a line."""
    name, number = "standard input" if path is None else str(path), 0
    try:
        opener = gzip.open if name.endswith(".gz") else open
        with nullcontext(sys.stdin.buffer) if path is None else opener(Path(path), "rb") as binary:
            file = io.TextIOWrapper(binary, encoding, "surrogateescape", newline="\n")
            for number, line in enumerate(file, 1):
                if _NOT_TEXT.search(line):
                    raise _not_decodable(name, number, encoding)
                if number == 1 and not line.endswith("\n") and line.count("\r") > 1:
                    raise JaxmtError(f"{name} ends its lines with CR alone. Save it with LF or CRLF line endings.")
                if line := line.lstrip("\ufeff"):
                    yield line.removesuffix("\n").removesuffix("\r")
    except UnicodeError:
        raise _not_decodable(name, number + 1, encoding) from None
    except LookupError:
        raise JaxmtError(f"'{encoding}' is not an encoding; examples are utf-8, utf-16, cp1252.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise JaxmtError(f"{name} is not a whole gzip file ({error}). Copy or download it again.") from None
    except OSError as error:
        raise JaxmtError(f"Cannot read {name}: {error.strerror}. Check the path.") from None


def _not_decodable(name: str, line: int, encoding: str) -> JaxmtError:
    return JaxmtError(
        f"{name}, line {line}, is not {encoding.upper()} text. Save the file as UTF-8, or name its encoding "
        "(such as cp1252 or utf-16) with `encoding:` beside it in a config, or with --encoding. "
        "That encoding then holds for the files given with it too."
    )


def stream_lines(path: FilePath | None, encoding: str = "utf-8") -> Iterator[str]:
    return map(clean, raw_lines(path, encoding))


def read_lines(path: FilePath, encoding: str = "utf-8") -> list[str]:
    return list(stream_lines(path, encoding))


def text_name(text: Text, otherwise: str) -> str:
    return str(text) if isinstance(text, str | os.PathLike) else otherwise


def parallel_lines(encoding: str = "utf-8", /, **texts: Text) -> list[list[str]]:
    """The lines of texts that must have one line for each sentence."""
    named = [
        (str(text), read_lines(text, encoding)) if isinstance(text, str | os.PathLike) else (name, [*map(clean, text)])
        for name, text in texts.items()
    ]
    require_parallel(**dict(named))
    return [lines for _, lines in named]


def require_lines(lines: object) -> None:
    if isinstance(lines, str):
        raise JaxmtError("Give a list of sentences, not one string.")


def require_parallel(**named: Sized) -> None:
    if len({len(lines) for lines in named.values()}) > 1:
        raise unequal_lengths({name: len(lines) for name, lines in named.items()})


def unequal_lengths(counts: dict[str, int]) -> JaxmtError:
    sizes = ", but ".join(f"{name} has {count} lines" for name, count in counts.items())
    return JaxmtError(f"{sizes}. Line n of each must belong to the same sentence, and only LF ends a line.")
