"""From a user's lines to ids, refusing those that a model could not read or be scored on."""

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
    """Clean and encode lines, and refuse one that is too long or lacks a tag that the model needs."""
    cleaned = [clean(line) for line in checked_lines(lines, side, first_line)]
    if side == "source":
        require_starts(tokenizer, cleaned, first_line)
    sentences = tokenizer.encode(cleaned, side)
    require_length(sentences, side, first_line)
    return sentences


def require_starts(tokenizer: Tokenizer, sources: Iterable[str], first_line: int = 1) -> None:
    """Refuse a source that doesn't start with the tag, language code or task that the model needs."""
    for number, line in enumerate(sources, first_line):
        problem = tokenizer.start_problem(line) if has_text(line) else None
        if problem:
            raise JaxmtError(f"The source on line {number} {problem}")


def require_length(sentences: Iterable[list[int]], side: Side, first_line: int = 1) -> None:
    for number, ids in enumerate(sentences, first_line):
        if len(ids) > limits.TOKENS[side]:
            raise JaxmtError(
                f"The {side} on line {number} has {len(ids)} tokens, and the limit is {limits.TOKENS[side]}. "
                "Split it into sentences, one on each line."
            )


def check_targets(tokenizer: Tokenizer, targets: Sequence[str]) -> None:
    """Refuse targets of which the vocabulary can't spell much, and warn if it can't spell a little."""
    encoded = encode_lines(tokenizer, targets, "target")
    require_spellable(tokenizer, targets, encoded)
    warn_of_unknown(tokenizer, targets, encoded, "target")
