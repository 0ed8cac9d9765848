"""Runs a compiled function over any list of sentences, on all devices, with few shapes."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from jaxmt.system import parallel, runtime
from jaxmt.system.progress import ProgressLog
from jaxmt.tokens import PAD

BATCH_SIZE = 32
"""A batch has this many sentences by default."""
FULL_BATCH_LENGTH = 64
"""Batches of longer sentences have fewer rows, so that they need no more memory."""
MIN_LENGTH = 16
"""Every sentence is padded to at least this many tokens."""
MIN_SENTENCES_PER_SHAPE = 160
"""For no more sentences than this, compiling a shorter shape costs more than padding them."""
MAX_PADDING_FACTOR = 8
"""Sentences that would grow this much by padding get a shorter shape, however few they are."""
MAX_WORKERS = 4
"""A CPU runs at most this many batches at once."""
NO_SENTENCE = -1
"""This marks a row of a batch that holds only padding."""

Sides = Sequence[Sequence[Sequence[int]]]
"""These are token ids as [side][sentence][token]: sources, or sources and their targets."""
Result = TypeVar("Result")
"""A result is any tree of arrays, for a batch or for one of its rows."""


class Batch(NamedTuple):
    """A batch says which sentences run together, and to what length they are padded."""

    indices: np.ndarray
    """This has the index of each row's sentence, or `NO_SENTENCE`."""
    length: int


def padded_length(tokens: int, fine_below: int = FULL_BATCH_LENGTH) -> int:
    """Round a length up to 16, 24, 32, 48 and so on, and from `fine_below` to a power of two."""
    power = max(MIN_LENGTH, next_power_of_two(tokens))
    between_powers = power * 3 // 4
    if MIN_LENGTH < tokens <= between_powers < fine_below:
        return between_powers
    return power


def map_sentences(
    function: Callable[..., Result],
    sides: Sides,
    batch_size: int,
    min_length: int = MIN_LENGTH,
    before_batch: Callable[[], None] | None = None,
) -> list[Result]:
    """Call a function on padded batches, and return each sentence's row of its result.

    Args:
        function: Takes one array of ids [device, row, length] for each side.
        sides: The sentences' ids.
        batch_size: The most sentences in a batch, rounded up to a multiple of the devices.
        min_length: The least length to pad to.
        before_batch: Is called before each batch. It can stop the work by raising.

    Returns:
        One result for each sentence, in the order of the input. They keep their padding.
    """
    lengths = np.array([max(map(len, example)) for example in zip(*sides, strict=True)], int)
    batches = _plan_batches(lengths, batch_size, min_length)
    return run_batches(function, batches, sides, before_batch)


def run_batches(
    function: Callable[..., Result],
    batches: Iterable[Batch],
    sides: Sides,
    before_batch: Callable[[], None] | None,
    extra: np.ndarray | None = None,
) -> list[Result]:
    """Run planned batches, several at once on a CPU. Most arguments are as for `map_sentences`.

    `extra` has a row for each sentence. `function` gets the batch's rows as its last argument.
    """
    results: dict[int, Result] = {}
    running: deque[tuple[Batch, Future[Result]]] = deque()
    compiled_lengths = set()
    workers = worker_count()
    progress = ProgressLog("sentences", len(sides[0]))

    def run(inputs: list[np.ndarray]) -> Result:
        return jax.block_until_ready(function(*inputs))

    def wait(max_running: int) -> None:
        while len(running) > max_running:
            batch, future = running.popleft()
            rows = _split_rows(future.result(), batch)
            results.update(rows)
            progress.add(len(rows))

    with ThreadPoolExecutor(workers) as pool:
        for batch in batches:
            if before_batch is not None:
                before_batch()
            inputs = _local_inputs(batch, sides, extra)
            future = pool.submit(run, inputs)
            running.append((batch, future))
            if batch.length not in compiled_lengths:
                future.result()  # Otherwise every worker would compile this shape.
                compiled_lengths.add(batch.length)
            # Hosts must keep in step.
            wait(max_running=2 * workers + 1 if jax.process_count() == 1 else 0)
        wait(max_running=0)
    return [results[index] for index in range(len(sides[0]))]


def worker_count() -> int:
    """Return how many batches to run at once.

    A decoding step's operations are too small to keep several cores busy, but several batches do.
    """
    if runtime.device_platform() == "cpu" and jax.device_count() == 1:
        return min(runtime.cpu_threads(), MAX_WORKERS)
    return 1


def _plan_batches(lengths: np.ndarray, batch_size: int, min_length: int) -> Iterator[Batch]:
    """Group sentences of similar length into batches, longest first."""
    devices = jax.device_count()
    rows_per_device = _rows_per_device(len(lengths), batch_size, devices)
    waiting = np.argsort(-lengths, kind="stable").astype(np.int32)
    length = None
    while len(waiting):
        longest = int(lengths[waiting[0]])
        needed = max(min_length, padded_length(longest))
        has_many_left = len(waiting) > MIN_SENTENCES_PER_SHAPE
        if length is None or has_many_left or length >= MAX_PADDING_FACTOR * needed:
            length = needed

        rows_that_fit = rows_per_device * FULL_BATCH_LENGTH // max(length, FULL_BATCH_LENGTH)
        rows = devices * max(1, rows_that_fit)
        # The batch that is not full goes to the longest sentences, which differ most and cost most.
        remainder = len(waiting) % rows
        count = remainder if remainder else rows
        indices = np.pad(waiting[:count], (0, rows - count), constant_values=NO_SENTENCE)
        waiting = waiting[count:]
        yield Batch(indices, length)


def _rows_per_device(sentences: int, batch_size: int, devices: int) -> int:
    """Return each device's share of a batch of short sentences."""
    if sentences <= 2 * devices:
        return 1
    # Few sentences are padded to the default batch, whose shape is compiled already, and no more.
    largest_useful = max(BATCH_SIZE, next_power_of_two(sentences))
    return math.ceil(min(batch_size, largest_useful) / devices)


def next_power_of_two(number: int) -> int:
    """Return the least power of two that is not below `number`."""
    return 1 << (number - 1).bit_length()


def _local_inputs(batch: Batch, sides: Sides, extra: np.ndarray | None) -> list[np.ndarray]:
    """Return this host's share of a batch, as arrays [device, row, ...]."""
    local_rows = parallel.local_rows(len(batch.indices))[:, 0]
    indices = batch.indices[local_rows]
    inputs = [_pad(side, indices, batch.length) for side in sides]
    if extra is not None:
        inputs.append(extra[indices])
    return inputs


def _pad(sentences: Sequence[Sequence[int]], indices: np.ndarray, length: int) -> np.ndarray:
    """Return the ids of the sentences at `indices`, padded, as [*indices.shape, length]."""
    ids = np.full((indices.size, length), PAD, np.int32)
    for row, index in zip(ids, indices.flat, strict=True):
        if index != NO_SENTENCE:
            sentence = sentences[index]
            row[: len(sentence)] = sentence
    return ids.reshape(*indices.shape, length)


def _split_rows(result: Result, batch: Batch) -> dict[int, Result]:
    """Gather a batch's result from all hosts, and return each sentence's row by its index."""
    arrays, structure = jax.tree.flatten(parallel.gather_rows(result))
    rows = {}
    for row, index in enumerate(batch.indices.tolist()):
        if index != NO_SENTENCE:
            rows[index] = jax.tree.unflatten(structure, [array[row] for array in arrays])
    return rows
