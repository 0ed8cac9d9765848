"""jaxmt's rule for dropout, and an interceptor that makes Flax's own `nn.Dropout` follow it.

An explicit `deterministic` is obeyed. Without one, dropout is on exactly when the pass was given a
"dropout" key. So no flag has to be handed down through the layers.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import flax.linen as nn
from flax.linen.module import InterceptorContext
from jaxtyping import Array

from jaxmt.errors import JaxmtError


def is_on(layer: nn.Dropout, deterministic: bool | None, rng: Array | None = None) -> bool:
    """Return whether a dropout layer drops anything when it is called with these arguments."""
    if deterministic is None:
        deterministic = layer.deterministic
    if deterministic or layer.rate == 0:
        return False
    if rng is not None or layer.has_rng(layer.rng_collection):
        return True
    if deterministic is None or layer.is_initializing():
        return False
    place = "/".join(layer.path) or "the top"
    raise JaxmtError(
        f"The dropout at {place} has deterministic=False, but only "
        f'training gives it a "{layer.rng_collection}" key. Leave `deterministic` out, and it is '
        "on in training and off elsewhere."
    )


def intercept_dropout(replacement: Callable[..., Array], *classes: type) -> AbstractContextManager:
    """Within it, calls of layers of exactly these classes go to `replacement(layer, call, ...)`."""

    def intercept(call: Callable, args: tuple, kwargs: dict, context: InterceptorContext) -> Any:
        if type(context.module) in classes and context.method_name == "__call__":
            return replacement(context.module, call, *args, **kwargs)
        return call(*args, **kwargs)

    return nn.intercept_methods(intercept)


def flax_dropout_by_rule() -> AbstractContextManager:
    """Within it, `nn.Dropout` follows the rule, where it would ask for a `deterministic`."""

    def by_rule(
        layer: nn.Dropout,
        call: Callable[..., Array],
        inputs: Array,
        deterministic: bool | None = None,
        rng: Array | None = None,
    ) -> Array:
        if not is_on(layer, deterministic, rng):
            return inputs
        # Flax wants the flag from the field or from the call, and never from both.
        return call(inputs, deterministic=False if layer.deterministic is None else None, rng=rng)

    return intercept_dropout(by_rule, nn.Dropout)
