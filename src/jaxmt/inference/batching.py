"""Runs a compiled function over any list of sentences, on all devices, with few compiled shapes."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxmt.system import parallel, runtime
from jaxmt.tokens import PAD

STREAM_LINES = 4096
"""How many results to hold at once, for an input of any size."""
BATCH_SIZE = 32
MOST_WORKERS = 4
WORTH_A_SHAPE = 160
SHORTEST = 16
SHORTEST_FORCED = 32
"""A teacher-forced pass is cheap, so padding it costs less than compiling more shapes."""
FULL_BATCH_LENGTH = 64
"""Batches of longer sentences have fewer rows, so that they need no more memory."""

TokenIds = Sequence[int]


def padded_length(tokens: int) -> int:
    """16, 24, 32, 48, 64, and then powers of two."""
    power = max(SHORTEST, 1 << (tokens - 1).bit_length())
    return power * 3 // 4 if SHORTEST < tokens <= power * 3 // 4 < FULL_BATCH_LENGTH else power


def map_sentences(
    function: Callable[..., Any],
    sides: Sequence[Sequence[TokenIds]],
    batch_size: int,
    shortest: int = SHORTEST,
    before_batch: Callable[[], None] = lambda: None,
    tags: np.ndarray | None = None,
) -> list[Any]:
    """Calls `function(*ids)` on padded batches [device, row, length], and returns each sentence's row of results.

    With `tags`, which has a row for each sentence, the batch's rows of it follow the ids.
    """
    lengths = np.array([max(map(len, sentences)) for sentences in zip(*sides, strict=True)], int)
    results: list[Any] = [None] * len(lengths)
    queued: deque[tuple[np.ndarray, Future]] = deque()

    def collect(leave: int) -> None:
        while len(queued) > leave:
            numbers, pending = queued.popleft()
            leaves, structure = jax.tree.flatten(parallel.gather_rows(pending.result()))
            for number, *row in zip(numbers[numbers >= 0], *leaves, strict=False):
                results[number] = jax.tree.unflatten(structure, row)

    # A decoding step's operations are too small to keep several cores busy, but several batches do.
    alone_on_cpu = runtime.device_platform() == "cpu" and jax.device_count() == 1
    workers, compiled = min(runtime.cpu_threads(), MOST_WORKERS) if alone_on_cpu else 1, set()
    with ThreadPoolExecutor(workers) as pool:
        for numbers, length in _batches(lengths, batch_size, shortest):
            before_batch()
            local = numbers[parallel.local_rows(len(numbers))[:, 0]]
            ids = [_pad(side, local, length) for side in sides] + (
                [] if tags is None else [tags[local]]
            )
            queued.append(
                (numbers, pool.submit(lambda ids: jax.block_until_ready(function(*ids)), ids))
            )
            # A new shape goes alone, or every worker would compile it. Hosts keep in step with each other.
            collect(leave=workers + 1 if length in compiled and jax.process_count() == 1 else 0)
            compiled.add(length)
        collect(leave=0)
    return results


def _batches(
    lengths: np.ndarray, batch_size: int, shortest: int
) -> Iterator[tuple[np.ndarray, int]]:
    devices, waiting = jax.device_count(), np.argsort(-lengths, kind="stable").astype(np.int32)
    # Few lines are padded to the usual batch, whose shape is compiled already, and no further.
    batch_size = min(batch_size, max(BATCH_SIZE, 1 << (len(lengths) - 1).bit_length()))
    per_device = 1 if len(lengths) <= 2 * devices else math.ceil(batch_size / devices)
    length = None
    while len(waiting):
        needed = max(shortest, padded_length(int(lengths[waiting[0]])))
        # Compiling a shorter shape costs more than padding the last few batches a little.
        if length is None or len(waiting) > WORTH_A_SHAPE or length >= 8 * needed:
            length = needed
        rows = devices * max(1, per_device * FULL_BATCH_LENGTH // max(length, FULL_BATCH_LENGTH))
        # The batch that is not full goes to the longest sentences, which differ most and cost most.
        numbers, waiting = np.split(waiting, [len(waiting) % rows or rows])
        yield np.pad(numbers, (0, rows - len(numbers)), constant_values=-1), length


def _pad(sentences: Sequence[TokenIds], numbers: np.ndarray, length: int) -> np.ndarray:
    ids = np.full((numbers.size, length), PAD, np.int32)
    for row, number in zip(ids, numbers.flat, strict=True):
        if number >= 0:
            row[: len(sentences[number])] = sentences[number]
    return ids.reshape(*numbers.shape, length)
