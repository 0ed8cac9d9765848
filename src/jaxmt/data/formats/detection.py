"""Recognising a file's format, and saying how to give a file that came as another format."""

import re
from pathlib import Path
from typing import Any

from jaxmt.errors import JaxmtError
from jaxmt.system.storage import COMPRESSIONS

_HEAD_BYTES = 4096
_ROOT_TAG = re.compile(
    rb"[\x80-\xff]{0,3}\s*"  # a BOM
    rb"(?>(?:<!--.*?-->|<[?!][^>]*>)\s*)*+"  # comments and declarations
    rb"<(?:\w+:)?(\w+)",
    re.DOTALL,
)
_ROOTS = {
    **dict.fromkeys(("srcset", "refset", "tstset", "mteval"), "sgml"),
    "tmx": "tmx",
    "dataset": "xml",
    "xliff": "xliff",
}
_N_BEST = re.compile(rb'1\t-?\d+\.\d{4}\t|\{"line": 1, "source": ')
_SUFFIXES = {"csv": "csv", "tmx": "tmx", "jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl"}
_SPELLINGS = {
    "csv": "header: true, source: COLUMN, target: COLUMN",
    "tsv": "source: 1, target: 2",
    "jsonl": "source: KEY, target: KEY",
    "parquet": "source: COLUMN, target: COLUMN",
    "tmx": "source: LANGUAGE, target: LANGUAGE",
    "xml": "source: LANGUAGE, target: LANGUAGE",
}
_EXPECTED = {"text": "text with one sentence on each line", "tmx": "TMX", "xml": "WMT's XML"}


def head_of(binary: Any) -> bytes:
    """Return a file's first bytes, and leave them to be read."""
    return binary.peek(_HEAD_BYTES)[:_HEAD_BYTES]


def format_of(name: str, head: bytes) -> str:
    """Return a file's format, by its first bytes or else by its name. `xml` is WMT's."""
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    if _N_BEST.match(head):
        return "scored"
    markup = _markup_of(head)
    if markup:
        return markup
    suffixes = [suffix[1:] for suffix in Path(name.lower()).suffixes if suffix not in COMPRESSIONS]
    suffix = suffixes[-1] if suffixes else ""
    if suffix == "tsv" and b"\t" in head:
        return "tsv"
    return _SUFFIXES.get(suffix, "text")


def _markup_of(head: bytes) -> str | None:
    head = head.replace(b"\0", b"")  # UTF-16 has one beside every letter
    found = _ROOT_TAG.match(head)
    root = found[1].decode().lower() if found else ""
    if root in _ROOTS:
        return _ROOTS[root]
    if root in ("doc", "p", "seg") and b"<seg" in head.lower():
        return "sgml"
    return "unknown xml" if b"<?xml " in head[:16] else None


def refuse_other_markup(binary: Any, name: str, expected: str) -> None:
    """Raise if the file's first tag is that of a known format other than `expected`."""
    found = _markup_of(head_of(binary))
    if found not in (expected, "unknown xml", None):
        raise wrong_format(name, str(found), expected)


def wrong_format(name: str, found: str, expected: str) -> JaxmtError:
    """Return the error for a file of the format `found`, which says how to give that file."""
    where = f"where {_EXPECTED[expected]} is expected"
    match found:
        case "scored":
            problem = "holds scores beside its translations"
            remedy = "Translate without n-best or JSON output."
        case "unknown xml":
            problem = "is XML, but neither TMX nor WMT's"
            remedy = "Save it as one sentence on each line."
        case "xliff":
            problem = "is XLIFF, which jaxmt doesn't read"
            remedy = "Export it from your translation tool as TMX, and in a config write "
            remedy += f"{{tmx: FILE, {_SPELLINGS['tmx']}}}."
        case "sgml":
            problem = f"has one language in the markup of IWSLT, NIST and WMT until 2020, {where}"
            remedy = "Give a file for each language, as in {source: FILE, target: FILE}."
        case _:
            kind = _EXPECTED["xml"] if found == "xml" else f"a {found.upper()} file"
            problem = f"is {kind}, {where}"
            remedy = f"In a config, write {{{found}: {name}, {_SPELLINGS[found]}}}."
    if expected == "text" and found in (*_SPELLINGS, "xliff"):
        remedy += " For a command, save the sentences of one language as a .txt file."
    return JaxmtError(f"{name} {problem}. {remedy}")
