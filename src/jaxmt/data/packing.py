"""Two ways to waste few positions on padding: packing pairs into rows, and length buckets."""

import numpy as np

OPEN_ROWS = 64
MOST_BUCKETS = 8
GOOD_FILL = 0.84


def pack(
    source: np.ndarray, target: np.ndarray, source_length: int, target_length: int
) -> np.ndarray:
    """Packs pairs of these lengths into rows. Returns each row's pairs [row, slot], with -1 for none.

    Pairs come in random order, and each goes to the oldest open row with room on both sides.
    """
    order = np.random.default_rng(0).permutation(len(source)).astype(np.int32)
    row_of, slot_of = np.empty_like(order), np.empty_like(order)
    open_rows: list[list[int]] = []  # target room, source room, row, pairs so far
    rows = 0
    for i, (needs_source, needs_target) in enumerate(
        zip(source[order].data, target[order].data, strict=True)
    ):
        for row in open_rows:
            if needs_target <= row[0] and needs_source <= row[1]:
                break
        else:
            if len(open_rows) == OPEN_ROWS:
                open_rows.remove(min(open_rows))  # the fullest
            open_rows.append(row := [target_length, source_length, rows, 0])
            rows += 1
        row_of[i], slot_of[i] = row[2], row[3]
        row[0] -= needs_target
        row[1] -= needs_source
        row[3] += 1
    packed = np.full((rows, slot_of.max() + 1), -1, np.int32)
    packed[row_of, slot_of] = order
    return packed


def pack_by_rate(
    source: np.ndarray,
    target: np.ndarray,
    rates: np.ndarray,
    source_length: int,
    target_length: int,
) -> np.ndarray:
    """Pack as `pack` does, but so that the pairs of a row have one sampling rate."""
    parts = []
    for rate in np.unique(rates):
        members = np.flatnonzero(rates == rate).astype(np.int32)
        rows = pack(source[members], target[members], source_length, target_length)
        parts.append(np.where(rows < 0, -1, members[rows]))
    slots = max(rows.shape[1] for rows in parts)
    return np.concatenate(
        [np.pad(rows, ((0, 0), (0, slots - rows.shape[1])), constant_values=-1) for rows in parts]
    )


def choose_buckets(
    source: np.ndarray,
    target: np.ndarray,
    rates: np.ndarray,
    batch_tokens: int,
    batch_sentences: int | None,
) -> list[np.ndarray]:
    """The pairs of each bucket. Each bucket is compiled, so it takes the fewest that fill batches well."""
    # A pair with an unusually long source joins longer pairs, instead of widening a bucket of short ones.
    size = np.maximum(target, np.ceil(source / np.quantile(source / target, 0.95))).astype(np.int32)
    sizes = np.unique(size)
    counts = np.bincount(size, rates)[sizes]
    before = np.concatenate([[0], np.cumsum(counts)])

    # cost[i, j]: the target positions of a bucket that holds sizes[i] to sizes[j - 1].
    pairs = before[None, :] - before[:, None]
    cost = np.where(
        pairs > 0, pairs * np.concatenate([[0], np.minimum(sizes, target.max())]), np.inf
    )
    # A bucket that can't fill one batch would give its few tokens the weight of a whole update.
    sparse = pairs < batch_sentences if batch_sentences else cost < batch_tokens
    sparse[0, -1] = False
    cost[sparse] = np.inf

    best = cost[0]  # best[j]: the least cost of covering sizes[:j]
    starts: list[np.ndarray] = []
    while len(starts) + 1 < MOST_BUCKETS and target @ rates < GOOD_FILL * best[-1]:
        candidates = best[:, None] + cost
        if candidates[:, -1].min() >= best[-1]:
            break
        starts.append(candidates.argmin(axis=0))
        best = candidates.min(axis=0)
    edges = [len(sizes)]
    for start in reversed(starts):
        edges.insert(0, start[edges[0]])
    bucket_of = np.searchsorted(sizes[np.array(edges) - 1], size)
    return [np.flatnonzero(bucket_of == bucket).astype(np.int32) for bucket in range(len(edges))]
