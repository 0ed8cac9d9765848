"""Translation memories."""

import html
import logging
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from jaxmt.config.data import Source
from jaxmt.data.files import open_bytes
from jaxmt.data.formats.detection import refuse_other_markup
from jaxmt.data.formats.xml import elements, text_of
from jaxmt.errors import JaxmtError

log = logging.getLogger(__name__)
_say_once = cache(log.warning)  # a corpus is read several times

_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_FORMATTING = ("bpt", "ept", "it", "ph", "ut")
"""These hold the codes of the document that a segment came from, not its words."""
_SPACE_TYPE = re.compile(r"(x-)?(lb|pb|cb|br|(line-?|page-?)?break|newline|tab|space|nbsp)", re.I)
"""TMX's own types for a line, page or column break, and the types that tools add."""
_SPACE_CODE = re.compile(
    r"""
    </?(\w+:)?(br|cr|p?tab|line-break|hr|p|div|li|t[dhr]|h[1-6])[\s/>]  # HTML and office documents
    | <text:s[\s/>]                                                     # OpenDocument's space
    | \bval="\s+"                                                       # memoQ's character
    | \\(tab|line|par|page|e[mn]space)(?![a-z]) | \\~                   # RTF
    | ^(\s|\\[nrt])+$                                                   # as itself, or escaped
    """,
    re.IGNORECASE | re.VERBOSE,
)


def pairs(source: Source) -> Iterator[tuple[str, str]]:
    """A unit that lacks one of the languages is no pair."""
    name, wanted = str(source.tmx), [_code(str(side)) for side in (source.source, source.target)]
    languages, paired, unpaired = set[str](), 0, 0
    with open_bytes(name) as binary:
        refuse_other_markup(binary, name, "tmx")
        for unit in elements(binary, name, "tu"):
            texts = [
                (
                    _code(variant.get(_LANGUAGE) or variant.get("lang", "")),
                    text_of(segment, _in_place_of),
                )
                for variant in unit.iterfind("{*}tuv")
                for segment in variant.iterfind("{*}seg")
            ]
            languages.update(language for language, _ in texts)
            first, second = (
                _choose(texts, language, f"{name}, line {unit.sourceline},") for language in wanted
            )
            if first is None or second is None:
                unpaired += 1
            else:
                paired += 1
                yield first, second
    found = ", ".join(sorted(languages)) or "none"
    if not paired:
        raise JaxmtError(
            f"{name} has no unit in both {source.source} and {source.target}. Its languages are: {found}."
        )
    lacking = f"{name}: {unpaired:,} of {paired + unpaired:,} units lack {source.source} or {source.target}."
    if unpaired > paired and not source.as_is:
        raise JaxmtError(
            f"{lacking} Its languages are: {found}. To take the pairs that it has, add as_is: true."
        )
    if unpaired:
        _say_once(lacking)


def _in_place_of(node: Any) -> str | None:
    """Return what a formatting element leaves in the text, or None if this is another element.

    A tab, a break or a space separates words. Any other code may lie within a word, as in H₂O.
    """
    if node.tag.rpartition("}")[2] not in _FORMATTING:
        return None
    code = html.unescape(node.text or "")
    if _SPACE_TYPE.fullmatch(node.get("type", "")) or _SPACE_CODE.search(code):
        return "\n"  # `text_of` makes one space of this and any spaces beside it
    return ""


def _code(language: str) -> str:
    return language.strip().lower().replace("_", "-")


def _choose(texts: list[tuple[str, str]], wanted: str, place: str) -> str | None:
    """`en` also stands for `en-US`. Of alternative translations into one language, the first counts."""
    fitting = [(language, text) for language, text in texts if language == wanted]
    fitting = fitting or [
        (language, text) for language, text in texts if language.startswith(f"{wanted}-")
    ]
    if len(regions := sorted({language for language, _ in fitting})) > 1:
        raise JaxmtError(
            f"{place} has both {' and '.join(regions)}. Name one of them in place of {wanted}."
        )
    return fitting[0][1] if fitting else None
