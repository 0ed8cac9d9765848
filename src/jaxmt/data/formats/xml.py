"""What the XML formats share. No DTD, entity or network address is ever loaded."""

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
        for _, element in etree.iterparse(binary, tag=f"{{*}}{tag}", remove_comments=True, remove_pis=True, **closed):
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
        raise JaxmtError(
            f"{name} is not well-formed XML: {error.msg}. Mend it there, and check the encoding in its first line."
        ) from None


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
