"""One alignment from those of the two directions."""

from collections.abc import Callable
from itertools import product

import numpy as np

from jaxmt.analysis.alignment.links import Links, above, mutual_best, strongest

Symmetrizer = Callable[[np.ndarray, np.ndarray], Links]
"""From each direction's weights, of which the second are [source, target]."""

STRONG = 0.25


def by_weights(forward: np.ndarray, backward: np.ndarray) -> Links:
    """The strong links of their geometric mean. Half as strong will do, for words that choose each other."""
    both = np.sqrt(forward * backward.T)
    return above(both, STRONG) | mutual_best(both, STRONG / 2)


def grow_diag(forward: Links, backward: Links) -> Links:
    """Koehn et al. 2003: from the links in both, grow into neighbouring links in either that reach a new word."""
    links, grew = forward & backward, True
    sources, targets = {i for i, _ in links}, {j for _, j in links}
    while grew:
        grew = False
        for i, j in sorted((forward | backward) - links):
            touches = any(near in links for near in product((i - 1, i, i + 1), (j - 1, j, j + 1)))
            if touches and (i not in sources or j not in targets):
                links.add((i, j))
                sources.add(i)
                targets.add(j)
                grew = True
    return links


def _by_links(combine: Callable[[Links, Links], Links]) -> Symmetrizer:
    return lambda forward, backward: combine(
        strongest(forward), {(i, j) for j, i in strongest(backward)}
    )


SYMMETRIZERS: dict[str, Symmetrizer] = {
    "weights": by_weights,
    "grow-diag": _by_links(grow_diag),
    "intersect": _by_links(set.intersection),
    "union": _by_links(set.union),
}
DEFAULT_SYMMETRIZER = "weights"
