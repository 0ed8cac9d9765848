"""The sentences that a command is given: a file's path, or a list of them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeGuard

from jaxmt import limits
from jaxmt.data.files import file_name, line_too_long
from jaxmt.data.formats.lines import sentences
from jaxmt.data.formats.segments import Role, one_version, require_same_place, versions
from jaxmt.data.text import clean, has_surrogates, unequal_lengths
from jaxmt.errors import JaxmtError, brief
from jaxmt.system.storage import FilePath, local_path

Text = FilePath | Sequence[str]
"""A file, or its lines."""
Encoding = str | Mapping[FilePath | None, str]
"""Of all files, or of each by its path. The key None stands for the rest, which are otherwise UTF-8."""


class Lines(NamedTuple):
    name: str
    lines: list[str]
    """As given, before any cleaning."""


def stream_lines(path: FilePath | None, encoding: Encoding = "utf-8") -> Iterator[str]:
    """The cleaned source sentences of a file, or of standard input."""
    _require_given(encoding, [path])
    return map(
        clean, one_version(sentences(path, _encoding_of(path, encoding), "source"), file_name(path))
    )


def read_lines(path: FilePath, encoding: Encoding = "utf-8") -> list[str]:
    return list(stream_lines(path, encoding))


def parallel_lines(encoding: Encoding = "utf-8", /, **texts: Text) -> list[list[str]]:
    """The cleaned lines of texts that have one for each sentence. The first is the source."""
    given: list[tuple[str, Text, Role]] = [
        (name, text, "reference" if place else "source")
        for place, (name, text) in enumerate(texts.items())
    ]
    return [[clean(line) for line in only(found)] for found in read_parallel(encoding, given)]


def only(found: list[Lines]) -> list[str]:
    if len(found) > 1:
        raise JaxmtError(
            f"One text is needed here, but there are several: {', '.join(each.name for each in found)}."
        )
    return found[0].lines


def read_parallel(encoding: Encoding, texts: Sequence[tuple[str, Text, Role]]) -> list[list[Lines]]:
    """Each text's versions: one, unless it is markup with several. A list goes by the name given with it."""
    _require_given(encoding, [text for _, text, _ in texts if is_path(text)])
    found = [_read(name, text, role, encoding) for name, text, role in texts]
    every = [each for text in found for each in text]
    if len({len(each.lines) for each in every}) > 1:
        raise unequal_lengths((each.name, len(each.lines)) for each in every)
    for previous, each in pairwise(every):
        for first, second in zip(previous.lines, each.lines, strict=True):
            require_same_place(first, second, previous.name, each.name)
    return found


def several(texts: Text | Sequence[Text]) -> list[Text]:
    """One text or a list of them. A list of strings is one text's lines, unless it is short and names a file."""
    if is_path(texts):
        return [texts]
    items: list = list(texts)  # type: ignore[arg-type]
    are_lines = all(isinstance(item, str) for item in items) and not (
        len(items) < 20 and any(map(os.path.isfile, items))
    )
    return [items] if are_lines else items


def is_path(text: object) -> TypeGuard[FilePath]:
    return isinstance(text, str | os.PathLike)


def _read(name: str, text: Text, role: Role, encoding: Encoding) -> list[Lines]:
    if isinstance(text, str | os.PathLike):
        found = versions(sentences(text, _encoding_of(text, encoding), role))
        return [
            Lines(f"{text}:{version}" if len(found) > 1 else str(text), lines)
            for version, lines in found.items()
        ]
    return [Lines(name, checked_lines(text, name))]


def require_list(lines: object) -> None:
    if isinstance(lines, str):
        raise JaxmtError("Give a list of sentences, not one string.")


def checked_lines(text: Sequence[str], name: str, first_line: int = 1) -> list[str]:
    """Sentences from a program, held to the rules for a file's."""
    require_list(text)
    lines = list(text)
    for number, line in enumerate(lines, first_line):
        if not isinstance(line, str) or has_surrogates(line):
            raise JaxmtError(f"Line {number} of the {name} is not text: {brief(line)}.")
        if len(line) > limits.LINE_CHARACTERS:
            raise line_too_long(f"Line {number} of the {name}")
    return lines


def _same_file(first: FilePath | None, second: FilePath | None) -> bool:
    return (
        first is not None
        and second is not None
        and local_path(first).resolve() == local_path(second).resolve()
    )


def _encoding_of(path: FilePath | None, encoding: Encoding) -> str:
    if isinstance(encoding, str):
        return encoding
    return next(
        (name for key, name in encoding.items() if _same_file(key, path)),
        encoding.get(None, "utf-8"),
    )


def _require_given(encoding: Encoding, paths: Sequence[FilePath | None]) -> None:
    for key in () if isinstance(encoding, str) else encoding:
        if key is not None and not any(_same_file(key, path) for path in paths):
            raise JaxmtError(
                f"An encoding is named for {key}, which is not one of the files given. Check the name."
            )
