"""RNNsearch: Bahdanau et al. 2015, "... by Jointly Learning to Align and Translate".

For each target word i, the decoder attends to the source's annotations h_j with weights α_i. That
gives a context c_i, from which it computes its state s_i and predicts the word. Without a score,
the context is one fixed vector, and the model is the paper's baseline, RNNencdec.

A row holds one sentence: the model leaves `packs` False, so training gives it no packed rows.
The attention is in single_head.py, its score in scores.py, and the gated unit in cells.py.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxmt.kernels.linear import Linear
from jaxmt.kernels.logits import OutputLayer
from jaxmt.kernels.numerics import FLOAT32, Numerics
from jaxmt.kernels.scan import over_time
from jaxmt.models.base import AttentionMaps, Seq2Seq, accepts_row_positions
from jaxmt.models.cache import DecoderState
from jaxmt.models.cells import GRU, Cell, CellState, read
from jaxmt.models.dropout import Dropout
from jaxmt.models.embeddings import Embeddings
from jaxmt.models.initializers import GLOROT, Initializers
from jaxmt.models.scores import AdditiveScore
from jaxmt.models.sequences import Ids, Vectors, previous_tokens
from jaxmt.models.single_head import Attention
from jaxmt.tokens import PAD


class Encoded(NamedTuple):
    """The encoder's result."""

    annotations: Vectors
    """The h_j."""
    summary: Float[Array, "batch width"]
    """The top layer's last forward output."""
    last_states: list[CellState]
    """Each layer's last state: the backward one, if the layer has two directions."""


class Memory(NamedTuple):
    """What the decoder knows of the source."""

    annotations: Vectors
    keys: Vectors | None
    """U_a h_j, which is the same at every step."""
    mask: Bool[Array, "batch 1 source"]
    summary: Float[Array, "batch 1 width"]
    """The context of RNNencdec."""
    initial: list[CellState]
    """s_0, for each layer."""


class Carry(NamedTuple):
    """What one step of the decoder hands to the next. Its arrays are [batch, beams, ...]."""

    layers: list[CellState]
    attention: PyTree = None
    """The attention's own state, such as coverage."""
    attentional: Array | None = None
    """The h̃ of `luong.LuongDecoder`, with input feeding. Other decoders leave it None."""


class StepOutput(NamedTuple):
    """What one step of the decoder gives for predicting word i."""

    s: Float[Array, "batch beams width"]
    c: Float[Array, "batch beams context"]
    alpha: Float[Array, "batch beams source"] | None


class Encoder(nn.Module):
    """§3.2, Eq. 7: the annotation h_j joins the forward and the backward state at word j."""

    cell: Callable[[], Cell]
    layers: int
    residual: bool
    dropout: float
    bidirectional: bool = True

    def setup(self) -> None:
        """Make a cell for each layer and direction."""
        self.forward = [self.cell() for _ in range(self.layers)]
        self.backward = [self.cell() for _ in range(self.layers) if self.bidirectional]
        self.drop = [Dropout(self.dropout) for _ in range(self.layers)]

    def __call__(self, x: Vectors, mask: Bool[Array, "batch length"]) -> Encoded:
        """Read the embedded source. The paper has one layer."""
        last_states = []
        for layer in range(self.layers):
            inputs = self.drop[layer](x)
            last, h = read(self.forward[layer], inputs, mask)
            summary = last.output
            if self.bidirectional:
                last, backward_h = read(self.backward[layer], inputs, mask, backward=True)
                h = jnp.concatenate([h, backward_h], axis=-1)
            last_states.append(last)
            x = x + h if self.residual and layer > 0 else h
        return Encoded(x, summary, last_states)


class Decoder(nn.Module):
    """§3.1: one step of the decoder. In training, each sentence has one beam."""

    cell: Callable[[], Cell]
    score: Callable[..., nn.Module] | None
    make_attention: Callable[..., Attention]
    layers: int
    residual: bool
    dropout: float
    numerics: Numerics = FLOAT32

    def setup(self) -> None:
        """Make the cells and the attention."""
        self.cells = [self.cell() for _ in range(self.layers)]
        self.drop = [Dropout(self.dropout) for _ in range(self.layers)]
        if self.score:
            # With no parent yet, the score becomes a submodule of the attention.
            self.attention = self.make_attention(score=self.score(parent=None))

    def start(self, memory: Memory, beams: int) -> Carry:
        """Give each beam its own copy of s_0."""
        layers = jax.tree.map(lambda x: jnp.repeat(x[:, None], beams, axis=1), memory.initial)
        if not self.score:
            return Carry(layers)
        return Carry(layers, self.attention.start(memory.annotations, beams))

    def __call__(
        self, memory: Memory, carry: Carry, projected_word: Array, position: Array
    ) -> tuple[Carry, StepOutput]:
        """Compute α_i and c_i from s_{i-1}, and then s_i = f(s_{i-1}, y_{i-1}, c_i).

        `projected_word` is the embedding of y_{i-1} after the first cell's `project`.
        `position` is i: a scalar, or in search an array that broadcasts to [batch, 1, 1].
        """
        previous_s = carry.layers[-1].output
        c, alpha, attention_state = self.attend(memory, previous_s, carry.attention, position)
        layers, s = self.run_cells(carry.layers, projected_word, c, position)
        return Carry(layers, attention_state), StepOutput(s, c, alpha)

    def attend(
        self, memory: Memory, query: Array, state: PyTree, position: Array
    ) -> tuple[Array, Array | None, PyTree]:
        """Return the context c_i, the weights α_i and the attention's next state."""
        if not self.score:  # §2.1: the same vector at every step
            return jnp.broadcast_to(memory.summary, query.shape), None, None
        h = memory.annotations
        c, alpha = self.attention(query, h, memory.mask, memory.keys, position, state)
        return c, alpha, self.attention.advance(state, alpha)

    def run_cells(
        self,
        previous: list[CellState],
        projected_word: Array,
        context: Array | None,
        position: Array,
    ) -> tuple[list[CellState], Array]:
        """Return each layer's next state, and the top output. The first layer gets the context."""
        states = [self.cells[0](previous[0], projected_word, context)]
        x = states[0].output
        for layer in range(1, self.layers):
            cell = self.cells[layer]
            inputs = cell.project(self.drop[layer](x, step=position))
            state = cell(previous[layer], inputs)
            states.append(state)
            x = x + state.output if self.residual else state.output
        return states, x


class RNNsearch(Seq2Seq):
    """The model of Bahdanau's Figure 1. The default sizes are those of §A.2.3.

    Attributes:
        width: n, the size of each recurrent state.
        embedding_size: m.
        maxout_size: l. With None there is no maxout layer, and s_i alone predicts the word.
        layers: The depth of the encoder and of the decoder.
        residual: Whether layers above the first add their input to their output.
        copy_state: Whether s_0 is the encoder's last state itself, as in Sutskever et al. 2014.
        dropout: The rate on embeddings and annotations, between layers and before the softmax.
        word_dropout: The chance that a token's whole embedding is dropped.
        tie_embeddings: "all", "target" or "none", as in a config.
        initializers: How the weights start. Those of §B.1 are `BAHDANAU`.
        cell: Makes a `Cell`, from `width`, `numerics`, `kernel_init` and `recurrent_init`.
        score: Makes a `Score`, from that class's fields. None gives RNNencdec.
        attention: Makes the `Attention`, from its `score`.
        make_encoder: `Encoder`, or a subclass of it.
        make_decoder: `Decoder`, or a subclass of it.
    """

    width: int = 1000
    embedding_size: int = 620
    maxout_size: int | None = 500
    layers: int = 1
    residual: bool = False
    copy_state: bool = False
    dropout: float = 0.0
    word_dropout: float = 0.0
    tie_embeddings: str = "none"
    initializers: Initializers = GLOROT

    cell: Callable[..., Cell] = GRU
    score: Callable[..., nn.Module] | None = AdditiveScore
    attention: Callable[..., Attention] = Attention
    make_encoder: Callable[..., Encoder] = Encoder
    make_decoder: Callable[..., Decoder] = Decoder

    def encode(self, source: Ids) -> Memory:
        """Compute the annotations h_j, their keys U_a h_j, and the decoder's first state s_0."""
        mask = source != PAD
        embedded = self.drop_words[0](self.embeddings.source(source))
        encoded = self.encoder(embedded, mask)
        h = self.drop_annotations(encoded.annotations).astype(self.numerics.activations)
        keys = self.decoder.attention.prepare(h) if self.score else None
        initial = [self._first_state(*each) for each in enumerate(encoded.last_states)]
        return Memory(h, keys, mask[:, None], encoded.summary[:, None], initial)

    def _first_state(self, layer: int, last: CellState) -> CellState:
        """Compute §A.2.2: s_0 = tanh(W_s h_1), from the backward state at the first word."""
        if self.copy_state:
            return last
        s = jnp.tanh(self.bridge[layer](last.output)).astype(jnp.float32)
        # Whatever else the cell keeps, such as an LSTM's c, starts at zero.
        return CellState(s, jax.tree.map(jnp.zeros_like, last.memory))

    def decode(self, memory: Memory, target: Ids) -> Vectors:
        """Run the decoder along a given target, and return each word's t_i."""

        def step(decoder: Decoder, carry: Carry, inputs: tuple) -> tuple[Carry, StepOutput]:
            projected_word, position = inputs  # [batch, gates] and [1]
            # The decoder wants an axis of beams, which has length 1 here.
            carry, output = decoder(memory, carry, projected_word[:, None], position[0])
            return carry, jax.tree.map(lambda x: x[:, 0], output)

        embedded = self.embeddings.target(previous_tokens(target))
        embedded = self.drop_target(self.drop_words[1](embedded))
        words = self.decoder.cells[0].project(embedded)
        positions = jnp.arange(target.shape[1])[None]
        carry = self.decoder.start(memory, beams=1)
        # This is `nn.scan` along the target's positions.
        _, outputs = over_time(self.decoder, step, carry, (words, positions))
        self._sow_attention(memory, outputs)
        return self.drop_output(self._read_out(outputs, embedded))

    def _read_out(self, output: StepOutput, embedded: Array) -> Array:
        """Compute t_i = maxout(U_o s_i + V_o E y_{i-1} + C_o c_i).

        This is §A.2.2, but with the s_i of Eq. 4 where the appendix has s_{i-1}.
        """
        if not self.maxout_size:
            return output.s
        pairs = self.deep_output(jnp.concatenate([output.s, embedded, output.c], axis=-1))
        # Unit k is paired with k + l, not with its neighbour: the same model, in contiguous memory.
        return jnp.maximum(*jnp.split(pairs, 2, axis=-1))

    def output_layer(self) -> OutputLayer:
        """Return W_o, with which p(y_i) ∝ exp(W_o t_i)."""
        return OutputLayer(self.embeddings.output(), self.output_bias)

    def start(self, memory: Memory, beams: int, length: int) -> DecoderState:
        """Return the state before the first step of search."""
        return DecoderState(shared=memory, per_beam=self.decoder.start(memory, beams))

    @accepts_row_positions
    def step(
        self, state: DecoderState, previous: Int[Array, "batch beams"], position: Array
    ) -> tuple[Vectors, DecoderState]:
        """Run one step of the decoder for each hypothesis, and return its t_i."""
        memory, carry = state
        embedded = self.embeddings.target(previous)
        projected_word = self.decoder.cells[0].project(embedded)
        carry, output = self.decoder(
            memory, carry, projected_word, jnp.reshape(position, (-1, 1, 1))
        )
        self._sow_attention(memory, output)
        return self._read_out(output, embedded), DecoderState(memory, carry)

    def _sow_attention(self, memory: Memory, output: StepOutput) -> None:
        if output.alpha is not None:
            self.sow("attention", "weights", output.alpha)
            self.sow("attention", "values", memory.annotations)

    def attention_maps(self, sown: dict[str, Any]) -> AttentionMaps:
        """Return the α as the cross-attention of one layer with one head."""
        if "weights" not in sown:
            return {}
        return {"cross": sown["weights"][0][:, None, None]}

    def setup(self) -> None:
        """Make the modules, with this model's sizes."""
        init = self.initializers
        output_size = self.maxout_size or self.width
        self.embeddings = Embeddings(
            self.vocab_size, self.embedding_size, output_size, self.tie_embeddings, init.embedding
        )
        cell = partial(
            self.cell,
            width=self.width,
            numerics=self.numerics,
            kernel_init=init.kernel,
            recurrent_init=init.recurrent,
        )
        score = None
        if self.score:
            score = partial(
                self.score,
                query_size=self.width,
                hidden_size=self.width,
                numerics=self.numerics,
                kernel_init=init.alignment,
                vector_init=init.alignment_vector,
            )
        stack = {"layers": self.layers, "residual": self.residual, "dropout": self.dropout}
        self.encoder = self.make_encoder(cell=cell, **stack)
        self.decoder = self.make_decoder(
            cell=cell, score=score, make_attention=self.attention, numerics=self.numerics, **stack
        )

        linear = partial(Linear, numerics=self.numerics, kernel_init=init.kernel)
        self.bridge = [linear(self.width) for _ in range(self.layers)]
        self.deep_output = linear(2 * output_size)
        self.output_bias = self.param("output_bias", nn.initializers.zeros, (self.vocab_size,))
        self.drop_annotations = Dropout(self.dropout)
        self.drop_target = Dropout(self.dropout)
        self.drop_output = Dropout(self.dropout)
        # The first drops source words, and the second target words.
        self.drop_words = [Dropout(self.word_dropout, broadcast_dims=(-1,)) for _ in range(2)]
