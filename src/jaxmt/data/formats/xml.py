"""What the XML formats share. No DTD, entity or network address is ever loaded."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from jaxmt import limits
from jaxmt.data.files import line_too_long
from jaxmt.errors import JaxmtError


def elements(binary: Any, name: str, tag: str) -> Iterator[Any]:
    """Each element with this tag, in any namespace. It is emptied once the next is asked for."""
    from lxml import etree

    closed = {"resolve_entities": False, "load_dtd": False, "no_network": True}
    try:
        for _, element in etree.iterparse(
            binary, tag=f"{{*}}{tag}", remove_comments=True, remove_pis=True, **closed
        ):
            if (entity := next(element.iter(etree.Entity), None)) is not None:
                raise JaxmtError(
                    f"{name}, line {element.sourceline}, uses the entity {entity.text}, which is not loaded. "
                    "Write the text itself in its place."
                )
            yield element
            element.clear()
            while element.getprevious() is not None:
                del element.getparent()[0]
    except etree.XMLSyntaxError as error:
        raise JaxmtError(_explanation(error, name)) from None


def _explanation(error: Any, name: str) -> str:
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


def text_of(element: Any, replacement: Callable[[Any], str | None] = lambda node: None) -> str:
    """Return an element's text, without its tags or the line breaks of pretty-printing.

    Args:
        element: A segment.
        replacement: Gives the text that stands for an inner element, or None to keep its own.

    Raises:
        JaxmtError: If the text is longer than a line may be.
    """

    def gather(node: Any) -> str:
        replaced = replacement(node)
        if replaced is not None:
            return replaced
        return (node.text or "") + "".join(gather(child) + (child.tail or "") for child in node)

    text = " ".join(part.strip() for part in gather(element).split("\n") if part.strip())
    if len(text) > limits.LINE_CHARACTERS:
        raise line_too_long(f"The segment at line {element.sourceline}")
    return text
