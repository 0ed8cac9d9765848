"""Files that hold one side's sentences, as plain text or in WMT's markup."""

from collections.abc import Iterator
from itertools import zip_longest

from jaxmt.config.data import Source
from jaxmt.data.files import decode_lines, file_name, open_bytes
from jaxmt.data.formats import sgml, wmt_xml
from jaxmt.data.formats.detection import format_of, head_of, wrong_format
from jaxmt.data.formats.segments import Role, require_one_version, require_same_place
from jaxmt.data.text import unequal_lengths
from jaxmt.system.paths import FilePath


def read_sentences(path: FilePath | None, encoding: str, role: Role) -> Iterator[str]:
    """Yield the sentences of a file, or of standard input if `path` is None.

    Sentences from markup are `Segment`s, and may belong to several references or systems.

    Raises:
        JaxmtError: If the file cannot be read, or is in a format that holds sentence pairs.
    """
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
    """Yield the sentence pairs of two parallel files.

    Raises:
        JaxmtError: If the files differ in length, or in the order of their documents.
    """
    source_file = str(source.source)
    target_file = str(source.target)
    sources = read_sentences(source_file, source.encoding.source, "source")
    targets = read_sentences(target_file, source.encoding.target, "reference")
    both = zip_longest(
        require_one_version(sources, source_file), require_one_version(targets, target_file)
    )
    for pairs_read, (source_line, target_line) in enumerate(both):
        if source_line is None or target_line is None:
            longer_count = pairs_read + 1 + sum(1 for _ in both)
            source_count = pairs_read if source_line is None else longer_count
            target_count = pairs_read if target_line is None else longer_count
            raise unequal_lengths([(source_file, source_count), (target_file, target_count)])
        require_same_place(source_line, target_line, source_file, target_file)
        yield source_line, target_line
