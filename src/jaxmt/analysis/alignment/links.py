"""Chooses links between words from a matrix of weights [target word, source word]."""

import numpy as np

Links = set[tuple[int, int]]
"""Each link is (source word, target word), counted from 0."""


def pharaoh(links: Links) -> str:
    """Write links in the Pharaoh format, such as "0-0 1-2 2-1"."""
    return " ".join(f"{source}-{target}" for source, target in sorted(links))


def reverse_links(links: Links) -> Links:
    """Exchange the source and the target of each link."""
    return {(target, source) for source, target in links}


def shift_links(links: Links, source_offset: int, target_offset: int) -> Links:
    """Add an offset to each link's source word, and another to its target word."""
    return {(source + source_offset, target + target_offset) for source, target in links}


def strongest(weights: np.ndarray) -> Links:
    """Link each target word to the source word of whose total weight it gives the largest share.

    By weight alone, the source words that draw attention at every step would take most links.
    """
    shares = weights / (weights.sum(axis=0) + 0.01)
    links = set()
    for target, row in enumerate(shares):
        if row.any():
            links.add((int(row.argmax()), target))
    return links


def above(weights: np.ndarray, threshold: float) -> Links:
    """Link all the pairs of words whose weight is over the threshold."""
    return {(source, target) for target, source in np.argwhere(weights > threshold).tolist()}


def mutual_best(weights: np.ndarray, threshold: float) -> Links:
    """Link the words that are each other's first choice, with a weight over the threshold."""
    links = set()
    for source, target in above(weights, threshold):
        if weights[target].argmax() == source and weights[:, source].argmax() == target:
            links.add((source, target))
    return links
