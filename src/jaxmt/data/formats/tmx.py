"""Translation memories in TMX. Each *unit* (`<tu>`) holds one sentence in several languages."""

from __future__ import annotations

import html
import logging
import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from jaxmt.config.data import Source
from jaxmt.data.files import open_bytes
from jaxmt.data.formats.detection import refuse_other_markup
from jaxmt.data.formats.xml import elements, text_of
from jaxmt.errors import JaxmtError

if TYPE_CHECKING:
    from lxml.etree import Element

log = logging.getLogger(__name__)
_warn_once = cache(log.warning)  # A corpus is read several times.

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_FORMATTING_TAGS = ("bpt", "ept", "it", "ph", "ut")
"""These hold the formatting codes of the document that a segment came from, not its words."""
_SPACE_TYPE = re.compile(
    r"(x-)?(lb|pb|cb|br|(line-?|page-?)?break|newline|tab|space|nbsp)", re.IGNORECASE
)
"""This matches TMX's types for a line, page or column break, and the like from other tools."""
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
    """Yield the pair of each unit that has both languages.

    Raises:
        JaxmtError: If the file is not TMX, a language is ambiguous, or most units lack a language.
    """
    name = str(source.tmx)
    source_language = _normalize_language(str(source.source))
    target_language = _normalize_language(str(source.target))
    languages: set[str] = set()
    paired = 0
    unpaired = 0
    with open_bytes(name) as binary:
        refuse_other_markup(binary, name, "tmx")
        for unit in elements(binary, name, "tu"):
            texts = _texts_by_language(unit)
            languages.update(texts)
            place = f"{name}, line {unit.sourceline},"
            source_text = _text_in(source_language, texts, place)
            target_text = _text_in(target_language, texts, place)
            if source_text is None or target_text is None:
                unpaired += 1
            else:
                paired += 1
                yield source_text, target_text
    _check_unpaired(source, paired, unpaired, languages)


def _check_unpaired(source: Source, paired: int, unpaired: int, languages: set[str]) -> None:
    """Warn if some units lack a language, and raise if most do: its code is probably wrong."""
    listed = ", ".join(sorted(languages)) or "none"
    if paired == 0:
        raise JaxmtError(
            f"{source.tmx} has no unit in both {source.source} and {source.target}. "
            f"Its languages are: {listed}."
        )
    finding = (
        f"{source.tmx}: {unpaired:,} of {paired + unpaired:,} units "
        f"lack {source.source} or {source.target}."
    )
    if unpaired > paired and not source.as_is:
        raise JaxmtError(
            f"{finding} Its languages are: {listed}. "
            "To take the pairs that it has, add as_is: true."
        )
    if unpaired:
        _warn_once(finding)


def _texts_by_language(unit: Element) -> dict[str, str]:
    """Return a unit's text in each language. Of alternative translations, the first counts."""
    texts: dict[str, str] = {}
    for variant in unit.iterfind("{*}tuv"):
        language = _normalize_language(variant.get(_XML_LANG) or variant.get("lang", ""))
        for segment in variant.iterfind("{*}seg"):
            texts.setdefault(language, text_of(segment, _replace_formatting))
    return texts


def _text_in(language: str, texts: dict[str, str], place: str) -> str | None:
    """Return a unit's text in a language, or None. Without an exact match, `en` finds `en-US`."""
    if language in texts:
        return texts[language]
    regional = sorted(code for code in texts if code.startswith(f"{language}-"))
    if len(regional) > 1:
        raise JaxmtError(
            f"{place} has both {' and '.join(regional)}. Name one of them in place of {language}."
        )
    return texts[regional[0]] if regional else None


def _replace_formatting(element: Element) -> str | None:
    """Return what a formatting element leaves in the text, or None if this is another element.

    A tab, a break or a space separates words. Any other code may lie within a word, as in H₂O.
    """
    tag_without_namespace = element.tag.rpartition("}")[2]
    if tag_without_namespace not in _FORMATTING_TAGS:
        return None
    code = html.unescape(element.text or "")
    if _SPACE_TYPE.fullmatch(element.get("type", "")) or _SPACE_CODE.search(code):
        return "\n"  # `text_of` makes one space of this and any spaces beside it.
    return ""


def _normalize_language(code: str) -> str:
    """Return a language code in one form, such as `en-us` for `en_US`."""
    return code.strip().lower().replace("_", "-")
