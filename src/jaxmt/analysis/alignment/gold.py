"""Reads human word alignments, and scores links against them (Och and Ney 2003)."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from jaxmt.analysis.alignment.links import Links, reverse_links, shift_links
from jaxmt.errors import JaxmtError

log = logging.getLogger(__name__)

CLEARLY_BETTER_AER = 15
"""If another way to read the gold file lowers the AER by this much, the file may be misread."""

WordCounts = Sequence[tuple[int, int]]
"""These are the numbers of source words and of target words in each pair."""


class Gold(NamedTuple):
    """These are the correct links of each pair, counted from 0."""

    sure: list[Links]
    possible: list[Links]
    """These include the sure links."""
    base: int
    """The file gave this number to a first word."""


def read_gold(
    lines: Sequence[str],
    name: str,
    word_counts: WordCounts,
    base: int | None = None,
    swapped: bool = False,
) -> Gold:
    """Parse gold links, where `i-j` is a sure link, and `ipj` or `i?j` is a possible one.

    Args:
        lines: One line of links for each pair.
        name: What messages call the file.
        word_counts: The numbers of source and target words in each pair.
        base: The number of a first word, 0 or 1. By default it is the only one that fits.
        swapped: Whether the target's index comes first.

    Returns:
        The links counted from 0, source first.

    Raises:
        JaxmtError: If a link is malformed or does not fit its pair, or if both bases fit.
    """
    sure = []
    possible = []
    for number, line in enumerate(lines, 1):
        line_sure, line_possible = _parse_line(line, f"{name}, line {number},")
        sure.append(reverse_links(line_sure) if swapped else line_sure)
        possible.append(reverse_links(line_possible) if swapped else line_possible)
    if not any(sure):
        raise JaxmtError(f"{name} has no sure links (i-j), so recall and AER are undefined.")

    base = _resolve_base(possible, name, word_counts, base)
    return Gold(
        sure=[shift_links(links, -base, -base) for links in sure],
        possible=[shift_links(links, -base, -base) for links in possible],
        base=base,
    )


def _parse_line(line: str, location: str) -> tuple[Links, Links]:
    """Return a line's sure links, and then all of its links."""
    sure = set()
    possible = set()
    for text in line.split():
        match = re.fullmatch(r"([0-9]{1,9})([-pP?])([0-9]{1,9})", text)
        if match is None:
            raise JaxmtError(
                f"{location} has '{text}', which is not a link. "
                "Write i-j for sure links and ipj for possible."
            )
        first, mark, second = match.groups()
        link = (int(first), int(second))
        possible.add(link)
        if mark == "-":
            sure.add(link)
    return sure, possible


def _resolve_base(
    gold: list[Links], name: str, word_counts: WordCounts, requested: int | None
) -> int:
    """Return the base under which every link lands on a word. It is never guessed."""
    if requested not in (None, 0, 1):
        raise JaxmtError(f"`gold_base` (--gold-base) is 0 or 1, not {requested}.")
    problems = {base: _first_bad_link(gold, word_counts, base) for base in (0, 1)}
    fitting = [base for base, problem in problems.items() if problem is None]

    if not fitting:
        _refuse_if_swapped(gold, name, word_counts)
        raise JaxmtError(
            f"{name} does not fit these sentences. "
            f"Counting from 0, {problems[0]}. Counting from 1, {problems[1]}. "
            "The text must be split into words as it was for the gold links, "
            "and links to a NULL word left out."
        )
    if requested is not None:
        if requested not in fitting:
            raise JaxmtError(
                f"{name} does not count from {requested}: {problems[requested]}. "
                f"It fits {fitting[0]}."
            )
        return requested
    if len(fitting) == 2:
        raise JaxmtError(
            f"{name} could count words from 0 or from 1: no link has the index 0, or one as high "
            "as its sentence's length. Say which with `gold_base` (--gold-base)."
        )
    return fitting[0]


def _refuse_if_swapped(gold: list[Links], name: str, word_counts: WordCounts) -> None:
    """Refuse links that would fit if the source and the target were exchanged, and say so."""
    swapped_counts = [(targets, sources) for sources, targets in word_counts]
    if any(_first_bad_link(gold, swapped_counts, base) is None for base in (0, 1)):
        raise JaxmtError(
            f"{name} fits these sentences only the other way round. Check `source` and `target`; "
            "if they are right, add or remove `gold_swapped` (--gold-swapped)."
        )


def _first_bad_link(gold: list[Links], word_counts: WordCounts, base: int) -> str | None:
    """Describe the first link that lands on no word under this base, or return None."""
    for number, (links, counts) in enumerate(zip(gold, word_counts, strict=True), 1):
        source_words, target_words = counts
        for source, target in sorted(links):
            source_fits = 0 <= source - base < source_words
            target_fits = 0 <= target - base < target_words
            if not (source_fits and target_fits):
                return (
                    f"line {number} links source word {source} of {source_words} "
                    f"to target word {target} of {target_words}"
                )
    return None


def alignment_scores(found: Sequence[Links], gold: Gold) -> dict[str, float]:
    """Return the precision, recall and alignment error rate of the whole set, in percent.

    For the links found A, the sure links S and the possible links P, they are |A∩P| / |A|,
    |A∩S| / |S|, and 1 - (|A∩S| + |A∩P|) / (|A| + |S|).
    """
    found_count = sum(map(len, found))
    sure_count = sum(map(len, gold.sure))
    found_sure = _count_shared(found, gold.sure)
    found_possible = _count_shared(found, gold.possible)
    return {
        "precision": 100 * found_possible / max(found_count, 1),
        "recall": 100 * found_sure / sure_count,
        "aer": 100 * (1 - (found_sure + found_possible) / (found_count + sure_count)),
    }


def _count_shared(found: Sequence[Links], correct: Sequence[Links]) -> int:
    return sum(len(ours & theirs) for ours, theirs in zip(found, correct, strict=True))


def warn_if_misread(found: Sequence[Links], gold: Gold) -> None:
    """Warn if the links agree far better with the gold file under the other base or order.

    A few short pairs can fit a wrong base or order, which `read_gold` then can't detect.
    """
    aer = alignment_scores(found, gold)["aer"]
    other_base = 1 - gold.base
    shift = other_base - gold.base
    alternatives = {
        f"counted from {other_base}": [shift_links(links, shift, shift) for links in found],
        "gave its indices in the other order": [reverse_links(links) for links in found],
    }
    for description, moved_links in alternatives.items():
        other_aer = alignment_scores(moved_links, gold)["aer"]
        if other_aer < aer - CLEARLY_BETTER_AER:
            log.warning(
                f"Check the gold file: the AER would be {other_aer:.1f}, not {aer:.1f}, "
                f"if it {description}."
            )
