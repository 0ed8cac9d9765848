"""The one definition of a seen pair, for holding out, for counting overlap and for studies.

A pair is seen if either of its sides is either side of a known pair, so a reversed pair is seen,
and so is another source with the same translation. Case and spacing are ignored.
"""

import hashlib
from collections.abc import Iterable

import numpy as np

from jaxmt.data.examples import Example


def normalized(sentence: str) -> str:
    """Return the form in which two sentences are compared."""
    return "".join(sentence.casefold().split())


def sentence_hash(sentence: str) -> int:
    """Return the 64-bit number by which a run knows a sentence without keeping its text."""
    digest = hashlib.blake2b(normalized(sentence).encode(), digest_size=8).digest()
    return int.from_bytes(digest)


EMPTY = np.uint64(sentence_hash(""))


def pair_hashes(examples: Iterable[Example]) -> np.ndarray:
    """Return the hashes [pair, side] of some examples, without their tags."""
    sentences = (sentence for example in examples for sentence in (example.source, example.target))
    return np.fromiter(map(sentence_hash, sentences), np.uint64).reshape(-1, 2)


def is_seen(pairs: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return whether each of the pairs [pair, side] has a side among the known hashes."""
    matches = np.isin(pairs, known) & (pairs != EMPTY)
    return np.asarray(matches.any(axis=1))
