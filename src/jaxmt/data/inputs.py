"""Reads the texts that a command is given.

The type of an argument says what it is, and the disk is never asked:

- A string or a `Path` by itself names a file.
- A list that holds only strings is a list of sentences.
- Any other list holds several texts, as in `[Path("a.fr"), Path("b.fr")]`.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeGuard, cast

from jaxmt import limits
from jaxmt.data.files import file_name, line_too_long
from jaxmt.data.formats.lines import read_sentences
from jaxmt.data.formats.segments import (
    Role,
    group_by_version,
    require_one_version,
    require_same_place,
)
from jaxmt.data.text import clean, has_surrogates, unequal_lengths
from jaxmt.errors import JaxmtError, brief
from jaxmt.system.paths import FilePath, local_path

Text = FilePath | Sequence[str]
"""A text is a file's path, or a list of sentences."""

Encoding = str | Mapping[FilePath | None, str]
"""An encoding is one name for all files, or a name for each file by its path.

The key None stands for all other files, which are otherwise UTF-8.
"""


class Input(NamedTuple):
    """Describes one text that a command needs.

    Attributes:
        name: What messages call the text if it is a list. A file goes by its path.
        text: The file's path, or the sentences.
        role: Which part to read of a file that has several, as WMT's XML does.
    """

    name: str
    text: Text
    role: Role


class Lines(NamedTuple):
    """Holds one version of a text before any cleaning, with its name for messages."""

    name: str
    lines: list[str]


def is_path(text: object) -> TypeGuard[FilePath]:
    """Return whether an argument names a file."""
    return isinstance(text, str | os.PathLike)


def as_texts(texts: Text | Sequence[Text]) -> list[Text]:
    """Return a list of texts, from an argument that holds one text or several.

    A list of strings is always one text's sentences, even if files have those names.
    """
    if isinstance(texts, str | os.PathLike):
        return [texts]
    items = list(texts)
    if all(isinstance(item, str) for item in items):
        return [cast(list[str], items)]
    return items


def stream_lines(path: FilePath | None, encoding: Encoding = "utf-8") -> Iterator[str]:
    """Stream the cleaned source sentences of a file, or of standard input if `path` is None."""
    _require_known_files(encoding, [path])
    found = read_sentences(path, _encoding_of(path, encoding), "source")
    return map(clean, require_one_version(found, file_name(path)))


def read_lines(path: FilePath, encoding: Encoding = "utf-8") -> list[str]:
    """Return the cleaned source sentences of a file."""
    return list(stream_lines(path, encoding))


def parallel_lines(encoding: Encoding = "utf-8", /, **texts: Text) -> list[list[str]]:
    """Return the cleaned lines of texts that match line by line. The first is the source."""
    inputs: list[Input] = []
    for name, text in texts.items():
        role: Role = "reference" if inputs else "source"
        inputs.append(Input(name, text, role))

    cleaned = []
    for text_versions in read_parallel(encoding, inputs):
        cleaned.append([clean(line) for line in only_version(text_versions)])
    return cleaned


def read_parallel(encoding: Encoding, inputs: Sequence[Input]) -> list[list[Lines]]:
    """Return the versions of each text, and check that all of them match line by line.

    A text has one version, unless it is markup with several references or systems.
    """
    paths = [each.text for each in inputs if is_path(each.text)]
    _require_known_files(encoding, paths)
    texts = [_read_versions(each, encoding) for each in inputs]

    all_versions = [version for text in texts for version in text]
    if len({len(version.lines) for version in all_versions}) > 1:
        error = unequal_lengths((version.name, len(version.lines)) for version in all_versions)
        mixes_files_and_lists = 0 < len(paths) < len(inputs)
        if mixes_files_and_lists:
            raise JaxmtError(
                f"{error} A list of strings is read as sentences. To list several reference "
                "files, give each as a pathlib.Path."
            )
        raise error
    for previous, current in pairwise(all_versions):
        for first, second in zip(previous.lines, current.lines, strict=True):
            require_same_place(first, second, previous.name, current.name)
    return texts


def only_version(text_versions: list[Lines]) -> list[str]:
    """Return the lines of a text that must have exactly one version."""
    if len(text_versions) > 1:
        names = ", ".join(version.name for version in text_versions)
        raise JaxmtError(
            f"One text is needed here, but there are several: {names}. Give a file that holds one."
        )
    return text_versions[0].lines


def require_list(lines: object) -> None:
    """Refuse one string in place of a list, since each of its letters would count as a sentence."""
    if isinstance(lines, str):
        raise JaxmtError("Give a list of sentences, not one string.")


def checked_lines(text: Sequence[str], name: str, first_line: int = 1) -> list[str]:
    """Return a caller's sentences as a list, after the checks that a file's lines get."""
    require_list(text)
    lines = list(text)
    for number, line in enumerate(lines, first_line):
        if not isinstance(line, str) or has_surrogates(line):
            raise JaxmtError(f"Line {number} of the {name} is not text: {brief(line)}.")
        if len(line) > limits.LINE_CHARACTERS:
            raise line_too_long(f"Line {number} of the {name}")
    return lines


def _read_versions(wanted: Input, encoding: Encoding) -> list[Lines]:
    """Return each version of one text, named by its file and, if there are several, its label."""
    text = wanted.text
    if not isinstance(text, str | os.PathLike):
        return [Lines(wanted.name, checked_lines(text, wanted.name))]
    by_label = group_by_version(read_sentences(text, _encoding_of(text, encoding), wanted.role))
    found = []
    for label, lines in by_label.items():
        name = f"{text}:{label}" if len(by_label) > 1 else str(text)
        found.append(Lines(name, lines))
    return found


def _is_same_file(first: FilePath | None, second: FilePath | None) -> bool:
    """Return whether two paths lead to one file. None, for standard input, matches nothing."""
    if first is None or second is None:
        return False
    return local_path(first).resolve() == local_path(second).resolve()


def _encoding_of(path: FilePath | None, encoding: Encoding) -> str:
    """Return the name of the encoding that applies to one file."""
    if isinstance(encoding, str):
        return encoding
    for named_path, name in encoding.items():
        if _is_same_file(named_path, path):
            return name
    return encoding.get(None, "utf-8")


def _require_known_files(encoding: Encoding, paths: Sequence[FilePath | None]) -> None:
    """Refuse an encoding for a file that the command doesn't read, as it is probably a typo."""
    if isinstance(encoding, str):
        return
    for named_path in encoding:
        if named_path is None:
            continue
        if not any(_is_same_file(named_path, path) for path in paths):
            raise JaxmtError(
                f"An encoding is named for {named_path}, which is not one of the files given. "
                "Check the name."
            )
