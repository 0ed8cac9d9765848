"""Recurrent units.

Each splits its work in two. `project` multiplies the input, which a caller can do for a whole
sentence at once. `__call__` is the rest, which has to wait for the previous state.
"""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import Initializer
from jaxtyping import Array, Bool, Float, PyTree

from jaxmt.kernels.linear import Linear, RecurrentLinear
from jaxmt.kernels.numerics import FLOAT32, Numerics
from jaxmt.kernels.scan import over_time
from jaxmt.models.sequences import Vectors


class CellState(NamedTuple):
    """The state of a recurrent unit.

    Attributes:
        output: What the unit shows to other layers: s in Bahdanau's decoder, and an LSTM's h.
        memory: Any other arrays that it keeps, such as an LSTM's c.
    """

    output: Float[Array, "... width"]
    memory: PyTree = None


class Cell(nn.Module):
    """A recurrent unit. A subclass sets `gates`, and defines `update`.

    Attributes:
        width: The size of the state.
        numerics: The precision of the matmuls.
        kernel_init: How the matrices for the input and the context start.
        recurrent_init: How each square matrix for the previous state starts.
        norm: Makes a norm for the sums that go into the gates (Ba et al. 2016), from its `width`,
            `numerics` and `name`. None leaves them as they are.
    """

    width: int
    numerics: Numerics = FLOAT32
    kernel_init: Initializer = nn.initializers.glorot_uniform()
    recurrent_init: Initializer = nn.initializers.orthogonal()
    norm: Callable[..., nn.Module] | None = None

    gates = 1
    """How many vectors of the unit's width `update` wants from the input."""

    def setup(self) -> None:
        """Make the matrices W for the input and C for the context, all gates' side by side."""
        size = self.gates * self.width
        self.input = Linear(size, self.numerics, True, self.kernel_init)
        self.context = RecurrentLinear(size, self.numerics, False, self.kernel_init)

    def project(self, x: Float[Array, "... input"]) -> Float[Array, "... gates"]:
        """Do the work that needs no state.

        Args:
            x: The inputs of any number of steps.

        Returns:
            W x + b.
        """
        return self.input(x)

    def __call__(
        self, state: CellState, projected: Array, context: Array | None = None
    ) -> CellState:
        """Take one step.

        Args:
            state: The previous state.
            projected: The step's input, after `project`.
            context: In a decoder, the context c from attention.

        Returns:
            The next state.
        """
        if context is not None:
            projected += self.context(context)
        return self.update(state, projected)

    def update(self, state: CellState, inputs: Float[Array, "... gates"]) -> CellState:
        """Apply the unit's equations.

        Args:
            state: The previous state.
            inputs: W x + C c + b, for all gates side by side.

        Returns:
            The next state.
        """
        raise NotImplementedError

    def zeros(self, batch: int) -> CellState:
        """Make the state before the first word.

        Args:
            batch: The number of sentences.

        Returns:
            A state of zeros.
        """
        return CellState(jnp.zeros((batch, self.width)))

    @nn.nowrap
    def recurrent(self, gates: int, name: str) -> RecurrentLinear:
        """Make a layer for the previous state, within `update`.

        Args:
            gates: How many square matrices U it has side by side. Each is initialised by itself.
            name: The layer's name.

        Returns:
            The layer.
        """

        def init(key: Array, shape: tuple[int, ...], dtype: jnp.dtype = jnp.float32) -> Array:
            square = (self.width, self.width)
            keys = jax.random.split(key, gates)
            return jnp.hstack([self.recurrent_init(key, square, dtype) for key in keys])

        return RecurrentLinear(gates * self.width, self.numerics, False, init, name=name)  # type: ignore[arg-type]

    @nn.nowrap
    def normalised(self, x: Array, name: str) -> Array:
        """Apply the config's norm, if it has one, within `update`.

        Args:
            x: The sum that goes into some gates.
            name: The norm's name.

        Returns:
            The sum after the norm.
        """
        if self.norm is None:
            return x
        return self.norm(width=x.shape[-1], numerics=self.numerics, name=name)(x)


class GRU(Cell):
    """The gated unit of Bahdanau §A.1.1. Its reset gate acts before U, unlike Flax's or cuDNN's."""

    gates = 3

    @nn.compact
    def update(self, state: CellState, inputs: Float[Array, "... gates"]) -> CellState:
        """Mix the previous state s with a proposal s̃, as the update gate z says."""
        s = state.output
        gate_inputs, proposal_input = jnp.split(inputs, [2 * self.width], axis=-1)
        # z = σ(W_z e + U_z s + C_z c), and r likewise
        gates = gate_inputs + self.recurrent(2, "gate_weights")(s)
        z, r = jnp.split(nn.sigmoid(self.normalised(gates, "gate_norm")), 2, axis=-1)
        # s̃ = tanh(W e + U (r ∘ s) + C c)
        proposal = proposal_input + self.recurrent(1, "proposal_weights")(r * s)
        proposal = jnp.tanh(self.normalised(proposal, "proposal_norm"))
        return CellState((1 - z) * s + z * proposal)


class LSTM(Cell):
    """The LSTM without peepholes."""

    gates = 4

    @nn.compact
    def update(self, state: CellState, inputs: Float[Array, "... gates"]) -> CellState:
        """Update the memory c through the input and forget gates, and show it through a third."""
        gates = inputs + self.recurrent(4, "gate_weights")(state.output)
        i, f, o, proposal = jnp.split(self.normalised(gates, "gate_norm"), 4, axis=-1)
        # The forget gate has 1 added, so that the unit begins by remembering.
        c = nn.sigmoid(f + 1) * state.memory + nn.sigmoid(i) * jnp.tanh(proposal)
        return CellState(output=nn.sigmoid(o) * jnp.tanh(c), memory=c)

    def zeros(self, batch: int) -> CellState:
        """Return zeros for h and for c."""
        zeros = jnp.zeros((batch, self.width))
        return CellState(zeros, zeros)


def read(
    cell: Cell, x: Vectors, mask: Bool[Array, "batch length"], backward: bool = False
) -> tuple[CellState, Vectors]:
    """Run a cell along a sentence from zeros. Return its last state and all its outputs."""

    def step(cell: Cell, state: CellState, inputs: tuple[Array, Array]) -> tuple[CellState, Array]:
        projected, is_token = inputs

        def unless_padding(new: Array, old: Array) -> Array:
            return jnp.where(is_token[:, None], new, old)

        state = jax.tree.map(unless_padding, cell(state, projected), state)
        return state, state.output

    return over_time(cell, step, cell.zeros(len(x)), (cell.project(x), mask), reverse=backward)
