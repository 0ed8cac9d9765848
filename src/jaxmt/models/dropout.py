"""Dropout is Flax's. While jaxmt trains, it only draws the masks in a way that doesn't depend on the devices."""

import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxmt.kernels import masks


class Dropout(nn.Dropout):
    """On exactly when `rngs` has a "dropout" key, so no flag has to be handed down to it."""

    def __call__(self, inputs: Array, deterministic: bool | None = None, step: Array | None = None) -> Array:
        """`step` counts the steps of a recurrence."""
        if deterministic or not self.has_rng(self.rng_collection):
            return inputs
        return super().__call__(inputs, deterministic=False if self.deterministic is None else None)


def _replacing_dropout(replacement: Callable[..., Array]) -> AbstractContextManager:
    def intercept(call: Callable, arguments: tuple, keywords: dict[str, Any], context: Any) -> Any:
        if type(context.module) in (Dropout, nn.Dropout) and context.method_name == "__call__":
            return replacement(context.module, *arguments, **keywords)
        return call(*arguments, **keywords)

    return nn.intercept_methods(intercept)


def dropout_off() -> AbstractContextManager:
    """For everything but training. Flax's own layer needs no `deterministic` within it."""
    return _replacing_dropout(lambda layer, inputs, *_, **__: inputs)


def dropout_by_row(key: Array, rows: Int[Array, "batch"]) -> AbstractContextManager:
    """Within it, a row's masks depend only on `key`, the layer, and the row's number in the whole batch."""
    seeds, used = masks.row_seeds(key, rows), set()

    def drop(
        layer: nn.Dropout, inputs: Array, deterministic: bool | None = None, rng: Any = None, step: Any = None
    ) -> Array:
        if deterministic or layer.deterministic or layer.rate == 0:
            return inputs
        if layer.rate == 1:
            return jnp.zeros_like(inputs)
        shared = {axis % inputs.ndim for axis in layer.broadcast_dims}
        shape = tuple(1 if axis in shared else size for axis, size in enumerate(inputs.shape))
        if isinstance(layer, Dropout) and (step is not None or layer.path not in used):
            used.add(layer.path)
            own = masks.fold_in(seeds if step is None else masks.fold_in(seeds, step), _checksum(layer.path))
        else:  # Flax's keys tell a layer's calls apart, also within a scan
            own = masks.fold_in(seeds, jax.random.bits(layer.make_rng("dropout") if rng is None else rng))
        by_row = shape[:1] == rows.shape
        keep = masks.keep_mask(own, shape[1:], layer.rate) if by_row else masks.keep_mask(own[:1], shape, layer.rate)[0]
        return jnp.where(keep, inputs * (1 / (1 - layer.rate)), 0)

    return _replacing_dropout(drop)


def _checksum(path: tuple[str, ...]) -> int:
    return zlib.crc32("/".join(path).encode())
