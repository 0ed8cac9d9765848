"""Measures the noise in training text: what the built-in filters would drop, and junk targets."""

import logging
import math
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from jaxmt.config.choice import Choice
from jaxmt.config.data import DataConfig, Source
from jaxmt.config.languages import Direction
from jaxmt.data.examples import Example, read_examples
from jaxmt.data.filters.built_in import USUAL_MOST, duplicates, has_empty_side
from jaxmt.data.filters.chain import FilterChain
from jaxmt.errors import brief

log = logging.getLogger(__name__)

NEEDED_SHARE = 0.01
"""A corpus needs a filter that would drop this share of the pairs of any one direction."""
WARNING_SHARE = 0.2
"""Training without filters gets a warning if they would drop this share of a sample."""
SAMPLE_PAIRS = 20_000
"""A source's sample is this many of its first pairs."""
MIN_PAIRS = 10
"""Fewer noisy pairs than this show nothing."""
REPEATED_SHARE = 0.002
"""A target is suspect if it translates this share of a direction's pairs, duplicates aside."""
MAX_COUNTED_TARGETS = 200_000


class RepeatedTarget(NamedTuple):
    """Holds a target that stands beside many different sources, as a placeholder does.

    Attributes:
        text: The target.
        pairs: The number of distinct pairs that have it.
        direction: Their direction, if the config names one.
    """

    text: str
    pairs: int
    direction: Direction | None

    def describe(self) -> str:
        """Say what was found, on one line."""
        where = f" in {self.direction}" if self.direction else ""
        return f"{brief(self.text)} is the target of {self.pairs:,} different sources{where}"


class Noise(NamedTuple):
    """Holds what a pass over the training text finds.

    Attributes:
        pairs: The number of pairs that were read.
        dropped: The number of pairs that each built-in filter would drop.
        needed: The filters that the text needs, with their options.
        repeated: The most repeated target of each direction in which one is suspect.
    """

    pairs: int
    dropped: dict[str, int]
    needed: list[Choice]
    repeated: list[RepeatedTarget]

    def describe(self) -> str:
        """Say what each filter would drop."""
        counts = ", ".join(f"{count:,} by {name}" for name, count in self.dropped.items())
        return f"Of {self.pairs:,} training pairs, filters would drop {counts}"


def measure_noise(config: DataConfig) -> Noise:
    """Stream all the training text through the built-in filters, one direction at a time.

    A small direction's noise would otherwise be hidden by a large and clean one.
    """
    filters = _suited_filters(config, config.train)
    pairs = 0
    dropped = Counter[str]()
    needed_names = set()
    repeated = []
    for direction, origins in _by_direction(config).items():
        chain = FilterChain(filters)
        kept = sum(1 for _ in chain.apply(read_examples(config, origins)))
        size = kept + sum(chain.counts.values())
        pairs += size
        dropped.update(chain.counts)
        for name, count in chain.counts.items():
            if count >= max(MIN_PAIRS, NEEDED_SHARE * size):
                needed_names.add(name)

        distinct = duplicates(read_examples(config, origins))
        for text, count in _count_targets(distinct).most_common(1):
            if count >= max(MIN_PAIRS, REPEATED_SHARE * size):
                repeated.append(RepeatedTarget(text, count, direction))

    needed = [choice for choice in filters if choice.name in needed_names]
    return Noise(pairs, dict(dropped), needed, repeated)


def warn_of_noise(config: DataConfig) -> None:
    """Warn if a config has no filters, and a sample of its training text is plainly noisy."""
    if config.filters:
        return
    origins = [origin for origin in config.train if not (origin.as_is or origin.translated)]
    filters = _suited_filters(config, origins)
    dropped = Counter[str]()
    kept = 0
    for origin in origins:  # Two sources may share pairs on purpose, so each is judged alone.
        chain = FilterChain(filters)
        kept += sum(1 for _ in chain.apply(_sample(config, origin)))
        dropped.update(chain.counts)

    size = kept + dropped.total()
    if dropped.total() >= max(MIN_PAIRS, WARNING_SHARE * size):
        noise = Noise(size, dict(dropped), filters, repeated=[])
        log.warning(
            f"The corpus looks noisy. {noise.describe()}. Set data.filters, or let `jaxmt init` "
            "choose them."
        )


def _suited_filters(config: DataConfig, origins: Sequence[Source]) -> list[Choice]:
    """Return the built-in filters, with a limit on the length ratio that suits these scripts."""
    ratios = [_usual_ratio(_sample(config, origin)) for origin in origins]
    usual_ratio = max(ratios, default=1)
    most = max(USUAL_MOST, math.floor(USUAL_MOST * usual_ratio))
    filters = [Choice("duplicates")]
    if not any(origin.as_is for origin in origins):  # With `as_is`, equal sides are meant.
        filters.append(Choice("copies"))
    return [*filters, Choice("length_ratio", {"most": most})]


def _usual_ratio(examples: Iterable[Example]) -> float:
    """Return how many times as long one side usually is as the other, in characters.

    It is near 1 for two alphabets, and near 3 for English and Chinese.
    """
    ratios = []
    for example in examples:
        if not has_empty_side(example) and example.source != example.target:
            ratios.append(len(example.source) / len(example.target))
    median = statistics.median(ratios or [1])
    return max(median, 1 / median)


def _sample(config: DataConfig, origin: Source) -> Iterator[Example]:
    return islice(read_examples(config, [origin]), SAMPLE_PAIRS)


def _by_direction(config: DataConfig) -> dict[Direction | None, list[Source]]:
    groups: dict[Direction | None, list[Source]] = {}
    for origin in config.train:
        groups.setdefault(config.direction_of(origin), []).append(origin)
    return groups


def _count_targets(examples: Iterable[Example]) -> Counter[str]:
    """Count the frequent targets in bounded memory.

    The rare ones are forgotten from time to time, so in a large corpus a count may be a little low.
    """
    counts = Counter[str]()
    for example in examples:
        if not has_empty_side(example):
            counts[example.target] += 1
        if len(counts) > MAX_COUNTED_TARGETS:
            counts = Counter(dict(counts.most_common(MAX_COUNTED_TARGETS // 10)))
    return counts
