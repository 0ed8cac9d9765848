"""Translation memories."""

import logging
from collections.abc import Iterator
from functools import cache

from jaxmt.config.data import Source
from jaxmt.data.files import open_bytes
from jaxmt.data.formats.xml import elements, text_of
from jaxmt.errors import JaxmtError

log = logging.getLogger(__name__)
_say_once = cache(log.warning)  # a corpus is read several times

_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_FORMATTING = ("bpt", "ept", "it", "ph", "ut")
"""These hold the codes of the document that a segment came from, not its words."""


def pairs(source: Source) -> Iterator[tuple[str, str]]:
    """A unit that lacks one of the languages is no pair."""
    name, wanted = str(source.tmx), [_code(str(side)) for side in (source.source, source.target)]
    languages, paired, unpaired = set[str](), 0, 0
    with open_bytes(name) as binary:
        for unit in elements(binary, name, "tu"):
            texts = [
                (_code(variant.get(_LANGUAGE) or variant.get("lang", "")), text_of(segment, _FORMATTING))
                for variant in unit.iterfind("{*}tuv")
                for segment in variant.iterfind("{*}seg")
            ]
            languages.update(language for language, _ in texts)
            first, second = (_choose(texts, language, f"{name}, line {unit.sourceline},") for language in wanted)
            if first is None or second is None:
                unpaired += 1
            else:
                paired += 1
                yield first, second
    found = ", ".join(sorted(languages)) or "none"
    if not paired:
        raise JaxmtError(f"{name} has no unit in both {source.source} and {source.target}. Its languages are: {found}.")
    lacking = f"{name}: {unpaired:,} of {paired + unpaired:,} units lack {source.source} or {source.target}."
    if unpaired > paired and not source.as_is:
        raise JaxmtError(f"{lacking} Its languages are: {found}. To take the pairs that it has, add as_is: true.")
    if unpaired:
        _say_once(lacking)


def _code(language: str) -> str:
    return language.strip().lower().replace("_", "-")


def _choose(texts: list[tuple[str, str]], wanted: str, place: str) -> str | None:
    """`en` also stands for `en-US`. Of alternative translations into one language, the first counts."""
    fitting = [(language, text) for language, text in texts if language == wanted]
    fitting = fitting or [(language, text) for language, text in texts if language.startswith(f"{wanted}-")]
    if len(regions := sorted({language for language, _ in fitting})) > 1:
        raise JaxmtError(f"{place} has both {' and '.join(regions)}. Name one of them in place of {wanted}.")
    return fitting[0][1] if fitting else None
