"""The SGML of WMT until 2020, and of NIST and IWSLT.

No parser reads it right: its segments hold bare `&` and `<`, which XML parsers refuse and HTML parsers drop.
So it is matched line by line, as its own scoring script does.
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
    where: dict[str, str] = {}
    text: str | None = None  # of the open segment
    open_sets = 0
    for number, line in enumerate(lines, 1):
        for index, part in enumerate(_TAG.split(line.strip() + " ")):
            if index % 2 == 0:
                text = None if text is None else text + part
                continue
            tag = part.lower()
            if (text is not None) != tag.startswith("</seg"):
                raise JaxmtError(
                    f"{name}, line {number}: a <seg> and its </seg> don't pair up. Mend the markup."
                )
            where |= {key.lower(): "".join(values) for key, *values in _ATTRIBUTE.findall(part)}
            open_sets += (-1 if tag.startswith("</") else 1) * (tag.lstrip("</")[3:6] == "set")
            if tag.startswith("<seg") and not tag.endswith("/>"):
                text = ""
            elif tag.startswith(("<seg", "</seg")):
                yield _segment(text or "", where)
                text = None
        if text and len(text) > limits.LINE_CHARACTERS:
            raise line_too_long(f"The segment at {name}, line {number},")
    if open_sets or text is not None:
        raise JaxmtError(f"{name} ends before its markup does. Copy or download it again.")


def _segment(text: str, where: dict[str, str]) -> Segment:
    place = f"segment {where.get('id')} of document {where.get('docid')}"
    version = where.get("refid") or where.get("sysid", "")
    return Segment(_ENTITY.sub(lambda entity: html.unescape(entity[0]), text), place, version)
