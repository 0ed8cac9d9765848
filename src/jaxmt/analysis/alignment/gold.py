"""Human word alignments, and scores against them (Och and Ney 2003)."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from jaxmt.analysis.alignment.links import Links
from jaxmt.errors import JaxmtError

log = logging.getLogger(__name__)

CLEARLY_BETTER_AER = 15

Sizes = Sequence[tuple[int, int]]
"""The number of source and of target words in each pair."""


class Gold(NamedTuple):
    sure: list[Links]
    possible: list[Links]
    """Includes the sure links."""
    base: int
    """The number that the file gave to a first word. The links here count from 0."""


def read_gold(
    lines: Sequence[str], name: str, sizes: Sizes, base: int | None = None, swapped: bool = False
) -> Gold:
    """`i-j` is a sure link, and `ipj` or `i?j` a possible one. With `swapped`, the target's index comes first."""
    sure, possible = [], []
    for number, line in enumerate(lines, 1):
        marked = [_link(text, f"{name}, line {number},", swapped) for text in line.split()]
        sure.append({link for link, is_sure in marked if is_sure})
        possible.append({link for link, _ in marked})
    if not any(sure):
        raise JaxmtError(f"{name} has no sure links (i-j), so recall and AER are undefined.")
    base = _settle_base(possible, name, sizes, base)
    sure, possible = (
        [{(i - base, j - base) for i, j in links} for links in kind] for kind in (sure, possible)
    )
    return Gold(sure, possible, base)


def _link(text: str, place: str, swapped: bool) -> tuple[tuple[int, int], bool]:
    if not (match := re.fullmatch(r"([0-9]{1,9})([-pP?])([0-9]{1,9})", text)):
        raise JaxmtError(
            f"{place} has '{text}', which is not a link. Write i-j for sure links and ipj for possible."
        )
    first, second = int(match[1]), int(match[3])
    return (second, first) if swapped else (first, second), match[2] == "-"


def _settle_base(gold: list[Links], name: str, sizes: Sizes, given: int | None) -> int:
    """The base under which every link lands on a word. It is never guessed."""
    if given not in (None, 0, 1):
        raise JaxmtError(f"`gold_base` (--gold-base) is 0 or 1, not {given}.")
    misfits = {base: _misfit(gold, sizes, base) for base in (0, 1)}
    fitting = [base for base in (0, 1) if not misfits[base]]
    if given in fitting or (given is None and len(fitting) == 1):
        return fitting[0] if given is None else given
    if len(fitting) == 2:
        raise JaxmtError(
            f"{name} could count words from 0 or from 1: no link has the index 0, or one as high as its "
            "sentence's length. Say which with `gold_base` (--gold-base)."
        )
    if fitting:
        raise JaxmtError(
            f"{name} does not count from {given}: {misfits[1 - fitting[0]]}. It fits {fitting[0]}."
        )
    if any(not _misfit(gold, [size[::-1] for size in sizes], base) for base in (0, 1)):
        raise JaxmtError(
            f"{name} fits these sentences only the other way round. Check `source` and `target`; "
            "if they are right, add or remove `gold_swapped` (--gold-swapped)."
        )
    raise JaxmtError(
        f"{name} does not fit these sentences. Counting from 0, {misfits[0]}. Counting from 1, {misfits[1]}. "
        "The text must be split into words as it was for the gold links, and links to a NULL word left out."
    )


def _misfit(gold: list[Links], sizes: Sizes, base: int) -> str | None:
    for number, (links, (sources, targets)) in enumerate(zip(gold, sizes, strict=True), 1):
        for i, j in sorted(links):
            if not (0 <= i - base < sources and 0 <= j - base < targets):
                return f"line {number} links source word {i} of {sources} to target word {j} of {targets}"
    return None


def alignment_scores(found: Sequence[Links], gold: Gold) -> dict[str, float]:
    """In percent, over the whole set: |A∩P| / |A|, |A∩S| / |S|, and 1 - (|A∩S| + |A∩P|) / (|A| + |S|)."""
    links, sure = sum(map(len, found)), sum(map(len, gold.sure))
    in_sure, in_possible = (
        sum(len(ours & theirs) for ours, theirs in zip(found, kind, strict=True))
        for kind in (gold.sure, gold.possible)
    )
    return {
        "precision": 100 * in_possible / max(links, 1),
        "recall": 100 * in_sure / sure,
        "aer": 100 * (1 - (in_sure + in_possible) / (links + sure)),
    }


def warn_if_misread(found: Sequence[Links], gold: Gold) -> None:
    """A few short pairs can fit a wrong base or order. The model then agrees much better with the right one."""
    shift, aer = 1 - 2 * gold.base, alignment_scores(found, gold)["aer"]
    others = {
        f"counted from {1 - gold.base}": [
            {(i + shift, j + shift) for i, j in links} for links in found
        ],
        "gave its indices in the other order": [{(j, i) for i, j in links} for links in found],
    }
    for reading, moved in others.items():
        if (other := alignment_scores(moved, gold)["aer"]) < aer - CLEARLY_BETTER_AER:
            log.warning(
                f"Check the gold file: the AER would be {other:.1f}, not {aer:.1f}, if it {reading}."
            )
