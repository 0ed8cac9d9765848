"""Draws dropout masks in a way that does not depend on how a batch is divided among devices."""

import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxmt.kernels import masks
from jaxmt.kernels.flax_dropout import intercept_dropout, is_on
from jaxmt.models.dropout import Dropout


def dropout_by_row(key: Array, rows: Int[Array, "batch"]) -> AbstractContextManager:
    """Within it, a row's masks depend only on `key`, the layer, and the row's number.

    `rows` has the numbers that this device's rows have in the whole batch. A mask on a parameter is
    the same on every device. Any other array whose first axis is not the rows gets other masks
    when the batch is divided in another way.
    """
    seeds_of_rows = masks.row_seeds(key, rows)
    called: set[tuple[str, ...]] = set()

    def seeds_for_call(
        layer: nn.Dropout, seeds: Array, rng: Array | None, step: Array | None
    ) -> Array:
        """Return seeds that no other layer, call or step has."""
        if isinstance(layer, Dropout) and (step is not None or layer.path not in called):
            # The layer's path is enough here, and costs no random key.
            called.add(layer.path)
            if step is not None:
                seeds = masks.fold_in(seeds, step)
            return masks.fold_in(seeds, zlib.crc32("/".join(layer.path).encode()))
        if rng is None:
            rng = layer.make_rng(layer.rng_collection)
        return masks.fold_in(seeds, jax.random.bits(rng))

    def drop(
        layer: nn.Dropout,
        plain_call: Callable,
        inputs: Array,
        deterministic: bool | None = None,
        rng: Array | None = None,
        step: Array | None = None,
    ) -> Array:
        if not is_on(layer, deterministic, rng):
            return inputs
        if layer.rate == 1:
            return jnp.zeros_like(inputs)
        shape = _mask_shape(inputs, layer)
        is_parameter = _is_parameter(inputs, layer)
        seeds = masks.row_seeds(key, jnp.zeros(1, jnp.int32)) if is_parameter else seeds_of_rows
        seeds = seeds_for_call(layer, seeds, rng, step)
        if not is_parameter and shape[:1] == rows.shape:
            keep = masks.keep_mask(seeds, shape[1:], layer.rate)
        else:
            keep = masks.keep_mask(seeds[:1], shape, layer.rate)[0]
        return jnp.where(keep, inputs * (1 / (1 - layer.rate)), 0)

    return intercept_dropout(drop, Dropout, nn.Dropout)


def _mask_shape(inputs: Array, layer: nn.Dropout) -> tuple[int, ...]:
    shape = list(inputs.shape)
    for axis in layer.broadcast_dims:
        shape[axis] = 1
    return tuple(shape)


def _is_parameter(inputs: Array, layer: nn.Dropout) -> bool:
    """Return whether the array is a parameter of the module that holds the dropout layer."""
    if not isinstance(layer.parent, nn.Module):
        return False
    params = layer.parent.variables.get("params", {})
    return any(inputs is leaf for leaf in jax.tree.leaves(params))
