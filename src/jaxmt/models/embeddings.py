"""The embedding matrices, which every model has."""

import flax.linen as nn
import jax.numpy as jnp
from jax.nn.initializers import Initializer
from jaxtyping import Array, Float, Int


class Embeddings(nn.Module):
    """The source, target and output matrices, of which two or all three can be one.

    Attributes:
        vocab_size: The rows of each matrix.
        size: The columns of the source and target matrices.
        output_size: The columns of the output matrix.
        tie: Which are the target matrix too: "all", "inputs" (the source's), "target" (the
            output's) or "none".
        table_init: How the matrices start.
    """

    vocab_size: int
    size: int
    output_size: int
    tie: str
    table_init: Initializer

    def setup(self) -> None:
        """Make the matrices that are not tied."""

        def table(name: str, size: int) -> Array:
            return self.param(name, self.table_init, (self.vocab_size, size))

        self.target_table = table("target", self.size)
        if self.tie in ("all", "inputs"):
            self.source_table = self.target_table
        else:
            self.source_table = table("source", self.size)
        if self.tie in ("all", "target"):
            self.output_table = self.target_table
        else:
            self.output_table = table("output", self.output_size)

    def source(self, ids: Int[Array, "..."]) -> Float[Array, "... size"]:
        """Look up source tokens."""
        return jnp.asarray(self.source_table)[ids]

    def target(self, ids: Int[Array, "..."]) -> Float[Array, "... size"]:
        """Look up target tokens."""
        return jnp.asarray(self.target_table)[ids]

    def output(self) -> Float[Array, "vocab output_size"]:
        """Return the matrix of the softmax layer."""
        return self.output_table
