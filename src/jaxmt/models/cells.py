"""Recurrent units.

Each splits its work in two. `project` is the product with the input, which a caller does for a whole
sentence at once. `__call__` is the part that has to wait for the previous state.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import Initializer
from jaxtyping import Array, Bool, Float

from jaxmt.kernels.numerics import FLOAT32, Numerics
from jaxmt.models.layers import Linear
from jaxmt.models.scanning import over_time
from jaxmt.models.sequences import Vectors
from jaxmt.part import Part

State = tuple[Float[Array, "... width"], ...]
"""The unit's output first, then anything else that it remembers."""


class Cell(nn.Module):
    width: int
    numerics: Numerics = FLOAT32
    kernel_init: Initializer = nn.initializers.glorot_uniform()
    recurrent_init: Initializer = nn.initializers.orthogonal()
    norm: Part | None = None
    """Of the sums that go into the gates (Ba et al. 2016)."""

    gates = 0
    state_parts = 0

    def setup(self) -> None:
        self.input = Linear(self.gates * self.width, self.numerics, True, self.kernel_init)
        self.context = Linear(self.gates * self.width, self.numerics, False, self.kernel_init)

    def project(self, x: Float[Array, "... input"]) -> Float[Array, "... gates"]:
        return self.input(x)

    def __call__(self, state: State, projected: Array, context: Array | None = None) -> State:
        return self.update(
            state, projected if context is None else projected + self.context(context)
        )

    def update(self, state: State, inputs: Float[Array, "... gates"]) -> State:
        raise NotImplementedError

    def zeros(self, *batch: int) -> State:
        return (jnp.zeros((*batch, self.width)),) * self.state_parts

    @nn.nowrap
    def normalised(self, x: Array, name: str) -> Array:
        return self.norm.bind(width=x.shape[-1])(name=name)(x) if self.norm else x

    @nn.nowrap
    def recurrent(self, gates: int, name: str) -> Linear:
        """Several gates' square matrices side by side, each initialised by itself."""

        def init(key: Array, shape: tuple[int, ...], dtype: jnp.dtype = jnp.float32) -> Array:
            square = self.width, self.width
            return jnp.hstack(
                [self.recurrent_init(key, square, dtype) for key in jax.random.split(key, gates)]
            )

        return Linear(gates * self.width, self.numerics, False, init, name=name)  # type: ignore[arg-type]


class GRU(Cell):
    """Bahdanau §A.1.1. The reset gate acts before U, unlike in Flax's and cuDNN's GRU."""

    gates = 3
    state_parts = 1

    @nn.compact
    def update(self, state: State, inputs: Float[Array, "... gates"]) -> State:
        (s,) = state
        gate_inputs, proposal_input = jnp.split(inputs, [2 * self.width], axis=-1)
        # z = σ(W_z e + U_z s + C_z c), and r likewise
        gates = gate_inputs + self.recurrent(2, "gate_weights")(s)
        z, r = jnp.split(nn.sigmoid(self.normalised(gates, "gate_norm")), 2, axis=-1)
        # s̃ = tanh(W e + U (r ∘ s) + C c)
        proposal = proposal_input + self.recurrent(1, "proposal_weights")(r * s)
        proposal = jnp.tanh(self.normalised(proposal, "proposal_norm"))
        return ((1 - z) * s + z * proposal,)


class LSTM(Cell):
    """The LSTM without peepholes. The forget gate's bias starts at 1, so that it begins by remembering."""

    gates = 4
    state_parts = 2

    @nn.compact
    def update(self, state: State, inputs: Float[Array, "... gates"]) -> State:
        h, c = state
        gates = inputs + self.recurrent(4, "gate_weights")(h)
        i, f, o, proposal = jnp.split(self.normalised(gates, "gate_norm"), 4, axis=-1)
        c = nn.sigmoid(f + 1) * c + nn.sigmoid(i) * jnp.tanh(proposal)
        return nn.sigmoid(o) * jnp.tanh(c), c


def read(
    cell: Cell, x: Vectors, mask: Bool[Array, "batch length"], backward: bool
) -> tuple[State, Vectors]:
    """Runs a cell along a sentence from a zero state. Padding leaves the state as it is."""

    def step(cell: Cell, state: State, inputs: tuple[Array, Array]) -> tuple[State, Array]:
        projected, is_token = inputs
        updated = cell(state, projected)
        state = tuple(
            jnp.where(is_token[:, None], new, old) for new, old in zip(updated, state, strict=True)
        )
        return state, state[0]

    return over_time(cell, step, cell.zeros(len(x)), (cell.project(x), mask), backward)
