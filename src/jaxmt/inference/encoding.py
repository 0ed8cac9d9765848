"""Turns a user's lines into ids, and refuses those that a model could not read or be scored on."""

from collections.abc import Iterable, Sequence

from jaxmt import limits
from jaxmt.data.inputs import checked_lines
from jaxmt.data.text import clean, has_text
from jaxmt.data.tokenizing.base import Side, Tokenizer
from jaxmt.data.unknown_characters import require_spellable, warn_of_unknown
from jaxmt.errors import JaxmtError


def encode_lines(
    tokenizer: Tokenizer, lines: Sequence[str], side: Side, first_line: int = 1
) -> list[list[int]]:
    """Clean and encode lines, and refuse one that is too long or lacks a required tag."""
    cleaned = [clean(line) for line in checked_lines(lines, side, first_line)]
    if side == "source":
        require_starts(tokenizer, cleaned, first_line)
    sentences = tokenizer.encode(cleaned, side)
    require_length(sentences, side, first_line)
    return sentences


def is_blank(tokenizer: Tokenizer, source: str) -> bool:
    """Return whether a source has nothing visible after its prefix and tag."""
    _, text = tokenizer.split_start(clean(source))
    return not has_text(text)


def require_starts(tokenizer: Tokenizer, sources: Iterable[str], first_line: int = 1) -> None:
    """Refuse a source that doesn't start with the tag, language code or task that is required."""
    for number, line in enumerate(sources, first_line):
        if not has_text(line):
            continue
        problem = tokenizer.start_problem(line)
        if problem:
            raise JaxmtError(f"The source on line {number} {problem}")


def require_length(sentences: Iterable[list[int]], side: Side, first_line: int = 1) -> None:
    """Refuse a sentence with more tokens than the limit, because no line is ever cut."""
    limit = limits.TOKENS[side]
    for number, ids in enumerate(sentences, first_line):
        if len(ids) > limit:
            raise JaxmtError(
                f"The {side} on line {number} has {len(ids)} tokens, and the limit is {limit}. "
                "Split it into sentences, one on each line."
            )


def check_sources(
    tokenizer: Tokenizer, sources: Sequence[str], first_line: int = 1
) -> list[list[int]]:
    """Return the sources' ids, and warn of any characters that the vocabulary lacks."""
    encoded = encode_lines(tokenizer, sources, "source", first_line)
    warn_of_unknown(tokenizer, sources, encoded, "source", first_line)
    return encoded


def check_targets(tokenizer: Tokenizer, targets: Sequence[str]) -> None:
    """Refuse targets with many characters that the vocabulary lacks, and warn of a few."""
    encoded = encode_lines(tokenizer, targets, "target")
    require_spellable(tokenizer, targets, encoded)
    warn_of_unknown(tokenizer, targets, encoded, "target")
