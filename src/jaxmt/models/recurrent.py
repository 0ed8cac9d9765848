"""RNNsearch: Bahdanau et al. 2015, "Neural Machine Translation by Jointly Learning to Align and Translate".

The defaults are that paper's model. `attention: none` is its baseline RNNencdec, and other settings
give the models of Sutskever et al. 2014 and Luong et al. 2015.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import Initializer, glorot_uniform, normal, orthogonal, zeros
from jaxtyping import Array, Bool, Float, Int

from jaxmt.config.model import RecurrentConfig
from jaxmt.models.attention import Attention, LocalAttention
from jaxmt.models.base import AttentionMaps, DecoderState, Seq2Seq
from jaxmt.models.cells import GRU, LSTM, Cell, State
from jaxmt.models.layers import Dropout, Embeddings, Linear, Noise, fold_noise, recomputed
from jaxmt.models.numerics import Numerics
from jaxmt.models.output import OutputLayer
from jaxmt.models.registry import find_score
from jaxmt.models.sequences import Ids, Vectors, previous_tokens
from jaxmt.tokens import PAD


class Initializers(NamedTuple):
    embedding: Initializer
    kernel: Initializer
    recurrent: Initializer
    alignment: Initializer
    alignment_vector: Initializer


def _uniform(key: Array, shape: Any, dtype: Any = jnp.float32, out_sharding: Any = None) -> Array:
    return jax.random.uniform(key, shape, dtype, -0.1, 0.1)


INITIALIZERS = {
    "bahdanau": Initializers(normal(0.01), normal(0.01), orthogonal(), normal(0.001), zeros),  # §B.1
    "glorot": Initializers(normal(0.1), glorot_uniform(), orthogonal(), glorot_uniform(), normal(0.1)),
    "uniform": Initializers(*[_uniform] * 5),
}


class Memory(NamedTuple):
    annotations: Vectors
    keys: Vectors | None
    """The annotations as the alignment model needs them, projected once."""
    mask: Bool[Array, "batch 1 source"]
    summary: Float[Array, "batch 1 width"]
    """The last forward state: all that RNNencdec knows of the source."""
    initial: list[State]


class Carry(NamedTuple):
    """What one decoder step hands to the next. Arrays are [batch, beams, width]."""

    layers: list[State]
    attentional: Array | None
    """Luong's h̃, for input feeding."""


def score_name(config: RecurrentConfig) -> str:
    return "general" if config.attention in ("local-m", "local-p") else config.attention


def make_cell(config: RecurrentConfig, numerics: Numerics) -> Cell:
    init = INITIALIZERS[config.init]
    return {"gru": GRU, "lstm": LSTM}[config.cell](config.width, numerics, init.kernel, init.recurrent)


def over_time(module: "Cell | Decoder", step: Callable, carry: Any, inputs: Any, reverse: bool = False) -> Any:
    """Scans `step(module, carry, input)` along the second axis of the inputs."""
    step = recomputed(step, module.numerics)
    scan = nn.scan(
        step,
        variable_broadcast="params",
        split_rngs={"params": False},
        in_axes=1,
        out_axes=1,
        reverse=reverse,
    )
    return scan(module, carry, inputs)


def read(cell: Cell, x: Vectors, real: Bool[Array, "batch length"], backward: bool) -> tuple[State, Vectors]:
    """Runs a cell along a sentence from a zero state. Padding leaves the state as it is."""

    def step(cell: Cell, state: State, inputs: tuple[Array, Array]) -> tuple[State, Array]:
        projected, real = inputs
        updated = cell(state, projected)
        state = tuple(jnp.where(real[:, None], new, old) for new, old in zip(updated, state, strict=True))
        return state, state[0]

    return over_time(cell, step, cell.zeros(len(x)), (cell.project(x), real), backward)


def reverse_words(x: Vectors, real: Bool[Array, "batch length"]) -> Vectors:
    """Reverses each sentence, leaving its end token and padding where they are."""
    index, words = jnp.arange(x.shape[1]), real.sum(1, keepdims=True) - 1
    return jnp.take_along_axis(x, jnp.where(index < words, words - 1 - index, index)[..., None], axis=1)


class Encoder(nn.Module):
    """§3.2: the annotation h_j joins the forward and the backward state at word j."""

    config: RecurrentConfig
    numerics: Numerics

    def setup(self) -> None:
        config, layers = self.config, range(self.config.layers)
        self.forward = [make_cell(config, self.numerics) for _ in layers]
        self.backward = [make_cell(config, self.numerics) for _ in layers if config.bidirectional]
        self.drop = [Dropout(config.dropout) for _ in layers]

    def __call__(
        self, x: Vectors, real: Bool[Array, "batch length"], noise: Noise
    ) -> tuple[Vectors, list[State], list[State]]:
        """The annotations, and each layer's last forward and last backward state."""
        config, last_forward, last_backward = self.config, [], []
        x = reverse_words(x, real) if config.reverse_source else x
        for layer in range(config.layers):
            inputs = self.drop[layer](x, noise)
            last, states = read(self.forward[layer], inputs, real, backward=False)
            last_forward.append(last)
            if config.bidirectional:
                last, backward_states = read(self.backward[layer], inputs, real, backward=True)
                last_backward.append(last)
                states = jnp.concatenate([states, backward_states], axis=-1)
            x = x + states if config.residual and layer > 0 else states
        # Back in reading order, so that attention weights line up with the words.
        return reverse_words(x, real) if config.reverse_source else x, last_forward, last_backward


class Decoder(nn.Module):
    """§3.1: one step of the decoder."""

    config: RecurrentConfig
    numerics: Numerics

    def setup(self) -> None:
        config, init = self.config, INITIALIZERS[self.config.init]
        self.cells = [make_cell(config, self.numerics) for _ in range(config.layers)]
        self.drop = [Dropout(config.dropout) for _ in range(config.layers)]
        self.combine = Linear(config.width, self.numerics, False, init.kernel)
        if config.attention != "none":
            sizes = config.width, config.attention_size or config.width
            score_class = find_score(score_name(config))
            score = score_class(*sizes, self.numerics, init.alignment, init.alignment_vector, parent=None)
            local = config.attention in ("local-m", "local-p")
            self.attention = (
                LocalAttention(score, config.window, config.attention == "local-p") if local else Attention(score)
            )

    def __call__(
        self, memory: Memory, carry: Carry, projected: Array, position: Array, noise: Noise = None
    ) -> tuple[Carry, tuple[Array, Array, Array | None]]:
        """Returns the new carry, and the step's output, context and attention weights."""
        config, noise = self.config, fold_noise(noise, position)
        if config.attend == "before":  # c_i from s_{i-1}, then s_i = f(s_{i-1}, y_{i-1}, c_i)
            context, weights = self.look(memory, carry.layers[-1][0], position)
            layers, output = self.advance(carry.layers, projected, context, noise)
            return Carry(layers, None), (output, context, weights)
        # Luong Eq. 5: h_t first, then c_t from h_t, then h̃_t = tanh(W_c [c_t; h_t])
        layers, output = self.advance(carry.layers, projected, carry.attentional, noise)
        context, weights = self.look(memory, output, position)
        if config.attention != "none":
            output = jnp.tanh(self.combine(jnp.concatenate([context, output], axis=-1))).astype(jnp.float32)
        return Carry(layers, None if carry.attentional is None else output), (output, context, weights)

    def look(self, memory: Memory, query: Array, position: Array) -> tuple[Array, Array | None]:
        if self.config.attention == "none":
            return jnp.broadcast_to(memory.summary, query.shape), None
        return self.attention(query, memory.annotations, memory.mask, memory.keys, position)

    def advance(
        self, states: list[State], projected: Array, context: Array | None, noise: Noise
    ) -> tuple[list[State], Array]:
        layers = [self.cells[0](states[0], projected, context)]
        x = layers[0][0]
        for cell, drop, state in zip(self.cells[1:], self.drop[1:], states[1:], strict=True):
            layers.append(cell(state, cell.project(drop(x, noise))))
            x = x + layers[-1][0] if self.config.residual else layers[-1][0]
        return layers, x


class Recurrent(Seq2Seq):
    config: RecurrentConfig

    def setup(self) -> None:
        config, numerics, init = self.config, self.numerics, INITIALIZERS[self.config.init]
        sizes = self.vocab_size, config.embedding_size or config.width, config.output_size
        self.embeddings = Embeddings(*sizes, config.tie_embeddings, init.embedding)
        self.encoder, self.decoder = Encoder(config, numerics), Decoder(config, numerics)
        self.bridge = [Linear(config.width, numerics, True, init.kernel) for _ in range(config.layers)]
        self.deep_output = Linear(2 * config.output_size, numerics, True, init.kernel)
        self.output_bias = self.param("output_bias", zeros, (self.vocab_size,))
        self.drop_annotations, self.drop_target = Dropout(config.dropout), Dropout(config.dropout)
        self.drop_output = Dropout(config.dropout)

    def encode(self, source: Ids, noise: Noise = None) -> Memory:
        config, real = self.config, source != PAD
        annotations, last_forward, last_backward = self.encoder(self.embeddings.source(source), real, noise)
        annotations, keys = self.drop_annotations(annotations, noise), None
        if config.attention != "none":
            # A dot product needs keys of the query's size, so it sums the two directions.
            fold = config.bidirectional and config.attention in ("dot", "scaled_dot")
            keys = jnp.add(*jnp.split(annotations, 2, axis=-1)) if fold else annotations
            keys = self.decoder.attention.prepare(keys)
        initial = last_backward or last_forward
        if config.bridge == "tanh":  # §A.2.2: s_0 = tanh(W_s h_1), from the backward state
            initial = [
                (jnp.tanh(bridge(state[0])).astype(jnp.float32), *map(jnp.zeros_like, state[1:]))
                for bridge, state in zip(self.bridge, initial, strict=True)
            ]
        return Memory(annotations, keys, real[:, None], last_forward[-1][0][:, None], initial)

    def decode(self, memory: Memory, target: Ids, noise: Noise = None) -> Vectors:
        def step(decoder: Decoder, carry: Carry, inputs: tuple[Array, Array]) -> tuple[Carry, Any]:
            projected, position = inputs
            carry, outputs = decoder(memory, carry, projected[:, None], position[0], noise)
            return carry, jax.tree.map(lambda output: output[:, 0], outputs)

        embedded = self.drop_target(self.embeddings.target(previous_tokens(target)), noise)
        inputs = self.decoder.cells[0].project(embedded), jnp.arange(target.shape[1])[None]
        _, (states, contexts, weights) = over_time(self.decoder, step, self._first_carry(memory, 1), inputs)
        if weights is not None:
            self.sow("attention", "weights", weights)
        return self.drop_output(self._read_out(states, embedded, contexts), noise)

    def _read_out(self, state: Array, embedded: Array, context: Array) -> Array:
        """§A.2.2: t = maxout(U_o s_i + V_o E y_{i-1} + C_o c_i)."""
        if self.config.output == "plain":
            return state
        pairs = self.deep_output(jnp.concatenate([state, embedded, context], axis=-1))
        # Unit k is paired with k + l, not with its neighbour: the same model, in contiguous memory.
        return jnp.maximum(*jnp.split(pairs, 2, axis=-1))

    def output_layer(self) -> OutputLayer:
        return OutputLayer(self.embeddings.output(), self.output_bias)

    def start(self, memory: Memory, beams: int, length: int) -> DecoderState:
        return DecoderState(shared=memory, per_beam=self._first_carry(memory, beams))

    def step(
        self, state: DecoderState, previous: Int[Array, "batch beams"], position: Int[Array, ""]
    ) -> tuple[Float[Array, "batch beams size"], DecoderState]:
        embedded = self.embeddings.target(previous)
        projected = self.decoder.cells[0].project(embedded)
        carry, (output, context, _) = self.decoder(state.shared, state.per_beam, projected, position)
        return self._read_out(output, embedded, context), DecoderState(state.shared, carry)

    def _first_carry(self, memory: Memory, beams: int) -> Carry:
        config = self.config
        layers = jax.tree.map(lambda state: jnp.repeat(state[:, None], beams, axis=1), memory.initial)
        feeds = config.attend == "after" and config.input_feeding and config.attention != "none"
        return Carry(layers, jnp.zeros_like(layers[0][0]) if feeds else None)

    def attention_maps(self, sown: Any) -> AttentionMaps:
        return {"cross": sown["weights"][0][:, None, None]} if sown else {}
