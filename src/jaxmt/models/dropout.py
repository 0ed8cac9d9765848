"""Dropout is Flax's. While jaxmt trains, it only draws the masks in a way that doesn't depend on the devices."""

import zlib
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxmt.kernels import masks
from jaxmt.part import Part, parameters

FLAGS = {"train": True, "training": True, "is_training": True, "deterministic": False}
"""The usual names by which a Flax module asks whether it is training, each with its value if so."""


class Dropout(nn.Dropout):
    """On exactly when `rngs` has a "dropout" key, so no flag has to be handed down to it."""

    def __call__(
        self, inputs: Array, deterministic: bool | None = None, step: Array | None = None
    ) -> Array:
        """`step` counts the steps of a recurrence."""
        if deterministic or not self.has_rng(self.rng_collection):
            return inputs
        return super().__call__(inputs, deterministic=False if self.deterministic is None else None)


def _in_mode(training: bool, dropout: Callable[..., Array]) -> AbstractContextManager:
    """Calls `dropout` in place of every dropout layer, and tells any module that asks whether this is training."""

    def intercept(call: Callable, arguments: tuple, keywords: dict[str, Any], context: Any) -> Any:
        module = context.module
        if context.method_name == "__call__" and type(module) in (Dropout, nn.Dropout):
            return dropout(module, *arguments, **keywords)
        fields, asked = _flags_of(module.__class__, context.method_name)
        for name in (name for name, default in fields.items() if getattr(module, name) == default):
            object.__setattr__(
                module, name, FLAGS[name] == training
            )  # Flax made this copy for this one pass
        given = {*asked[: len(arguments)], *keywords, *fields}
        return call(
            *arguments,
            **keywords,
            **{name: FLAGS[name] == training for name in (FLAGS.keys() & asked) - given},
        )

    return nn.intercept_methods(intercept)


@lru_cache(1024)
def _flags_of(kind: type, method: str) -> tuple[dict[str, Any], list[str]]:
    """The flags among a module's fields, with their defaults, and the parameters of its method."""
    fields = {name: default for name, default in Part(kind).defaults().items() if name in FLAGS}
    return fields, parameters(function)[1:] if callable(
        function := getattr(kind, method, None)
    ) else []


def dropout_off() -> AbstractContextManager:
    """For everything but training. Flax's own layer needs no `deterministic` within it."""
    return _in_mode(False, lambda layer, inputs, *_, **__: inputs)


def not_by_row(forward: Callable[[int], Any]) -> set[tuple]:
    """The dropouts whose first axis is not the batch's, as on weights. It may still be as long, by chance."""
    rows, found = 1009, set[tuple]()

    def note(layer: nn.Dropout, inputs: Array, *_: Any, **__: Any) -> Array:
        found.update([(layer.path, inputs.shape)] if inputs.shape[:1] != (rows,) else [])
        return inputs

    with _in_mode(True, note):
        jax.eval_shape(lambda: forward(rows))
    return found


def dropout_by_row(
    key: Array, rows: Int[Array, "batch"], others: Collection[tuple] = ()
) -> AbstractContextManager:
    """Within it, a row's masks depend only on `key`, the layer, and the row's number in the whole batch."""
    seeds, used = masks.row_seeds(key, rows), set()

    def drop(
        layer: nn.Dropout,
        inputs: Array,
        deterministic: bool | None = None,
        rng: Any = None,
        step: Any = None,
    ) -> Array:
        if deterministic or layer.deterministic or layer.rate == 0:
            return inputs
        if layer.rate == 1:
            return jnp.zeros_like(inputs)
        shared = {axis % inputs.ndim for axis in layer.broadcast_dims}
        shape = tuple(1 if axis in shared else size for axis, size in enumerate(inputs.shape))
        if isinstance(layer, Dropout) and (step is not None or layer.path not in used):
            used.add(layer.path)
            own = masks.fold_in(
                seeds if step is None else masks.fold_in(seeds, step), _checksum(layer.path)
            )
        else:  # Flax's keys tell a layer's calls apart, also within a scan
            own = masks.fold_in(
                seeds, jax.random.bits(layer.make_rng("dropout") if rng is None else rng)
            )
        by_row = shape[:1] == rows.shape and (layer.path, inputs.shape) not in others
        keep = (
            masks.keep_mask(own, shape[1:], layer.rate)
            if by_row
            else masks.keep_mask(own[:1], shape, layer.rate)[0]
        )
        return jnp.where(keep, inputs * (1 / (1 - layer.rate)), 0)

    return _in_mode(True, drop)


def _checksum(path: tuple[str, ...]) -> int:
    return zlib.crc32("/".join(path).encode())
