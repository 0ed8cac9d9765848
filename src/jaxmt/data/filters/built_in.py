"""Defines the built-in filters. Each takes a stream of pairs, and yields those that it keeps.

They all keep a pair that has an empty side, because it is dropped later and counted as empty.
"""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import compress, islice

import numpy as np

from jaxmt.config import registry
from jaxmt.data.examples import Example
from jaxmt.errors import JaxmtError, brief

CHUNK_PAIRS = 65_536
USUAL_MOST = 3


def duplicates(pairs: Iterable[Example]) -> Iterator[Example]:
    """Keep only the first of the pairs that have the same text, tag and languages.

    The hashes of earlier pairs are held in one sorted array, which takes a tenth of a set's memory.
    """
    seen = np.zeros(1, np.uint64)  # With one entry from the start, a search always finds a place.
    stream = iter(pairs)
    while chunk := list(islice(stream, CHUNK_PAIRS)):
        hashes = np.array([_pair_hash(pair) for pair in chunk], np.uint64)
        distinct, first_indices = np.unique(hashes, return_index=True)
        places = np.searchsorted(seen, distinct)
        is_new = seen.take(places, mode="clip") != distinct
        seen = np.insert(seen, places[is_new], distinct[is_new])

        is_kept = np.array([has_empty_side(pair) for pair in chunk])
        is_kept[first_indices[is_new]] = True
        yield from compress(chunk, is_kept)


def copies(pairs: Iterable[Example]) -> Iterator[Example]:
    """Drop the pairs whose target is the same text as their source."""
    for pair in pairs:
        if has_empty_side(pair) or pair.source != pair.target:
            yield pair


def length_ratio(pairs: Iterable[Example], most: float = USUAL_MOST) -> Iterator[Example]:
    """Drop the pairs in which one side has over `most` times as many characters as the other.

    Words won't do, since some scripts have no spaces and some languages have very long words.
    """
    if not isinstance(most, int | float) or most <= 1:
        raise JaxmtError(
            f"The option `most` of the filter length_ratio is {brief(most)}. "
            f"Give a number above 1, such as {USUAL_MOST}."
        )
    for pair in pairs:
        shorter, longer = sorted([len(pair.source), len(pair.target)])
        if has_empty_side(pair) or longer <= most * shorter:
            yield pair


def has_empty_side(pair: Example) -> bool:
    """Return whether a pair lacks its source or its target."""
    return not (pair.source and pair.target)


def _pair_hash(pair: Example) -> int:
    """Return 64 bits that stand for a pair's text, tag and languages."""
    text = f"{pair.direction}\n{pair.origin.tag}\n{pair.source}\n{pair.target}"
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


registry.FILTER.built_in |= {
    "duplicates": duplicates,
    "copies": copies,
    "length_ratio": length_ratio,
}
