"""A file with one side's sentences: plain text, or WMT's markup around it."""

from collections.abc import Iterator
from itertools import zip_longest

from jaxmt.config.data import Source
from jaxmt.data.files import decode_lines, file_name, open_bytes
from jaxmt.data.formats import sgml, wmt_xml
from jaxmt.data.formats.detection import format_of, head_of, wrong_format
from jaxmt.data.formats.segments import Role, require_one_version, require_same_place
from jaxmt.data.text import unequal_lengths
from jaxmt.system.storage import FilePath


def read_sentences(path: FilePath | None, encoding: str, role: Role) -> Iterator[str]:
    """Those of a file or of standard input. From markup they are `Segment`s, of any number of versions."""
    name = file_name(path)
    with open_bytes(path) as binary:
        match format_of(name, head_of(binary)):
            case "text":
                yield from decode_lines(binary, name, encoding)
            case "sgml":
                yield from sgml.segments(decode_lines(binary, name, encoding), name)
            case "xml":
                yield from wmt_xml.segments(binary, name, role)
            case other:
                raise wrong_format(name, other, "text")


def pairs(source: Source) -> Iterator[tuple[str, str]]:
    names = str(source.source), str(source.target)
    sides = zip_longest(
        require_one_version(read_sentences(names[0], source.encoding.source, "source"), names[0]),
        require_one_version(read_sentences(names[1], source.encoding.target, "reference"), names[1]),
    )
    for shared, (first, second) in enumerate(sides):
        if first is None or second is None:
            longer = shared + 1 + sum(1 for _ in sides)
            raise unequal_lengths(
                zip(names, (shared, longer) if first is None else (longer, shared), strict=True)
            )
        require_same_place(first, second, *names)
        yield first, second


sentences = read_sentences  # TRANSITIONAL
