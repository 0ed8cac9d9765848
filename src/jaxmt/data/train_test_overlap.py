"""Defines when a pair counts as seen, for holding out, for counting overlap and for studies.

A pair is seen if either of its sides is either side of a known pair. So a reversed pair is seen,
and so is another source with the same translation. Case and spacing are ignored.
"""

import hashlib
from array import array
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
"""This is the hash of the empty sentence, which never counts as seen."""


def pair_hashes(examples: Iterable[Example]) -> np.ndarray:
    """Return the hashes [pair, side] of some examples, without their tags."""
    hashes = array("Q")  # Unlike a list, this takes only eight bytes for each sentence.
    for example in examples:
        hashes.append(sentence_hash(example.source))
        hashes.append(sentence_hash(example.target))
    return np.frombuffer(hashes, np.uint64).reshape(-1, 2)


def is_seen(pairs: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return whether each of the hashed pairs [pair, side] has a side among the known hashes."""
    matches = np.isin(pairs, known) & (pairs != EMPTY)
    return np.asarray(matches.any(axis=1))
