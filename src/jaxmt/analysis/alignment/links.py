"""From weights between words, [target, source], to links."""

import numpy as np

Links = set[tuple[int, int]]
"""(source word, target word), from 0."""


def pharaoh(links: Links) -> str:
    return " ".join(f"{i}-{j}" for i, j in sorted(links))


def strongest(weights: np.ndarray) -> Links:
    """One for each target word, by its share of all that a source word receives.

    By weight alone, the words that draw every gaze would take most links.
    """
    return {
        (int(row.argmax()), j)
        for j, row in enumerate(weights / (weights.sum(axis=0) + 0.01))
        if row.any()
    }


def above(weights: np.ndarray, least: float) -> Links:
    return {(i, j) for j, i in np.argwhere(weights > least).tolist()}


def mutual_best(weights: np.ndarray, least: float) -> Links:
    """The words that are each other's first choice."""
    return {
        (i, j)
        for i, j in above(weights, least)
        if weights[j].argmax() == i and weights[:, i].argmax() == j
    }
