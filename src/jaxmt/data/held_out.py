"""Takes validation and test sets out of the training data.

Pairs that share a sentence form a group, such as a pair and its reverse. A group is held out whole
or not at all, so the two sets share no sentence with each other or with training. Where nearly all
pairs are in one group, single source sentences are held out instead, and every pair that shares a
sentence with them is left out of training. With several directions, each gets its own share.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxmt.config.data import DataConfig, Source
from jaxmt.config.languages import Direction
from jaxmt.data.cache import SourceCache
from jaxmt.data.examples import Example, examples_sha256, read_examples, with_reversed
from jaxmt.data.text import Pair
from jaxmt.data.train_test_overlap import EMPTY, is_seen, pair_hashes, sentence_hash
from jaxmt.errors import JaxmtError

MAX_LINE_BYTES = 2000
"""A longer line might exceed the translator's limit, so it stays in training, which drops it."""
MAX_GROUP_SOURCES = 100
"""A group with more sources, such as all ways to say "Yes", would crowd out the rest of a set."""

HeldOut = dict[str, list[int]]
"""This maps each held-out set's name to the hashes of its source sentences, in order."""


class Candidates(NamedTuple):
    """Describes every training pair without keeping its text.

    Attributes:
        hashes: Each sentence's hash, [pair, side].
        is_eligible: Whether each pair could stand in a held-out set.
        directions: Each pair's direction, as an index into the config's.
    """

    hashes: np.ndarray
    is_eligible: np.ndarray
    directions: np.ndarray


def hold_out(
    config: DataConfig,
    cache: SourceCache,
    test_examples: Sequence[Example],
    chosen: HeldOut | None,
) -> dict[str, list[Example]]:
    """Return the examples of each held-out set, from the cache if the files are unchanged.

    `test_examples` is the user's own test set, if any. `chosen` replaces the usual choice.
    """

    def take_as_json() -> dict[str, list[tuple[str, str, int, Direction | None]]]:
        sets = take(config, chosen or choose(config, test_examples))
        rows = {}
        for split, examples in sets.items():
            rows[split] = [
                (source, target, config.train.index(origin), direction)
                for source, target, origin, direction in examples
            ]
        return rows

    key = ["held out", config.held_out, examples_sha256(test_examples), chosen]
    # A held-out pair keeps its origin's tag, but a weight applies only to training.
    origins = [source.model_copy(update={"weight": 1}) for source in config.train]
    sets: dict[str, list[Example]] = {}
    for split, rows in cache.get(key, take_as_json).items():
        sets[split] = []
        for source, target, index, languages in rows:
            direction = Direction(*languages) if languages else None
            sets[split].append(Example(source, target, origins[index], direction))
    return sets


def choose(config: DataConfig, test_examples: Sequence[Example]) -> HeldOut:
    """Choose the sets by their sentences' hashes, which no seed or line order changes."""
    if not _given_sources(config):
        raise JaxmtError(
            "Every source of data.train is translated_by a model, so no pair can be held out to "
            "score on. Give data.valid."
        )
    splits = ["valid"] if test_examples else ["valid", "test"]
    hashes, is_eligible, directions = read_candidates(config)
    groups = _group_numbers(hashes)
    groups_in_test = groups[is_seen(hashes, pair_hashes(test_examples))]
    is_eligible = is_eligible & ~np.isin(groups, groups_in_test)

    sources, first_places = np.unique(hashes[is_eligible, 0], return_index=True)
    group_of_source = groups[is_eligible][first_places]
    chosen: HeldOut = {split: [] for split in splits}
    # Directions may share sentences. The smallest has the fewest to choose from, so it goes first.
    for number in np.argsort(np.bincount(directions, minlength=1), kind="stable"):
        in_direction = directions == number
        if len(directions) and not in_direction.any():
            continue  # Models wrote all of this direction, so it has nothing to be scored on.
        is_own = np.isin(sources, hashes[is_eligible & in_direction, 0])
        name = "data.train"
        if len(config.directions) > 1:
            name = f"{config.directions[number]} in data.train"
        eligible = is_eligible[in_direction]
        size = _set_size(config.held_out, len(splits), eligible, int(is_own.sum()), name)
        for split, added in _more_sources(chosen, size, sources, group_of_source, is_own).items():
            chosen[split] += added
    return chosen


def _more_sources(
    chosen: HeldOut, size: int, sources: np.ndarray, groups: np.ndarray, is_own: np.ndarray
) -> HeldOut:
    """Return the sources to add, so that each set has `size` of those of one direction.

    Args:
        chosen: The sets so far.
        size: How many of the direction's sources each set should have.
        sources: The hashes of all eligible sources.
        groups: The group of each source.
        is_own: Whether each source is one of the direction's.
    """
    room = {}
    is_free = is_own.copy()
    for split, members in chosen.items():
        is_member = np.isin(sources, np.array(members, np.uint64))
        room[split] = max(0, size - int((is_member & is_own).sum()))
        is_free &= ~is_member

    added = _fill_sets(room, _ranked_groups(sources[is_free], groups[is_free]))
    if any(room[split] - len(members) > size / 2 for split, members in added.items()):
        # Too few groups are small enough, so hold out single source sentences.
        single_sources = ([source] for source in sources[is_free].tolist())
        return _fill_sets(room, single_sources)

    # The rest of each group, such as the reversed pairs, goes into the same set.
    taken = [source for members in chosen.values() for source in members]
    is_other = ~is_own & ~np.isin(sources, np.array(taken, np.uint64))
    for members in added.values():
        added_groups = groups[np.isin(sources, np.array(members, np.uint64))]
        members += sources[is_other & np.isin(groups, added_groups)].tolist()
    return added


def take(config: DataConfig, held_out: HeldOut) -> dict[str, list[Example]]:
    """Read the training data, and return the distinct pairs that have each set's sources."""
    by_source: dict[int, dict[tuple[Pair, str], Example]] = {}
    for sources in held_out.values():
        for source in sources:
            by_source[source] = {}

    for example, is_eligible in _examples_with_eligibility(config):
        found = by_source.get(sentence_hash(example.source))
        if is_eligible and found is not None:
            found[example.pair, str(example.direction)] = example

    sets: dict[str, list[Example]] = {split: [] for split in held_out}
    for split, sources in held_out.items():
        for source in sources:
            found = by_source[source]
            sets[split] += [found[pair] for pair in sorted(found)]
    return sets


def read_candidates(config: DataConfig) -> Candidates:
    """Read the training data once, and keep only its hashes."""
    hashes = array("Q")  # Unlike a list, this takes only eight bytes for each sentence.
    flags = bytearray()
    directions = array("H")
    number_of: dict[Direction | None, int] = {d: n for n, d in enumerate(config.directions)}
    for example, is_eligible in _examples_with_eligibility(config):
        hashes.append(sentence_hash(example.source))
        hashes.append(sentence_hash(example.target))
        flags.append(is_eligible)
        directions.append(number_of.get(example.direction, 0))
    return Candidates(
        hashes=np.frombuffer(hashes, np.uint64).reshape(-1, 2),
        is_eligible=np.frombuffer(flags, bool),
        directions=np.frombuffer(directions, np.uint16),
    )


def _examples_with_eligibility(config: DataConfig) -> Iterator[tuple[Example, bool]]:
    """Stream each training example, with whether it could stand in a held-out set."""
    # A tag marks text that is unlike real input, such as back-translations, unless all have one.
    all_are_tagged = all(source.tag for source in _given_sources(config))
    for example in with_reversed(read_examples(config, _given_sources(config))):
        is_real = all_are_tagged or not example.origin.tag
        source_bytes = len(example.source.encode())
        target_bytes = len(example.target.encode())
        fits = 0 < source_bytes <= MAX_LINE_BYTES and 0 < target_bytes <= MAX_LINE_BYTES
        yield example, is_real and fits


def _given_sources(config: DataConfig) -> list[Source]:
    """Return the sources that no model wrote, so that the sets are the same for every teacher."""
    return [source for source in config.train if not source.translated]


def _group_numbers(hashes: np.ndarray) -> np.ndarray:
    """Return each pair's connected component, in the graph of sentences whose edges are pairs."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    sentences, nodes = np.unique(hashes, return_inverse=True)
    nodes = nodes.reshape(-1, 2)  # [pair, side]
    # The empty sentence would join pairs that have nothing in common.
    edges = nodes[(hashes != EMPTY).all(axis=1)]
    graph = coo_array(
        (np.ones(len(edges), bool), (edges[:, 0], edges[:, 1])),
        shape=(len(sentences), len(sentences)),
    )
    _, component_of_node = connected_components(graph, directed=False)
    return component_of_node[nodes[:, 0]]


def _set_size(
    requested: int, sets: int, is_eligible: np.ndarray, eligible_sources: int, name: str
) -> int:
    """Return the number of source sentences in each set, at most a twentieth of the pairs."""
    pairs = len(is_eligible)
    eligible_pairs = int(is_eligible.sum())
    size = min(requested, eligible_pairs // 20)
    if eligible_sources < requested * sets:
        size = min(size, eligible_sources // (sets + 1))  # This leaves as many for training.
    if size:
        return size
    if pairs > 2 * eligible_pairs:
        raise JaxmtError(
            f"{pairs - eligible_pairs} of the {pairs} pairs of {name} have an empty side, are "
            f"tagged, are in the test set, or have a line of over {MAX_LINE_BYTES:,} bytes, so "
            "none can be held out. Give one sentence on each line, or give data.valid."
        )
    raise JaxmtError(
        f"{name} has {eligible_pairs} pairs, too few to hold out a validation set. Give data.valid."
    )


def _ranked_groups(sources: np.ndarray, groups: np.ndarray) -> Iterator[list[int]]:
    """Yield the source hashes of each group that is small enough, ordered by its first hash."""
    # Within a group, the hashes are sorted by their low bytes. If a group's first hash were its
    # smallest, large groups would rank early.
    order = np.lexsort((sources.byteswap(), groups))
    sources = sources[order]
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    for group in np.argsort(sources[starts]):
        if sizes[group] <= MAX_GROUP_SOURCES:
            start = starts[group]
            yield sources[start : start + sizes[group]].tolist()


def _fill_sets(room: dict[str, int], groups: Iterable[list[int]]) -> HeldOut:
    """Put each group into the first set that has room for it, until all sets are full."""
    chosen: HeldOut = {split: [] for split in room}
    for group in groups:
        for split, members in chosen.items():
            if len(members) + len(group) <= room[split]:
                members.extend(group)
                break
        if all(len(members) == room[split] for split, members in chosen.items()):
            break
    return chosen
