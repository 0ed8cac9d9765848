"""Frozen weights, chosen by patterns such as `embeddings` or `encoder_*`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import jax
from jax.tree_util import KeyPath
from jaxtyping import Array

from jaxmt.errors import JaxmtError, suggest
from jaxmt.models.base import Params


def where_frozen(patterns: Sequence[str], frozen: Params, trained: Params) -> Params:
    """Take the weights that match a pattern from `frozen`, and all others from `trained`."""

    def choose(path: KeyPath, if_frozen: Array, if_trained: Array) -> Array:
        return if_frozen if _matches(path, patterns) else if_trained

    return jax.tree.map_with_path(choose, frozen, trained)


def require_freezable(patterns: Sequence[str], params: Params) -> None:
    """Refuse a pattern that matches no weights, and patterns that together match all weights."""
    paths = [path for path, _ in jax.tree.leaves_with_path(params)]
    for pattern in patterns:
        if not any(_matches(path, [pattern]) for path in paths):
            raise JaxmtError(
                f"train.freeze has '{pattern}', which names no weights. {suggest(pattern, params)}"
            )
    if all(_matches(path, patterns) for path in paths):
        raise JaxmtError("train.freeze leaves nothing to train. Name fewer weights.")


def _matches(path: KeyPath, patterns: Sequence[str]) -> bool:
    """Return whether a pattern names this weight, or a module that contains it."""
    name = jax.tree_util.keystr(path, simple=True, separator="/")
    return any(
        fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*") for pattern in patterns
    )
