"""Lets any of Flax's recurrent cells, or a user's `nn.RNNCellBase`, serve as a `Cell`."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from jaxmt.models.cells import Cell, CellState


class FlaxCell(Cell):
    """Wraps a cell that maps `(carry, input)` to `(carry, output)`.

    The carry's last array is taken as the output, as it is in all of Flax's cells. In a decoder,
    the context is appended to the input.
    """

    make_cell: Callable[..., nn.RNNCellBase] = nn.GRUCell
    """Gets `features`, the width."""

    def setup(self) -> None:
        """Make the wrapped cell."""
        self.cell = self.make_cell(features=self.width)

    def project(self, x: Array) -> Array:
        """Return `x`, since the wrapped cell multiplies its input itself."""
        return x

    def __call__(
        self, state: CellState, projected: Array, context: Array | None = None
    ) -> CellState:
        """Take one step of the wrapped cell."""
        x = projected if context is None else jnp.concatenate([projected, context], axis=-1)
        structure = jax.tree.structure(self._zero_carry(1))
        carry = jax.tree.unflatten(structure, [*state.memory, state.output])
        carry, _ = self.cell(carry, x)
        return _as_state(carry)

    def zeros(self, batch: int) -> CellState:
        """Return the wrapped cell's first carry."""
        return _as_state(self._zero_carry(batch))

    def _zero_carry(self, batch: int) -> PyTree:
        return self.cell.initialize_carry(jax.random.key(0), (batch, self.width))


def _as_state(carry: PyTree) -> CellState:
    *memory, output = jax.tree.leaves(carry)
    return CellState(output, memory)
