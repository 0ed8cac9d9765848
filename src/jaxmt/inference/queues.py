"""Divides sentences into the queues that continuous batching works through, one call for each."""

import math
from collections.abc import Iterable, Iterator

import jax
import numpy as np

from jaxmt.inference.batching import (
    MAX_PADDING_FACTOR,
    MIN_SENTENCES_PER_SHAPE,
    NO_SENTENCE,
    Batch,
    padded_length,
    worker_count,
)

LARGE_MODEL_PARAMETERS = 10_000_000
"""A CPU reads a larger model's weights from memory at each step, which more rows can share."""
QUEUE_PER_ROW = 16
"""A queue has this many sentences for each row. It bounds the memory, however long the input."""
FULL_POOL_LENGTH = 128
"""Longer sentences get fewer rows, so that they need no more memory."""
FEW_ROWS = 4
"""A step with fewer rows than this is hardly faster."""
MIN_SENTENCES_PER_LENGTH = 24
"""Shorter sentences join a length that has fewer, so that it is worth compiling."""


def default_rows(beams: int, parameters: int, platform: str, precision: str = "float32") -> int:
    """Return how many sentences one device decodes at once by default."""
    if platform != "cpu":
        hypotheses = 2048
    elif parameters > LARGE_MODEL_PARAMETERS:
        hypotheses = 128
    elif precision == "bfloat16":
        hypotheses = 64  # Its matmuls need more rows to reach their full rate.
    else:
        hypotheses = 32
    return max(1, hypotheses // beams)


def rows_of_queue(size: int) -> int:
    """Return the rows that `plan_queues` has chosen for one device's queue of this size."""
    return max(1, size // QUEUE_PER_ROW)


def plan_queues(lengths: np.ndarray, rows: int) -> Iterator[Batch]:
    """Group sentences of similar length into queues, longest first, for `rows` on each device.

    Rows idle at the end of a queue, so each is as long as it may be. But the next queue goes to the
    first worker that is free, and is cut where that worker has its share of all the tokens.
    """
    devices = jax.device_count()
    tokens_left = np.full(worker_count(), lengths.sum() / worker_count())
    for length, waiting in _by_padded_length(lengths):
        capacity = _pool_size(rows, length, len(waiting) / devices) * QUEUE_PER_ROW
        if len(lengths) <= 2 * devices:
            capacity = 1
        while len(waiting):
            worker = tokens_left.argmax()
            queue = waiting[: capacity * devices]
            within_share = np.searchsorted(lengths[queue].cumsum(), tokens_left[worker]) + 1
            queue = queue[:within_share]
            yield Batch(_dealt(queue, capacity, devices), length)
            tokens_left[worker] -= lengths[queue].sum()
            waiting = waiting[len(queue) :]


def _by_padded_length(lengths: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each length to pad to, with the indices of its sentences, all longest first."""
    order = np.argsort(-lengths, kind="stable").astype(np.int32)
    needed = np.array([padded_length(each, FULL_POOL_LENGTH) for each in lengths[order].tolist()])
    start = 0
    while start < len(order):
        count = _count_of_length(needed[start:], is_few=len(order) <= MIN_SENTENCES_PER_SHAPE)
        yield int(needed[start]), order[start : start + count]
        start += count


def with_warm_ups(queues: Iterable[Batch]) -> Iterator[Batch]:
    """Put an empty queue before the first of each length.

    The first call of a shape runs alone, since it may have to compile. An empty one ends at once.
    """
    seen = set()
    for queue in queues:
        if queue.length not in seen and len(queue.indices) > jax.device_count():
            seen.add(queue.length)
            yield queue._replace(indices=np.full_like(queue.indices, NO_SENTENCE))
        yield queue


def _count_of_length(needed: np.ndarray, is_few: bool) -> int:
    """Return how many of these sentences, sorted longest first, to pad to the first's length."""
    own = int(np.sum(needed == needed[0]))
    if needed[0] > FULL_POOL_LENGTH:  # A few sentences at such a length cost more than compiling.
        return own
    may_join = int(np.sum(needed * MAX_PADDING_FACTOR > needed[0]))
    if is_few or len(needed) - own <= 2 * MIN_SENTENCES_PER_LENGTH:
        return may_join
    return min(may_join, max(own, MIN_SENTENCES_PER_LENGTH))


def _pool_size(rows: int, length: int, sentences: float) -> int:
    """Return the rows for a queue. A short one gets fewer, since most would idle."""
    rows = max(1, rows * FULL_POOL_LENGTH // max(length, FULL_POOL_LENGTH))
    while rows > FEW_ROWS and sentences < 2 * rows:
        rows = math.ceil(rows / 2)
    return rows


def _dealt(queue: np.ndarray, capacity: int, devices: int) -> np.ndarray:
    """Deal a queue out to the devices in turn, and return their padded shares one after another."""
    padded = np.pad(queue, (0, capacity * devices - len(queue)), constant_values=NO_SENTENCE)
    return padded.reshape(capacity, devices).T.ravel()
