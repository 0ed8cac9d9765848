"""A file with one side's sentences: plain text, or WMT's markup around it."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from jaxmt.config.data import Source
from jaxmt.data.files import decode_lines, file_name, open_bytes
from jaxmt.data.formats import sgml, wmt_xml
from jaxmt.data.formats.segments import Role, one_version, require_same_place
from jaxmt.data.text import unequal_lengths
from jaxmt.errors import JaxmtError
from jaxmt.system.storage import COMPRESSIONS, FilePath

_ROOT_TAG = re.compile(rb"[\x80-\xff]{0,3}\s*(?>(?:<!--.*?-->|<[?!][^>]*>)\s*)*+<(\w+)", re.DOTALL)
_N_BEST = re.compile(rb'1\t-?\d+\.\d{4}\t|\{"line": 1, "source": ')
_SUFFIXES = {"csv": "csv", "tmx": "tmx", "jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl"}
_SPELLINGS = {
    "csv": "header: true, source: COLUMN, target: COLUMN",
    "tsv": "source: 1, target: 2",
    "jsonl": "source: KEY, target: KEY",
    "parquet": "source: COLUMN, target: COLUMN",
    "tmx": "source: LANGUAGE, target: LANGUAGE",
}


def sentences(path: FilePath | None, encoding: str, role: Role) -> Iterator[str]:
    """Those of a file or of standard input. From markup they are `Segment`s, of any number of versions."""
    name = file_name(path)
    with open_bytes(path) as binary:
        match _format_of(name, binary.peek(4096)[:4096]):
            case "text":
                yield from decode_lines(binary, name, encoding)
            case "sgml":
                yield from sgml.segments(decode_lines(binary, name, encoding), name)
            case "wmt":
                yield from wmt_xml.segments(binary, name, role)
            case "scored":
                raise JaxmtError(
                    f"{name} holds scores beside its translations. Translate without n-best or JSON output."
                )
            case "xml":
                raise JaxmtError(f"{name} is XML, but neither TMX nor WMT's. Save it as one sentence on each line.")
            case key:
                raise JaxmtError(
                    f"{name} is a {key.upper()} file, where text with one sentence on each line is expected. "
                    f"In a config, write {{{key}: {name}, {_SPELLINGS[key]}}}. "
                    "For a command, save the sentences of one language as a .txt file."
                )


def _format_of(name: str, head: bytes) -> str:
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    if _N_BEST.match(head):
        return "scored"
    markup = head.replace(b"\0", b"")  # UTF-16 has one beside every letter
    root = found[1].decode().lower() if (found := _ROOT_TAG.match(markup)) else ""
    if root in ("srcset", "refset", "tstset", "mteval") or (root in ("doc", "p", "seg") and b"<seg" in markup.lower()):
        return "sgml"
    if root in ("tmx", "dataset") or b"<?xml " in markup[:16]:
        return {"tmx": "tmx", "dataset": "wmt"}.get(root, "xml")
    suffixes = [suffix[1:] for suffix in Path(name.lower()).suffixes if suffix not in COMPRESSIONS]
    suffix = suffixes[-1] if suffixes else ""
    return "tsv" if suffix == "tsv" and b"\t" in head else _SUFFIXES.get(suffix, "text")


def pairs(source: Source) -> Iterator[tuple[str, str]]:
    names = str(source.source), str(source.target)
    sides = zip_longest(
        one_version(sentences(names[0], source.encoding.source, "source"), names[0]),
        one_version(sentences(names[1], source.encoding.target, "reference"), names[1]),
    )
    for shared, (first, second) in enumerate(sides):
        if first is None or second is None:
            longer = shared + 1 + sum(1 for _ in sides)
            raise unequal_lengths(zip(names, (shared, longer) if first is None else (longer, shared), strict=True))
        require_same_place(first, second, *names)
        yield first, second
