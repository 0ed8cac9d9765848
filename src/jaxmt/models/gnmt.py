"""Where GNMT (Wu et al. 2016) differs from RNNsearch. Its coverage penalty is in `decoding/`."""

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxmt.models.cells import CellState, read
from jaxmt.models.dropout import Dropout
from jaxmt.models.rnnsearch import Carry, Decoder, Encoded, Encoder, Memory, StepOutput
from jaxmt.models.sequences import Vectors

FIRST_RESIDUAL_LAYER = 2
"""Residual connections start at the third layer. This counts from 0."""


class GNMTEncoder(Encoder):
    """An encoder whose bottom layer reads in both directions, and whose others read forward."""

    def setup(self) -> None:
        """Make a forward cell for each layer, and one backward cell."""
        self.forward = [self.cell() for _ in range(self.layers)]
        self.backward = [self.cell()]
        self.drop = [Dropout(self.dropout) for _ in range(self.layers)]

    def __call__(self, x: Vectors, mask: Bool[Array, "batch length"]) -> Encoded:
        """Read the embedded source."""
        x = self.drop[0](x)
        last, forward_h = read(self.forward[0], x, mask)
        last_backward, backward_h = read(self.backward[0], x, mask, backward=True)
        x = jnp.concatenate([forward_h, backward_h], axis=-1)
        last_states = [last_backward]
        for layer in range(1, self.layers):
            last, h = read(self.forward[layer], self.drop[layer](x), mask)
            last_states.append(last)
            x = x + h if self.residual and layer >= FIRST_RESIDUAL_LAYER else h
        return Encoded(x, last.output, last_states)


class GNMTDecoder(Decoder):
    """A decoder that attends from its bottom layer, and gives the context to every layer."""

    def __call__(
        self, memory: Memory, carry: Carry, projected_word: Array, position: Array
    ) -> tuple[Carry, StepOutput]:
        """Compute α_i and c_i from the bottom layer's previous output, and then run the layers."""
        query = carry.layers[0].output
        c, alpha, attention_state = self.attend(memory, query, carry.attention, position)
        layers: list[CellState] = [self.cells[0](carry.layers[0], projected_word, c)]
        x = layers[0].output
        for layer in range(1, self.layers):
            cell = self.cells[layer]
            inputs = cell.project(self.drop[layer](x, step=position))
            state = cell(carry.layers[layer], inputs, c)
            layers.append(state)
            is_residual = self.residual and layer >= FIRST_RESIDUAL_LAYER
            x = x + state.output if is_residual else state.output
        return Carry(layers, attention_state), StepOutput(x, c, alpha)
