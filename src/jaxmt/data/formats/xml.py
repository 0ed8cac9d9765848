"""Streaming an XML file, for TMX and WMT's XML. No DTD, entity or URL is ever loaded."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from io import BufferedReader
from typing import TYPE_CHECKING

from jaxmt import limits
from jaxmt.data.files import line_too_long
from jaxmt.errors import JaxmtError

if TYPE_CHECKING:
    from lxml.etree import Element, XMLSyntaxError


def elements(binary: BufferedReader, name: str, tag: str) -> Iterator[Element]:
    """Yield each element with this tag, in any namespace.

    To save memory, an element is emptied as soon as the next one is asked for.

    Raises:
        JaxmtError: If the file is not well-formed, or uses an entity that it defines itself.
    """
    from lxml import etree

    try:
        events = etree.iterparse(
            binary,
            tag="{*}" + tag,
            remove_comments=True,
            remove_pis=True,
            resolve_entities=False,
            load_dtd=False,
            no_network=True,
        )
        for _, element in events:
            entity = next(element.iter(etree.Entity), None)
            if entity is not None:
                raise JaxmtError(
                    f"{name}, line {element.sourceline}, uses the entity {entity.text}, which is "
                    "not loaded. Write the text itself in its place."
                )
            yield element
            _discard(element)
    except etree.XMLSyntaxError as error:
        raise JaxmtError(_explain_syntax_error(error, name)) from None


def _discard(element: Element) -> None:
    """Empty an element, and delete the siblings before it."""
    element.clear()
    while element.getprevious() is not None:
        del element.getparent()[0]


def _explain_syntax_error(error: XMLSyntaxError, name: str) -> str:
    """Return the cause of a syntax error and its remedy. libxml2's own words seldom say either."""
    from lxml.etree import ErrorTypes

    if error.msg == "no element found":
        return f"{name} is empty. Export or download it again."
    forbidden = re.search(r"invalid (?:xml)?Char value (\d+)", error.msg)
    if forbidden:
        code = int(forbidden[1])
        return (
            f"{name}, line {error.lineno}, holds the character U+{code:04X}, which XML forbids, "
            f"even as &#x{code:X}; or &#{code};. Replace it throughout the file with a space, "
            "or with the sign that it stood for."
        )
    match error.code:
        case ErrorTypes.ERR_UNDECLARED_ENTITY | ErrorTypes.ERR_ENTITYREF_SEMICOL_MISSING:
            remedy = "Write a bare & as &amp;, and an entity of HTML as the character itself."
        case ErrorTypes.ERR_NAME_REQUIRED:
            remedy = "Write a bare & as &amp;, and a bare < as &lt;."
        case ErrorTypes.ERR_CDATA_NOT_FINISHED:
            remedy = "End that CDATA section, or take the control character out of it."
        case ErrorTypes.ERR_TAG_NOT_FINISHED:
            remedy = "The file ends before its markup does. Copy or download it again."
        case _:
            remedy = "Mend it there, and check the encoding in its first line."
    return f"{name} is not well-formed XML: {error.msg}. {remedy}"


def text_of(element: Element, replacement: Callable[[Element], str | None] | None = None) -> str:
    """Return an element's text, without its tags or the line breaks of pretty-printing.

    Args:
        element: A segment.
        replacement: Gives the text that stands for an inner element, or None to keep its own.

    Raises:
        JaxmtError: If the text is longer than a line may be.
    """
    lines = [line.strip() for line in _all_text(element, replacement).split("\n")]
    text = " ".join(line for line in lines if line)
    if len(text) > limits.LINE_CHARACTERS:
        raise line_too_long(f"The segment at line {element.sourceline}")
    return text


def _all_text(element: Element, replacement: Callable[[Element], str | None] | None) -> str:
    """Return the text of an element and of all the elements in it."""
    if replacement is not None:
        replaced = replacement(element)
        if replaced is not None:
            return replaced
    parts = [element.text or ""]
    for child in element:
        parts.append(_all_text(child, replacement))
        parts.append(child.tail or "")
    return "".join(parts)
