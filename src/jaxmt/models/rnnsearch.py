"""RNNsearch: Bahdanau et al. 2015, "Neural Machine Translation by Jointly Learning to Align and Translate".

The default parts are that paper's model, and without a score it is the baseline RNNencdec. The alignment model and
Eq. 5 and 6 are in attention.py, and the gated unit is in cells.py.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxmt.kernels.numerics import FLOAT32, Numerics
from jaxmt.models.attention import AdditiveScore, Attention
from jaxmt.models.base import AttentionMaps, DecoderState, OutputLayer, Seq2Seq
from jaxmt.models.cells import GRU, State, read
from jaxmt.models.dropout import Dropout
from jaxmt.models.initializers import GLOROT, Initializers
from jaxmt.models.layers import Embeddings, Linear
from jaxmt.models.scanning import over_time
from jaxmt.models.sequences import Ids, Vectors, previous_tokens
from jaxmt.part import Part
from jaxmt.tokens import PAD


class Memory(NamedTuple):
    annotations: Vectors
    keys: Vectors | None
    """U_a h_j, which doesn't depend on the step."""
    mask: Bool[Array, "batch 1 source"]
    summary: Float[Array, "batch 1 width"]
    """The last forward state: all that RNNencdec knows of the source."""
    initial: list[State]


class Encoder(nn.Module):
    """§3.2, Eq. 7: the annotation h_j joins the forward and the backward state at word j."""

    cell: Part
    layers: int
    bidirectional: bool
    residual: bool
    dropout: float

    def setup(self) -> None:
        self.forward = [self.cell() for _ in range(self.layers)]
        self.backward = [self.cell() for _ in range(self.layers) if self.bidirectional]
        self.drop = [Dropout(self.dropout) for _ in range(self.layers)]

    def __call__(
        self, x: Vectors, mask: Bool[Array, "batch length"]
    ) -> tuple[Vectors, list[State], list[State]]:
        """The annotations, and each layer's last forward and last backward state."""
        last_forward, last_backward = [], []
        for layer in range(self.layers):
            inputs = self.drop[layer](x)
            last, states = read(self.forward[layer], inputs, mask, backward=False)
            last_forward.append(last)
            if self.bidirectional:
                last, backward_states = read(self.backward[layer], inputs, mask, backward=True)
                last_backward.append(last)
                states = jnp.concatenate([states, backward_states], axis=-1)
            x = x + states if self.residual and layer > 0 else states
        return x, last_forward, last_backward


class Decoder(nn.Module):
    """§3.1: one step of the decoder. Its arrays are [batch, beams, width]."""

    cell: Part
    score: Part | None
    layers: int
    residual: bool
    dropout: float
    weighting: Part = Part(Attention)
    numerics: Numerics = FLOAT32

    def setup(self) -> None:
        self.cells = [self.cell() for _ in range(self.layers)]
        self.drop = [Dropout(self.dropout) for _ in range(self.layers)]
        if self.score:
            self.attention = self.weighting(self.score(parent=None))

    def __call__(
        self, memory: Memory, states: Any, word: Array, position: Array
    ) -> tuple[Any, tuple]:
        """c_i from s_{i-1}, then s_i = f(s_{i-1}, y_{i-1}, c_i). Returns the states, and s_i, c_i and α_i."""
        context, weights = self.context(memory, states[-1][0], position)
        states, output = self.advance(states, word, context, position)
        return states, (output, context, weights)

    def context(self, memory: Memory, query: Array, position: Array) -> tuple[Array, Array | None]:
        if not self.score:  # §2.1: one fixed vector for every step
            return jnp.broadcast_to(memory.summary, query.shape), None
        return self.attention(query, memory.annotations, memory.mask, memory.keys, position)

    def advance(
        self, states: list[State], word: Array, context: Array | None, position: Array
    ) -> tuple[list[State], Array]:
        layers = [self.cells[0](states[0], word, context)]
        x = layers[0][0]
        for cell, drop, state in zip(self.cells[1:], self.drop[1:], states[1:], strict=True):
            layers.append(cell(state, cell.project(drop(x, step=position))))
            x = x + layers[-1][0] if self.residual else layers[-1][0]
        return layers, x

    def start(self, initial: list[State], beams: int) -> Any:
        return jax.tree.map(lambda state: jnp.repeat(state[:, None], beams, axis=1), initial)


class RNNsearch(Seq2Seq):
    """Figure 1, with the sizes of §A.2.3."""

    width: int = 1000
    embedding_size: int = 620
    maxout_size: int | None = 500
    """None leaves out the deep output."""
    layers: int = 1
    residual: bool = False
    bidirectional: bool = True
    copy_state: bool = False
    dropout: float = 0.0
    word_dropout: float = 0.0
    tie_embeddings: str = "none"
    initializers: Initializers = GLOROT
    """Those of §B.1 are `BAHDANAU`."""

    cell: Part = Part(GRU)
    score: Part | None = Part(AdditiveScore)
    make_encoder: Part = Part(Encoder)
    make_decoder: Part = Part(Decoder)

    def setup(self) -> None:
        width, init, numerics = self.width, self.initializers, self.numerics
        sizes = self.vocab_size, self.embedding_size, self.maxout_size or width
        self.embeddings = Embeddings(*sizes, self.tie_embeddings, init.embedding)
        cell = self.cell.bind(
            width=width, numerics=numerics, kernel_init=init.kernel, recurrent_init=init.recurrent
        )
        alignment = {
            "kernel_init": init.alignment,
            "vector_init": init.alignment_vector,
            "numerics": numerics,
        }
        score = self.score and self.score.bind(
            query_size=width, hidden_size=width, heads=1, **alignment
        )
        stack = {
            "cell": cell,
            "layers": self.layers,
            "residual": self.residual,
            "dropout": self.dropout,
        }
        self.encoder = self.make_encoder(**stack, bidirectional=self.bidirectional)
        self.decoder = self.make_decoder(**stack, score=score, numerics=numerics)
        self.bridge = [Linear(width, numerics, True, init.kernel) for _ in range(self.layers)]
        self.deep_output = Linear(2 * (self.maxout_size or 0), numerics, True, init.kernel)
        self.output_bias = self.param("output_bias", nn.initializers.zeros, (self.vocab_size,))
        self.drop_annotations, self.drop_target, self.drop_output = (
            Dropout(self.dropout) for _ in range(3)
        )
        self.drop_words = [Dropout(self.word_dropout, broadcast_dims=(-1,)) for _ in range(2)]

    def encode(self, source: Ids) -> Memory:
        mask = source != PAD
        annotations, last_forward, last_backward = self.encoder(
            self.drop_words[0](self.embeddings.source(source)), mask
        )
        annotations = self.drop_annotations(annotations).astype(self.numerics.activations)
        keys = self.decoder.attention.prepare(annotations) if self.score else None
        initial = last_backward or last_forward
        if not self.copy_state:  # §A.2.2: s_0 = tanh(W_s h_1), from the backward state
            initial = [
                (jnp.tanh(bridge(state[0])).astype(jnp.float32), *map(jnp.zeros_like, state[1:]))
                for bridge, state in zip(self.bridge, initial, strict=True)
            ]
        return Memory(annotations, keys, mask[:, None], last_forward[-1][0][:, None], initial)

    def decode(self, memory: Memory, target: Ids) -> Vectors:
        def step(decoder: Decoder, states: Any, inputs: tuple[Array, Array]) -> tuple[Any, Any]:
            word, position = inputs
            states, outputs = decoder(memory, states, word[:, None], position[0])
            return states, jax.tree.map(lambda output: output[:, 0], outputs)

        embedded = self.drop_target(
            self.drop_words[1](self.embeddings.target(previous_tokens(target)))
        )
        inputs = self.decoder.cells[0].project(embedded), jnp.arange(target.shape[1])[None]
        _, (states, contexts, weights) = over_time(
            self.decoder, step, self.decoder.start(memory.initial, 1), inputs
        )
        if weights is not None:
            self.sow("attention", "weights", weights)
        if weights is not None and self.is_mutable_collection("attention"):
            self.sow("attention", "norms", jnp.linalg.norm(memory.annotations, axis=-1)[:, None])
        return self.drop_output(self.read_out(states, embedded, contexts))

    def read_out(self, state: Array, embedded: Array, context: Array) -> Array:
        """Eq. 4 and §A.2.2: t_i = maxout(U_o s_i + V_o E y_{i-1} + C_o c_i), and p(y_i) ∝ exp(W_o t_i)."""
        if not self.maxout_size:
            return state
        pairs = self.deep_output(jnp.concatenate([state, embedded, context], axis=-1))
        # Unit k is paired with k + l, not with its neighbour: the same model, in contiguous memory.
        return jnp.maximum(*jnp.split(pairs, 2, axis=-1))

    def output_layer(self) -> OutputLayer:
        return OutputLayer(self.embeddings.output(), self.output_bias)

    def start(self, memory: Memory, beams: int, length: int) -> DecoderState:
        return DecoderState(shared=memory, per_beam=self.decoder.start(memory.initial, beams))

    def step(
        self, state: DecoderState, previous: Ids, position: Int[Array, ""]
    ) -> tuple[Vectors, DecoderState]:
        embedded = self.embeddings.target(previous)
        word = self.decoder.cells[0].project(embedded)
        states, (output, context, _) = self.decoder(state.shared, state.per_beam, word, position)
        return self.read_out(output, embedded, context), DecoderState(state.shared, states)

    def attention_maps(self, sown: Any) -> AttentionMaps:
        return {"cross": sown["weights"][0][:, None, None]} if sown else {}
