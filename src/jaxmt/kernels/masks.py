"""Dropout masks from a hash of the row's number and the place within the row.

A row then gets the same mask on whichever device it lands. The hash also fuses with the arithmetic
around it, where the masks of `jax.random` are several times slower on a CPU.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, UInt32

RowSeeds = UInt32[Array, "batch 2"]


def row_seeds(key: Array, rows: Int[Array, "batch"]) -> RowSeeds:
    """Return 64 random bits for each row, from its number in the whole batch."""

    def seed_of(row: Array) -> Array:
        return jax.random.bits(jax.random.fold_in(key, row), (2,), jnp.uint32)

    return jax.vmap(seed_of)(rows)


def fold_in(seeds: RowSeeds, number: int | Array) -> RowSeeds:
    """Return new seeds, which are independent for each `number`."""
    return _mix(seeds ^ _mix(jnp.uint32(number)))


def keep_mask(seeds: RowSeeds, shape: tuple[int, ...], rate: float) -> Bool[Array, "batch ..."]:
    """Return a mask of this shape for each row, which is False with the probability `rate`."""
    broadcast_shape = (-1,) + (1,) * len(shape)
    first_seed = seeds[:, 0].reshape(broadcast_shape)
    second_seed = seeds[:, 1].reshape(broadcast_shape)
    place = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    bits = _mix(_mix(place + first_seed) ^ second_seed)
    return bits >= jnp.uint32(rate * 2**32)


def _mix(x: Array) -> Array:
    """Apply MurmurHash3's finaliser, in which every input bit reaches every output bit."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
