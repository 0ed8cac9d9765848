"""Runs a compiled function over any list of sentences, on all devices, with few compiled shapes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxmt import parallel
from jaxmt.tokens import PAD

SHORTEST = 16
FULL_BATCH_LENGTH = 64
"""Batches of longer sentences have fewer rows, so that they need no more memory."""

Sentence = Sequence[int]


def padded_length(tokens: int) -> int:
    return max(SHORTEST, 1 << (tokens - 1).bit_length())


def map_sentences(
    function: Callable[..., Any],
    sides: Sequence[Sequence[Sentence]],
    batch_size: int,
    shortest: int = SHORTEST,
) -> list[Any]:
    """Calls `function(numbers, *ids)` on padded batches, and returns each sentence's row of its results.

    Arguments are [device, row, ...]. `numbers` says which sentence a row holds, and is -1 for padding.
    """
    lengths = np.array([max(map(len, sentences)) for sentences in zip(*sides, strict=True)], int)
    results: list[Any] = [None] * len(lengths)
    for numbers, length in _batches(lengths, batch_size, shortest):
        local = numbers[parallel.local_rows(len(numbers))[:, 0]]
        batch = parallel.gather_rows(function(local, *(_pad(side, local, length) for side in sides)))
        for row, number in enumerate(numbers[numbers >= 0]):
            results[number] = jax.tree.map(lambda x, row=row: x[row], batch)
    return results


def _batches(lengths: np.ndarray, batch_size: int, shortest: int) -> Iterator[tuple[np.ndarray, int]]:
    devices, waiting = jax.device_count(), np.argsort(-lengths, kind="stable").astype(np.int32)
    per_device = 1 if len(lengths) <= 2 * devices else -(-batch_size // devices)
    while len(waiting):
        length = max(shortest, padded_length(int(lengths[waiting[0]])))
        rows = devices * max(1, per_device * FULL_BATCH_LENGTH // max(length, FULL_BATCH_LENGTH))
        numbers, waiting = waiting[:rows], waiting[rows:]
        yield np.pad(numbers, (0, rows - len(numbers)), constant_values=-1), length


def _pad(sentences: Sequence[Sentence], numbers: np.ndarray, length: int) -> np.ndarray:
    ids = np.full((numbers.size, length), PAD, np.int32)
    for row, number in zip(ids, numbers.flat, strict=True):
        if number >= 0:
            row[: len(sentences[number])] = sentences[number]
    return ids.reshape(*numbers.shape, length)
