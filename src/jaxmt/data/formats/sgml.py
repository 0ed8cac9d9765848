"""The SGML test sets of WMT until 2020, and of NIST and IWSLT.

Their segments hold bare `&` and `<`, which XML parsers refuse and HTML parsers drop. So the tags
are matched line by line, as the format's own scoring script does.
"""

import html
import re
from collections.abc import Iterable, Iterator

from jaxmt import limits
from jaxmt.data.files import line_too_long
from jaxmt.data.formats.segments import Segment
from jaxmt.errors import JaxmtError

_TAG = re.compile(r"(</?(?:seg|doc|srcset|refset|tstset)\b[^<>]*>)", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\b(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s/>]+))""")
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9A-Fa-f]{1,6});")


def segments(lines: Iterable[str], name: str) -> Iterator[Segment]:
    """Yield the segments of an SGML file.

    Raises:
        JaxmtError: If its tags don't pair up, or a segment is too long.
    """
    parser = _Parser()
    for number, line in enumerate(lines, start=1):
        yield from parser.read_line(line, f"{name}, line {number}")
    if not parser.is_complete:
        raise JaxmtError(f"{name} ends before its markup does. Copy or download it again.")


class _Parser:
    """Tracks the open tags from one line to the next."""

    def __init__(self) -> None:
        self._attributes: dict[str, str] = {}  # the latest value of each, from any tag
        self._text: str | None = None  # of the open segment, or None between segments
        self._open_sets = 0

    @property
    def is_complete(self) -> bool:
        """Return whether every segment and set so far has been closed."""
        return self._open_sets == 0 and self._text is None

    def read_line(self, line: str, place: str) -> Iterator[Segment]:
        """Yield the segments that end on this line."""
        # A segment may go on in the next line, so the line break becomes a space.
        parts = _TAG.split(line.strip() + " ")
        for index, part in enumerate(parts):
            is_tag = index % 2 == 1  # The parts are text, tag, text, and so on.
            if is_tag:
                yield from self._read_tag(part, place)
            elif self._text is not None:
                self._text += part
        if self._text is not None and len(self._text) > limits.LINE_CHARACTERS:
            raise line_too_long(f"The segment at {place},")

    def _read_tag(self, written_tag: str, place: str) -> Iterator[Segment]:
        """Yield the segment that this tag ends, if it ends one."""
        tag = written_tag.lower()
        is_in_segment = self._text is not None
        if is_in_segment != tag.startswith("</seg"):
            raise JaxmtError(f"{place}: a <seg> and its </seg> don't pair up. Mend the markup.")
        for key, double_quoted, single_quoted, bare in _ATTRIBUTE.findall(written_tag):
            self._attributes[key.lower()] = double_quoted + single_quoted + bare

        if tag.startswith(("<srcset", "<refset", "<tstset")):
            self._open_sets += 1
        elif tag.startswith(("</srcset", "</refset", "</tstset")):
            self._open_sets -= 1
        elif tag.startswith("<seg") and not tag.endswith("/>"):
            self._text = ""
        elif tag.startswith(("<seg", "</seg")):
            yield self._segment()
            self._text = None

    def _segment(self) -> Segment:
        """Return the segment that has just ended. `<seg/>` gives an empty one."""
        attributes = self._attributes
        place = f"segment {attributes.get('id')} of document {attributes.get('docid')}"
        version = attributes.get("refid") or attributes.get("sysid", "")
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), self._text or "")
        return Segment(text, place, version)
