"""Finds text that a vocabulary from elsewhere can't spell. It would all become one unknown token."""

import logging
from collections.abc import Sequence

from jaxmt.data.text import clean
from jaxmt.data.tokenizing.base import Side, Tokenizer
from jaxmt.errors import JaxmtError, listed
from jaxmt.tokens import UNK

log = logging.getLogger(__name__)

MOST_UNKNOWN = 0.01
"""Past this share of the target tokens, a loss or perplexity says little about the text."""
NEW_VOCABULARY = (
    "train with train.new_vocabulary: true beside train.init_from, or with no tokenizer.pinned"
)


def describe_unknown(
    tokenizer: Tokenizer,
    lines: Sequence[str],
    encoded: Sequence[list[int]],
    side: Side,
    first_line: int = 1,
) -> str | None:
    """Name the lines and the characters that the vocabulary lacks, or return None if it has all."""
    found = {}
    for number, (line, ids) in enumerate(zip(lines, encoded, strict=True), first_line):
        if UNK in ids:
            found[number] = tokenizer.unknown_characters(clean(line), side)
    numbers = [str(number) for number, characters in found.items() if characters]
    if not numbers:
        return None
    characters = dict.fromkeys("".join(found.values()))
    place = "line" if len(numbers) == 1 else "lines"
    shown = listed(list(map(repr, characters)), most=20)
    return f"The model's vocabulary lacks {shown}, in the {side} on {place} {listed(numbers)}"


def warn_of_unknown(
    tokenizer: Tokenizer,
    lines: Sequence[str],
    encoded: Sequence[list[int]],
    side: Side,
    first_line: int = 1,
) -> None:
    """Log the lines and the characters that the vocabulary lacks."""
    finding = describe_unknown(tokenizer, lines, encoded, side, first_line)
    if finding:
        log.warning(f"{finding}. It reads them all as one unknown token, and can't write them.")


def require_spellable(
    tokenizer: Tokenizer, targets: Sequence[str], encoded: Sequence[list[int]]
) -> None:
    """Refuse targets of which too much is unknown. A model would score well by predicting just that."""
    unknown = sum(ids.count(UNK) for ids in encoded)
    tokens = sum(map(len, encoded))
    if unknown <= MOST_UNKNOWN * tokens:
        return
    finding = describe_unknown(tokenizer, targets, encoded, "target")
    if finding:
        raise JaxmtError(
            f"{finding}. That is {unknown / tokens:.1%} of the target tokens, and past {MOST_UNKNOWN:.0%} their "
            f"probability means little. Replace those characters or leave out those pairs; or {NEW_VOCABULARY}. "
            "For BLEU and chrF alone, use `translate` and then `compare`."
        )
