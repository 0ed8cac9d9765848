"""Takes validation and test sets out of the training data.

Pairs that share a sentence form a group, such as a pair and its reverse. A group is held out whole
or not at all, so the two sets share no sentence with each other or with training. Where nearly all
pairs are in one group, single sources are held out, and all that shares a sentence with them is left out.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxmt.config.data import DataConfig
from jaxmt.data.examples import Example, read_examples
from jaxmt.data.sources import Pair
from jaxmt.data.train_test_overlap import EMPTY, is_seen, pair_hashes, sentence_hash
from jaxmt.errors import JaxmtError

MOST_BYTES = 2000
"""A longer line might exceed the translator's limit, so it stays in training, which drops it."""
LARGEST_GROUP = 100
"""A group with more sources, such as all the ways to say "Yes", would crowd out the rest of a set."""

HeldOut = dict[str, list[int]]
"""For each set, the hashes of its source sentences in order."""


class Candidates(NamedTuple):
    hashes: np.ndarray
    """Every training pair's hashes, [pair, side]."""
    is_fit: np.ndarray
    """Whether each pair could stand in a held-out set."""


def read_candidates(config: DataConfig) -> Candidates:
    """Read the training data once, and keep only its hashes."""
    is_fit = bytearray()

    def examples() -> Iterator[Example]:
        for example, fits in _with_fitness(config):
            is_fit.append(fits)
            yield example

    hashes = pair_hashes(examples())
    return Candidates(hashes, np.frombuffer(is_fit, bool))


def _with_fitness(config: DataConfig) -> Iterator[tuple[Example, bool]]:
    # A tag marks text that is not like the real thing, such as back-translations, unless all have one.
    all_are_tagged = all(source.tag for source in config.train)
    for example in read_examples(config.train):
        is_real = all_are_tagged or not example.origin.tag
        sizes = len(example.source.encode()), len(example.target.encode())
        yield example, is_real and min(sizes) > 0 and max(sizes) <= MOST_BYTES


def choose(config: DataConfig, given_test: Sequence[Example]) -> HeldOut:
    """Choose the sets by their sentences' hashes, so that they are the same for any seed or line order."""
    splits = ["valid"] if given_test else ["valid", "test"]
    hashes, is_fit = read_candidates(config)
    groups = _group_numbers(hashes)
    tested_groups = groups[is_seen(hashes, pair_hashes(given_test))]
    is_fit = is_fit & ~np.isin(groups, tested_groups)
    sources, first_places = np.unique(hashes[is_fit, 0], return_index=True)
    size = _set_size(config.held_out, len(splits), int(is_fit.sum()), len(sources), len(hashes))

    chosen = _filled(splits, size, _ranked_groups(sources, groups[is_fit][first_places]))
    if min(map(len, chosen.values())) < size / 2:
        return _filled(splits, size, ([source] for source in sources.tolist()))
    return chosen


def _filled(splits: list[str], size: int, groups: Iterable[list[int]]) -> HeldOut:
    """Put each group into the first set that has room for it, until all are full."""
    chosen: HeldOut = {split: [] for split in splits}
    for group in groups:
        with_room = [members for members in chosen.values() if len(members) + len(group) <= size]
        if with_room:
            with_room[0] += group
        if all(len(members) == size for members in chosen.values()):
            break
    return chosen


def _group_numbers(hashes: np.ndarray) -> np.ndarray:
    """Number each pair by its connected component, in the graph whose edges are the pairs."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    sentences, nodes = np.unique(hashes, return_inverse=True)
    nodes = nodes.reshape(-1, 2)
    edges = nodes[(hashes != EMPTY).all(axis=1)]
    graph = coo_array((np.ones(len(edges), bool), tuple(edges.T)), shape=(len(sentences),) * 2)
    _, component_of = connected_components(graph, directed=False)
    return component_of[nodes[:, 0]]


def _set_size(asked: int, sets: int, fit_pairs: int, fit_sources: int, pairs: int) -> int:
    """Return the number of source sentences in each set."""
    size = min(asked, fit_pairs // 20)
    if fit_sources < asked * sets:
        size = min(size, fit_sources // (sets + 1))
    if size:
        return size
    if pairs > 2 * fit_pairs:
        raise JaxmtError(
            f"{pairs - fit_pairs} of the {pairs} pairs of data.train have an empty side, are tagged, are in the test "
            f"set, or have a line of over {MOST_BYTES:,} bytes, so none can be held out. "
            "Give one sentence on each line, or give data.valid."
        )
    raise JaxmtError(
        f"data.train has {fit_pairs} pairs, too few to hold out a validation set. Give data.valid."
    )


def _ranked_groups(sources: np.ndarray, groups: np.ndarray) -> Iterator[list[int]]:
    """Yield the sources of each group that is small enough, in the order of its first source's hash."""
    # The first source is found by the low bits. By the smallest hash, large groups would rank early.
    order = np.lexsort((sources.byteswap(), groups))
    sources = sources[order]
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    for group in np.argsort(sources[starts]):
        if sizes[group] <= LARGEST_GROUP:
            yield sources[starts[group] : starts[group] + sizes[group]].tolist()


def take(config: DataConfig, held_out: HeldOut) -> dict[str, list[Example]]:
    """Return each set's distinct pairs."""
    found: dict[int, dict[Pair, Example]] = {
        source: {} for sources in held_out.values() for source in sources
    }
    for example, fits in _with_fitness(config):
        pairs = found.get(sentence_hash(example.source))
        if fits and pairs is not None:
            pairs[example.pair] = example
    return {
        split: [found[source][pair] for source in sources for pair in sorted(found[source])]
        for split, sources in held_out.items()
    }
