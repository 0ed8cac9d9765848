"""A table's header: finding it, finding a column in it, and noticing one that is not declared."""

import re

from jaxmt.config.data import Source
from jaxmt.data.formats.quoting import Row
from jaxmt.data.text import clean
from jaxmt.errors import JaxmtError, suggest

_ROLES = """
    source target src tgt trg reference ref input output original translation text sentence
    sentences words segment id
"""
_LANGUAGES = """
    arabic bengali cherokee chinese czech danish dutch english finnish french german greek hebrew
    hindi hungarian indonesian italian japanese korean norwegian persian polish portuguese romanian
    russian spanish swahili swedish tamil thai turkish ukrainian urdu vietnamese
    anglais français deutsch englisch español inglés
"""
_LANGUAGE_CODES = """
    ar bn cs da de el en es fa fi fr he hi hu id it ja ko nl no pl pt ro ru sv sw ta th tr uk ur vi
    zh ara chr deu eng fra fre ger hin ita jpn kor por rus spa zho
"""
_NAMES = frozenset(_ROLES.split() + _LANGUAGES.split())
_NAMES_AND_CODES = _NAMES | frozenset(_LANGUAGE_CODES.split())
_CODE_FORM = re.compile(r"([a-z]{2,3}|[A-Z]{2,3})([-_][A-Za-z]{2,4})?")
_WORD_SEPARATOR = re.compile(r"[\s_/()\d-]+")
_MOST_WORDS_IN_A_NAME = 3


def split_header(source: Source, rows: list[Row]) -> tuple[list[str], list[Row]]:
    """Return the column names and the rows below them. Without `header: true`, there are no names.

    The header is the first row with the names that the config gives, since a title may stand above
    it. If no row has them, it is the first row.
    """
    if not source.header or not rows:
        return [], rows
    header_index = 0
    for index, (_, cells) in enumerate(rows):
        if has_named_columns(source, cells):
            header_index = index
            break
    _, header = rows[header_index]
    return [clean(cell) for cell in header], rows[header_index + 1 :]


def has_named_columns(source: Source, cells: list[str]) -> bool:
    """Return whether the config names columns, and these cells hold all of those names."""
    columns = (source.source, source.target)
    wanted = {_comparable(column) for column in columns if isinstance(column, str)}
    present = {_comparable(cell) for cell in cells}
    return bool(wanted) and wanted <= present


def column_index(column: str | int, names: list[str], file_name: str) -> int:
    """Return the index of a column that a config gives by its name, or by its number from 1.

    Case matters only if some name matches exactly.

    Raises:
        JaxmtError: If the header lacks the name, or has it more than once.
    """
    if isinstance(column, int):
        return column - 1
    matches = [index for index, name in enumerate(names) if name == clean(column)]
    if not matches:
        wanted = _comparable(column)
        matches = [index for index, name in enumerate(names) if _comparable(name) == wanted]
    if not matches:
        hint = suggest(column, names)
        raise JaxmtError(f"The header of {file_name} has no column '{column}'. {hint}")
    if len(matches) > 1:
        raise JaxmtError(f"The header of {file_name} has '{column}' twice. Give its number.")
    return matches[0]


def _comparable(name: str) -> str:
    return clean(name).casefold()


def refuse_undeclared_header(
    rows: list[Row], source_index: int, target_index: int, file_name: str
) -> None:
    """Raise if the first row with both cells filled looks like a header. A title fills only one."""
    for number, cells in rows:
        if len(cells) <= max(source_index, target_index):
            continue
        source_cell = cells[source_index]
        target_cell = cells[target_index]
        if not source_cell.strip() or not target_cell.strip():
            continue
        if _looks_like_header(source_cell.strip(), target_cell.strip()):
            raise JaxmtError(
                f"{file_name}, line {number}, looks like a header: '{source_cell}' and "
                f"'{target_cell}'. Add header: true and name the columns, or header: false if it "
                "is a sentence pair."
            )
        return


def _looks_like_header(first: str, second: str) -> bool:
    """Return whether two cells look more like column names than like a sentence pair.

    They do if both are language codes, or if one names a language or a role and both are short.
    One code is not enough, because `Hi` and `No` are also words.
    """
    if (first, second) == ("0", "1"):  # pandas gives unnamed columns these names.
        return True
    if first != second and _CODE_FORM.fullmatch(first) and _CODE_FORM.fullmatch(second):
        return _is_known_code(first) or _is_known_code(second)
    first_words = _words_of(first)
    second_words = _words_of(second)
    if max(len(first_words), len(second_words)) > _MOST_WORDS_IN_A_NAME:
        return False
    return _is_column_name(first_words) or _is_column_name(second_words)


def _is_known_code(code: str) -> bool:
    without_region = re.split("[-_]", code)[0]
    return without_region.lower() in _NAMES_AND_CODES


def _words_of(cell: str) -> list[str]:
    """Return a cell's words in lower case, without digits or brackets."""
    trimmed = cell.casefold().strip("()0123456789")
    return _WORD_SEPARATOR.split(trimmed)


def _is_column_name(words: list[str]) -> bool:
    """Return whether the words name a language or a role, with at most codes beside it."""
    has_name = any(word in _NAMES for word in words)
    return has_name and all(word in _NAMES_AND_CODES for word in words if word)
