"""Recognising a file's format, and explaining a file that is not in the expected one."""

import re
from io import BufferedReader
from pathlib import Path
from typing import Literal

from jaxmt.errors import JaxmtError
from jaxmt.system.storage import COMPRESSIONS

Format = Literal[
    "text", "csv", "tsv", "jsonl", "parquet", "tmx", "xml", "sgml", "xliff", "unknown xml", "n-best"
]
"""Here `xml` is WMT's XML, and `n-best` is jaxmt's own output with scores."""

_HEAD_BYTES = 4096
_PARQUET_START = b"PAR1\x15"
_N_BEST_START = re.compile(rb'1\t-?\d+\.\d{4}\t|\{"line": 1, "source": ')
_ROOT_TAG = re.compile(
    rb"[\x80-\xff]{0,3}\s*"  # a BOM
    rb"(?>(?:<!--.*?-->|<[?!][^>]*>)\s*)*+"  # comments and declarations
    rb"<(?:\w+:)?(\w+)",
    re.DOTALL,
)
_FORMAT_OF_ROOT: dict[str, Format] = {
    "srcset": "sgml",
    "refset": "sgml",
    "tstset": "sgml",
    "mteval": "sgml",
    "tmx": "tmx",
    "dataset": "xml",
    "xliff": "xliff",
}
_FORMAT_OF_SUFFIX: dict[str, Format] = {
    ".csv": "csv",
    ".tmx": "tmx",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}
_CONFIG_KEYS = {
    "csv": "header: true, source: COLUMN, target: COLUMN",
    "tsv": "source: 1, target: 2",
    "jsonl": "source: KEY, target: KEY",
    "parquet": "source: COLUMN, target: COLUMN",
    "tmx": "source: LANGUAGE, target: LANGUAGE",
    "xml": "source: LANGUAGE, target: LANGUAGE",
}
"""A config needs these keys beside the name of a file in each format."""
_DESCRIPTIONS = {"text": "text with one sentence on each line", "tmx": "TMX", "xml": "WMT's XML"}


def head_of(binary: BufferedReader) -> bytes:
    """Return a file's first bytes, and leave them to be read."""
    return binary.peek(_HEAD_BYTES)[:_HEAD_BYTES]


def format_of(name: str, head: bytes) -> Format:
    """Return a file's format, judged by its first bytes or else by its name."""
    if head.startswith(_PARQUET_START):
        return "parquet"
    if _N_BEST_START.match(head):
        return "n-best"
    markup = _markup_format(head)
    if markup is not None:
        return markup
    suffix = _suffix_without_compression(name)
    if suffix == ".tsv" and b"\t" in head:
        return "tsv"
    return _FORMAT_OF_SUFFIX.get(suffix, "text")


def _suffix_without_compression(name: str) -> str:
    """Return a name's last suffix in lower case, such as `.csv` for `pairs.CSV.gz`."""
    for suffix in reversed(Path(name.lower()).suffixes):
        if suffix not in COMPRESSIONS:
            return suffix
    return ""


def _markup_format(head: bytes) -> Format | None:
    """Return the format that a file's first tag shows, or None if the file is not markup."""
    head = head.replace(b"\0", b"")  # UTF-16 has a zero byte beside every ASCII letter.
    first_tag = _ROOT_TAG.match(head)
    root = first_tag[1].decode().lower() if first_tag else ""
    if root in _FORMAT_OF_ROOT:
        return _FORMAT_OF_ROOT[root]
    if root in ("doc", "p", "seg") and b"<seg" in head.lower():
        return "sgml"
    if b"<?xml " in head[:16]:
        return "unknown xml"
    return None


def refuse_other_markup(binary: BufferedReader, name: str, expected: Format) -> None:
    """Raise if the file's first tag is that of a known format other than `expected`."""
    found = _markup_format(head_of(binary))
    if found is not None and found not in (expected, "unknown xml"):
        raise wrong_format(name, found, expected)


def wrong_format(name: str, found: Format, expected: Format) -> JaxmtError:
    """Return the error for a file in another format than expected. It says how to use that file."""
    expectation = f"where {_DESCRIPTIONS[expected]} is expected"
    match found:
        case "n-best":
            problem = "holds scores beside its translations"
            remedy = "Translate without n-best or JSON output."
        case "unknown xml":
            problem = "is XML, but neither TMX nor WMT's"
            remedy = "Save it as one sentence on each line."
        case "xliff":
            problem = "is XLIFF, which jaxmt doesn't read"
            remedy = (
                "Export it from your translation tool as TMX, and in a config write "
                f"{{tmx: FILE, {_CONFIG_KEYS['tmx']}}}."
            )
        case "sgml":
            problem = (
                f"has one language in the markup of IWSLT, NIST and WMT until 2020, {expectation}"
            )
            remedy = "Give a file for each language, as in {source: FILE, target: FILE}."
        case _:
            description = _DESCRIPTIONS["xml"] if found == "xml" else f"a {found.upper()} file"
            problem = f"is {description}, {expectation}"
            remedy = f"In a config, write {{{found}: {name}, {_CONFIG_KEYS[found]}}}."
    holds_both_languages = found in _CONFIG_KEYS or found == "xliff"
    if expected == "text" and holds_both_languages:
        remedy += " For a command, save the sentences of one language as a .txt file."
    return JaxmtError(f"{name} {problem}. {remedy}")
