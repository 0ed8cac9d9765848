"""The small layers that both architectures use."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import Initializer
from jaxtyping import Array, Float, Int

from jaxmt.kernels.numerics import FLOAT32, Numerics
from jaxmt.models.dropout import Dropout as Dropout


def recomputed(layer: Any, numerics: Numerics) -> Any:
    """With rematerialisation, the backward pass runs `layer` again instead of keeping its activations."""
    return nn.remat(layer) if numerics.rematerialize else layer


@jax.custom_jvp
def relu(x: Array) -> Array:
    """Its slope is read from its result, so the input need not be kept, and a GPU applies it within the product."""
    return jnp.maximum(x, 0)


relu.defjvps(lambda tangent, y, x: jnp.where(y != 0, tangent, 0))  # XLA would turn y > 0 into x > 0


class Linear(nn.Module):
    size: int
    numerics: Numerics = FLOAT32
    use_bias: bool = True
    kernel_init: Initializer = nn.initializers.glorot_uniform()

    @nn.compact
    def __call__(
        self, x: Float[Array, "... input"], times_kernel: Callable | None = None
    ) -> Float[Array, "... size"]:
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.size))
        y = times_kernel(x) if times_kernel else self.numerics.matmul(x, kernel)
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
        self.source_table = (
            self.target_table if self.tie in ("all", "inputs") else table("source", self.size)
        )
        self.output_table = (
            self.target_table
            if self.tie in ("all", "target")
            else table("output", self.output_size)
        )

    def source(self, ids: Int[Array, "..."]) -> Float[Array, "... size"]:
        return jnp.asarray(self.source_table)[ids]

    def target(self, ids: Int[Array, "..."]) -> Float[Array, "... size"]:
        return jnp.asarray(self.target_table)[ids]

    def output(self) -> Float[Array, "vocab output_size"]:
        return self.output_table
