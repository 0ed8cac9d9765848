"""The small layers that both architectures use."""

import zlib
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import Initializer
from jaxtyping import Array, Float, Int, UInt32

from jaxmt.models.numerics import FLOAT32, Numerics

Noise = UInt32[Array, "batch 2"] | None
"""Random words for each row of a training batch; None turns dropout off."""


def recomputed(layer: Any, numerics: Numerics) -> Any:
    """With rematerialisation, the backward pass runs `layer` again instead of keeping its activations."""
    return nn.remat(layer) if numerics.rematerialize else layer


class Linear(nn.Module):
    size: int
    numerics: Numerics = FLOAT32
    use_bias: bool = True
    kernel_init: Initializer = nn.initializers.glorot_uniform()

    @nn.compact
    def __call__(self, x: Float[Array, "... input"]) -> Float[Array, "... size"]:
        y = self.numerics.matmul(x, self.param("kernel", self.kernel_init, (x.shape[-1], self.size)))
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.size,)).astype(y.dtype)
        return y


class Embeddings(nn.Module):
    """The source, target and output matrices, of which two or all three can be one."""

    vocab_size: int
    size: int
    output_size: int
    tie: str
    table_init: Initializer

    def setup(self) -> None:
        def table(name: str, size: int) -> Array:
            return self.param(name, self.table_init, (self.vocab_size, size))

        self.target_table = table("target", self.size)
        self.source_table = self.target_table if self.tie == "all" else table("source", self.size)
        self.output_table = table("output", self.output_size) if self.tie == "none" else self.target_table

    def source(self, ids: Int[Array, "..."]) -> Float[Array, "... size"]:
        return jnp.asarray(self.source_table)[ids]

    def target(self, ids: Int[Array, "..."]) -> Float[Array, "... size"]:
        return jnp.asarray(self.target_table)[ids]

    def output(self) -> Float[Array, "vocab output_size"]:
        return self.output_table


class Dropout(nn.Module):
    """Dropout whose mask is a hash of the row's noise, this layer's name and the position in the row.

    A row therefore gets the same mask on whichever device it lands. The hash also fuses with the
    arithmetic around it, where jax.random's masks are several times slower on a CPU.
    """

    rate: float

    def __call__(self, x: Float[Array, "batch ..."], noise: Noise) -> Float[Array, "batch ..."]:
        if noise is None or self.rate == 0:
            return x
        words = _fold(noise, zlib.crc32("/".join(self.path).encode()))
        first, second = (words[:, i].reshape(-1, *[1] * (x.ndim - 1)) for i in range(2))
        position = jnp.arange(x[0].size, dtype=jnp.uint32).reshape(x.shape[1:])
        keep = _mix(_mix(position + first) ^ second) >= jnp.uint32(self.rate * 2**32)
        return jnp.where(keep, x * (1 / (1 - self.rate)), 0)


def fold_noise(noise: Noise, number: int | Array) -> Noise:
    """Independent noise for each `number`, such as each step of a recurrence."""
    return None if noise is None else _fold(noise, number)


def _fold(words: Array, number: int | Array) -> Array:
    return _mix(words ^ _mix(jnp.uint32(number)))


def _mix(x: Array) -> Array:
    """MurmurHash3's finaliser: every input bit reaches every output bit."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def row_noise(key: Array, rows: Int[Array, "batch"]) -> UInt32[Array, "batch 2"]:
    """The noise of the given rows of a batch."""
    return jax.vmap(lambda row: jax.random.bits(jax.random.fold_in(key, row), (2,), jnp.uint32))(rows)
