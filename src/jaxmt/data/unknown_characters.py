"""Finds characters that an imported or pinned vocabulary lacks, and so reads as unknown."""

import logging
from collections.abc import Sequence

from jaxmt.data.text import clean
from jaxmt.data.tokenizing.base import Side, Tokenizer
from jaxmt.errors import JaxmtError, listed
from jaxmt.tokens import UNK

log = logging.getLogger(__name__)

MAX_UNKNOWN_SHARE = 0.01
"""Past this share of the target tokens, a loss or perplexity says little about the text."""
NEW_VOCABULARY = (
    "train with tokenizer.new_characters: true or train.new_vocabulary: true beside "
    "train.init_from, or with no tokenizer.pinned"
)


def describe_unknown(
    tokenizer: Tokenizer,
    lines: Sequence[str],
    encoded: Sequence[list[int]],
    side: Side,
    first_line: int = 1,
) -> str | None:
    """Name the characters that the vocabulary lacks and their lines, or return None for none."""
    line_numbers = []
    characters: list[str] = []
    for number, (line, ids) in enumerate(zip(lines, encoded, strict=True), first_line):
        if UNK not in ids:
            continue
        unknown = tokenizer.unknown_characters(clean(line), side)
        if unknown:
            line_numbers.append(str(number))
            characters.extend(unknown)
    if not line_numbers:
        return None
    quoted = [repr(character) for character in dict.fromkeys(characters)]
    noun = "line" if len(line_numbers) == 1 else "lines"
    return (
        f"The model's vocabulary lacks {listed(quoted, most=20)}, "
        f"in the {side} on {noun} {listed(line_numbers)}"
    )


def warn_of_unknown(
    tokenizer: Tokenizer,
    lines: Sequence[str],
    encoded: Sequence[list[int]],
    side: Side,
    first_line: int = 1,
) -> None:
    """Log the characters that the vocabulary lacks, and their lines."""
    finding = describe_unknown(tokenizer, lines, encoded, side, first_line)
    if finding:
        log.warning(f"{finding}. It reads them all as one unknown token, and can't write them.")


def require_spellable(
    tokenizer: Tokenizer, targets: Sequence[str], encoded: Sequence[list[int]]
) -> None:
    """Refuse targets with too many unknown characters.

    A model would score well on them just by predicting the unknown token.
    """
    unknown = sum(ids.count(UNK) for ids in encoded)
    tokens = sum(len(ids) for ids in encoded)
    if unknown <= MAX_UNKNOWN_SHARE * tokens:
        return
    finding = describe_unknown(tokenizer, targets, encoded, "target")
    if finding:
        raise JaxmtError(
            f"{finding}. That is {unknown / tokens:.1%} of the target tokens, and past "
            f"{MAX_UNKNOWN_SHARE:.0%} their probability means little. Replace those characters or "
            f"leave out those pairs; or {NEW_VOCABULARY}. "
            "For BLEU and chrF alone, use `translate` and then `compare`."
        )
