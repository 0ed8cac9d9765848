"""Groups pairs of similar length into buckets, so that few positions are padding."""

import numpy as np

MAX_BUCKETS = 8
GOOD_FILL = 0.84
"""No more buckets are added once this share of the target positions holds real tokens."""


def choose_buckets(
    source_lengths: np.ndarray,
    target_lengths: np.ndarray,
    rates: np.ndarray,
    batch_tokens: int,
    batch_sentences: int | None,
) -> list[np.ndarray]:
    """Return the indices of each bucket's pairs, from the shortest bucket to the longest.

    Each bucket is a shape to compile, so this takes the fewest that fill the batches well.
    """
    # A pair's size is its target's length. But a pair with an unusually long source joins longer
    # pairs, so that it doesn't widen a bucket of short ones.
    high_ratio = np.quantile(source_lengths / target_lengths, 0.95)
    pair_sizes = np.maximum(target_lengths, np.ceil(source_lengths / high_ratio)).astype(np.int32)
    sizes = np.unique(pair_sizes)

    pairs_of_size = np.bincount(pair_sizes, weights=rates)[sizes]
    row_lengths = np.minimum(sizes, target_lengths.max())
    costs = _bucket_costs(pairs_of_size, row_lengths, batch_tokens, batch_sentences)
    ends = _bucket_ends(costs, real_tokens=target_lengths @ rates)

    largest_sizes = sizes[np.array(ends) - 1]
    bucket_of_pair = np.searchsorted(largest_sizes, pair_sizes)
    return [
        np.flatnonzero(bucket_of_pair == bucket).astype(np.int32) for bucket in range(len(ends))
    ]


def _bucket_costs(
    pairs_of_size: np.ndarray,
    row_lengths: np.ndarray,
    batch_tokens: int,
    batch_sentences: int | None,
) -> np.ndarray:
    """Return costs[i, j]: the target positions of a bucket of the sizes from i up to j - 1.

    Padding counts. The cost is infinite where such a bucket is not allowed.
    """
    pairs_before = np.concatenate([[0], np.cumsum(pairs_of_size)])
    pairs = pairs_before[None, :] - pairs_before[:, None]
    longest_row = np.concatenate([[0], row_lengths])
    costs = np.where(pairs > 0, pairs * longest_row, np.inf)

    # A bucket that can't fill one batch would give its few tokens the weight of a whole update.
    is_too_small = pairs < batch_sentences if batch_sentences else costs < batch_tokens
    is_too_small[0, -1] = False  # One bucket for all pairs is always allowed.
    costs[is_too_small] = np.inf
    return costs


def _bucket_ends(costs: np.ndarray, real_tokens: float) -> list[int]:
    """Return the index of the size after each bucket's last, by dynamic programming.

    Each round finds the best split into one bucket more, until the fill is good or stops rising.
    """
    # least_cost[j] is the least cost of covering the first j sizes with the buckets so far.
    least_cost = costs[0]
    # last_starts[n][j] is where the last bucket starts, if n + 2 buckets cover the first j sizes.
    last_starts: list[np.ndarray] = []
    for _ in range(MAX_BUCKETS - 1):
        if real_tokens >= GOOD_FILL * least_cost[-1]:
            break
        with_one_more = least_cost[:, None] + costs
        if with_one_more[:, -1].min() >= least_cost[-1]:
            break
        last_starts.append(with_one_more.argmin(axis=0))
        least_cost = with_one_more.min(axis=0)

    # Walk back from the last bucket. Each bucket ends where the next one starts.
    ends = [len(costs) - 1]
    for starts in reversed(last_starts):
        ends.insert(0, starts[ends[0]])
    return ends
