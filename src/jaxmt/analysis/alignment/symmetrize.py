"""One alignment from those of the two directions."""

from collections.abc import Callable
from itertools import product

from jaxmt.analysis.alignment.aligner import Links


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


SYMMETRIZERS: dict[str, Callable[[Links, Links], Links]] = {
    "grow-diag": grow_diag,
    "intersect": set.intersection,
    "union": set.union,
}
DEFAULT_SYMMETRIZER = "intersect"
