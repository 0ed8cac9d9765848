"""Dropout masks from a hash of the row and the place in it.

A row then gets the same mask on whichever device it lands. The hash also fuses with the arithmetic around it,
where jax.random's masks are several times slower on a CPU.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, UInt32

RowSeeds = UInt32[Array, "batch 2"]


def row_seeds(key: Array, rows: Int[Array, "batch"]) -> RowSeeds:
    """`rows` are the rows' numbers in the whole batch."""
    return jax.vmap(lambda row: jax.random.bits(jax.random.fold_in(key, row), (2,), jnp.uint32))(
        rows
    )


def fold_in(seeds: RowSeeds, number: int | Array) -> RowSeeds:
    """Independent seeds for each `number`."""
    return _mix(seeds ^ _mix(jnp.uint32(number)))


def keep_mask(seeds: RowSeeds, shape: tuple[int, ...], rate: float) -> Bool[Array, "batch ..."]:
    """False with the probability `rate`. `shape` is that of one row."""
    first, second = (seeds[:, i].reshape(-1, *[1] * len(shape)) for i in range(2))
    place = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    return _mix(_mix(place + first) ^ second) >= jnp.uint32(rate * 2**32)


def _mix(x: Array) -> Array:
    """MurmurHash3's finaliser: every input bit reaches every output bit."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
