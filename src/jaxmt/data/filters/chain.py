"""Runs the filters that a config names, one after another, and counts what each drops."""

from collections.abc import Iterable, Iterator, Mapping

from jaxmt.config import registry
from jaxmt.config.choice import Choice
from jaxmt.data.examples import Example
from jaxmt.data.filters import built_in  # noqa: F401 (importing it fills the registry)
from jaxmt.errors import JaxmtError, brief
from jaxmt.part import Part

_REMEDY = "Write it as `def mine(pairs)`, with a `yield pair` for each pair that it keeps."


class FilterChain:
    """Applies filters in order. A pair counts towards the first filter that drops it.

    Args:
        filters: The value of `data.filters`.

    Attributes:
        counts: The number of pairs that each filter dropped, once a stream has been read whole.
        is_custom: Whether a user's code is among the filters. No cache can know it is unchanged.

    Raises:
        JaxmtError: If a filter or one of its options is unknown.
    """

    def __init__(self, filters: Iterable[Choice]) -> None:
        self._filters = [(choice.name, registry.FILTER.find(choice)) for choice in filters]
        self.counts = {name: 0 for name, _ in self._filters}
        self.is_custom = any(registry.FILTER.is_custom(name) for name in self.counts)

    def apply(self, examples: Iterable[Example]) -> Iterator[Example]:
        """Stream the examples that every filter keeps."""
        self.counts = dict.fromkeys(self.counts, 0)
        stream = iter(examples)
        for name, part in self._filters:
            stream = self._filtered(name, part, stream)
        return stream

    def _filtered(self, name: str, part: Part, examples: Iterator[Example]) -> Iterator[Example]:
        """Stream what one filter keeps, and refuse anything but the pairs that it was given."""
        offered = self._counted(name, examples)
        try:
            kept = part(offered)
        except JaxmtError as error:
            raise JaxmtError(f"{error} {_REMEDY}") from None
        if not isinstance(kept, Iterable):
            raise JaxmtError(f"The filter '{name}' returned {brief(kept)}. {_REMEDY}")

        for example in kept:
            if not isinstance(example, Example):
                raise JaxmtError(f"The filter '{name}' yielded {brief(example)}. {_REMEDY}")
            self.counts[name] -= 1
            if self.counts[name] < 0:
                raise JaxmtError(f"The filter '{name}' yielded more pairs than it read. {_REMEDY}")
            yield example
        # If the filter stopped early, it has dropped the rest, and they have to be counted.
        for _ in offered:
            pass

    def _counted(self, name: str, examples: Iterator[Example]) -> Iterator[Example]:
        """Count each example as dropped by a filter. `_filtered` takes back those that it keeps."""
        for example in examples:
            self.counts[name] += 1
            yield example


def describe_filtered(counts: Mapping[str, int], kept: int) -> str:
    """Say how many pairs each filter dropped, given the number that passed them all."""
    dropped = sum(counts.values())
    by_filter = ", ".join(f"{count:,} by {name}" for name, count in counts.items())
    return f"Filters dropped {dropped:,} of {dropped + kept:,} training pairs: {by_filter}."
