"""Applies `to` and `from_` to a caller's lines, and finds the direction of each line."""

import logging
from collections.abc import Sequence

from jaxmt.config.languages import Direction
from jaxmt.data.inputs import checked_lines
from jaxmt.data.tokenizing.base import Side, Tokenizer

log = logging.getLogger(__name__)


def mark_sources(
    tokenizer: Tokenizer,
    lines: Sequence[str],
    to: str | None,
    from_: str | None,
    first_line: int = 1,
) -> list[str]:
    """Check a caller's lines and languages, and return the lines as the model reads them."""
    return tokenizer.mark(checked_lines(lines, "source", first_line), to, from_)


def mark_for_each(
    tokenizers: Sequence[Tokenizer], lines: Sequence[str], to: str | None, from_: str | None
) -> list[list[str]]:
    """Return the lines as each of several models reads them.

    A model whose languages have no names gets none, so that it can stand beside one that needs
    them. A language that none of the models could check is refused.
    """

    def language_for(tokenizer: Tokenizer, side: Side, language: str | None) -> str | None:
        others_have_names = any(other.languages(side) for other in tokenizers)
        return language if tokenizer.languages(side) or not others_have_names else None

    marked = []
    for tokenizer in tokenizers:
        target = language_for(tokenizer, "target", to)
        source = language_for(tokenizer, "source", from_)
        marked.append(mark_sources(tokenizer, lines, target, source))
    return marked


def directions_of(
    tokenizer: Tokenizer, marked: Sequence[str], to: str | None, from_: str | None
) -> list[str] | None:
    """Return each marked line's direction, or None if the model has just one or any is unknown."""
    if len(tokenizer.tags.directions) < 2 and not tokenizer.language_tokens("target"):
        return None
    starts = [tuple(tokenizer.split_start(line)[0]) for line in marked]
    by_start = {start: _direction(tokenizer, start, to, from_) for start in set(starts)}
    if None not in by_start.values():
        return [str(by_start[start]) for start in starts]
    if len({_language_in(tokenizer, start, "target") for start in by_start} - {None}) > 1:
        log.warning(
            "The lines ask for several target languages, and are scored as one set. For a score "
            "of each, evaluate one direction at a time, with `to` and `from_` (--to, --from)."
        )
    return None


def _direction(
    tokenizer: Tokenizer, start: Sequence[str], to: str | None, from_: str | None
) -> Direction | None:
    """Return the direction that is named, or else the only trained one that fits what is named."""
    target = to or _language_in(tokenizer, start, "target")
    source = from_ or _language_in(tokenizer, start, "source")
    if source and target:
        return Direction(source, target)
    fitting = [each for each in tokenizer.tags.directions if each.fits(target, source)]
    return fitting[0] if len(fitting) == 1 else None


def _language_in(tokenizer: Tokenizer, start: Sequence[str], side: Side) -> str | None:
    """Return the language whose token stands in a line's start. The target's comes first."""
    languages = {token: name for name, token in tokenizer.language_tokens(side).items()}
    parts = start if side == "target" else reversed(start)
    return next((languages[part] for part in parts if part in languages), None)
