"""Frozen weights, chosen by patterns such as `embeddings` or `encoder_*`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import jax
from jax.tree_util import KeyPath
from jaxtyping import Array

from jaxmt.errors import JaxmtError, suggest
from jaxmt.models.base import Params


def without_frozen(patterns: Sequence[str], params: Params) -> Params:
    """Replace the weights that match a pattern by None, which JAX and Optax pass over."""

    def unless_frozen(path: KeyPath, weights: Array) -> Array | None:
        return None if _matches(path, patterns) else weights

    return jax.tree.map_with_path(unless_frozen, params)


def with_frozen(trained: Params, params: Params) -> Params:
    """Undo `without_frozen`: fill each None of `trained` with those weights of `params`."""

    def choose(old: Array, new: Array | None) -> Array:
        return old if new is None else new

    return jax.tree.map(choose, params, trained)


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
