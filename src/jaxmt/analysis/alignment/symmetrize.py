"""Combines the attention of two models, one for each direction, into one alignment."""

from collections.abc import Callable
from itertools import product

import numpy as np

from jaxmt.analysis.alignment.links import Links, above, mutual_best, reverse_links, strongest

Symmetrizer = Callable[[np.ndarray, np.ndarray], Links]
"""It takes the forward weights [target, source] and the backward weights [source, target]."""

STRONG_WEIGHT = 0.25


def by_weights(forward: np.ndarray, backward: np.ndarray) -> Links:
    """Link the words for which the geometric mean of the two directions' weights is strong.

    Half of that weight is enough for two words that are each other's first choice.
    """
    mean = np.sqrt(forward * backward.T)
    return above(mean, STRONG_WEIGHT) | mutual_best(mean, STRONG_WEIGHT / 2)


def grow_diag(forward: Links, backward: Links) -> Links:
    """Combine two sets of links by the grow-diag heuristic of Koehn et al. 2003.

    It starts from the links in both sets. It then adds each link of either set that is next to a
    chosen link and reaches a word which has no link yet.
    """
    links = forward & backward
    linked_sources = {source for source, _ in links}
    linked_targets = {target for _, target in links}
    has_grown = True
    while has_grown:
        has_grown = False
        for source, target in sorted((forward | backward) - links):
            neighbours = product(range(source - 1, source + 2), range(target - 1, target + 2))
            touches_a_link = any(neighbour in links for neighbour in neighbours)
            reaches_new_word = source not in linked_sources or target not in linked_targets
            if touches_a_link and reaches_new_word:
                links.add((source, target))
                linked_sources.add(source)
                linked_targets.add(target)
                has_grown = True
    return links


def _by_links(combine: Callable[[Links, Links], Links]) -> Symmetrizer:
    """Return a symmetrizer that first chooses each direction's links, and then combines them."""

    def symmetrize(forward: np.ndarray, backward: np.ndarray) -> Links:
        return combine(strongest(forward), reverse_links(strongest(backward)))

    return symmetrize


SYMMETRIZERS: dict[str, Symmetrizer] = {
    "weights": by_weights,
    "grow-diag": _by_links(grow_diag),
    "intersect": _by_links(set.intersection),
    "union": _by_links(set.union),
}
DEFAULT_SYMMETRIZER = "weights"
