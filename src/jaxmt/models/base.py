"""What training, search and scoring know about a model."""

from functools import partial
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxmt.models.layers import Noise
from jaxmt.models.numerics import FLOAT32, Numerics
from jaxmt.models.output import OutputLayer
from jaxmt.models.sequences import Ids
from jaxmt.tokens import EOS

Params = Any
AttentionMaps = dict[str, Float[Array, "batch layers heads queries keys"]]


class DecoderState(NamedTuple):
    shared: Any
    """Arrays [batch, ...] that all hypotheses of a sentence read. Search never reorders them by beam."""
    per_beam: Any
    """Arrays [batch, beams, ...] that follow their hypothesis when search reorders the beams."""


class Seq2Seq(nn.Module, kw_only=True):
    """An encoder and a decoder. The decoder stops short of the logits, which are too large to keep."""

    vocab_size: int
    numerics: Numerics = FLOAT32

    packs: ClassVar[bool] = False
    """Whether a row may hold several sentences."""

    def encode(self, source: Ids, noise: Noise = None) -> Any:
        """The memory of the source: any tree of arrays [batch, ...]."""
        raise NotImplementedError

    def decode(self, memory: Any, target: Ids, noise: Noise = None) -> Float[Array, "batch length size"]:
        """The vector that predicts each target token from the ones before it."""
        raise NotImplementedError

    def start(self, memory: Any, beams: int, length: int) -> DecoderState:
        """The state before the first of at most `length` steps.

        Search lengthens a state by padding its arrays with zeros to the shapes that a greater `length` gives.
        """
        raise NotImplementedError

    def step(
        self, state: DecoderState, previous: Int[Array, "batch beams"], position: Int[Array, ""]
    ) -> tuple[Float[Array, "batch beams size"], DecoderState]:
        """What `decode` gives at `position`, from the token before it."""
        raise NotImplementedError

    def output_layer(self) -> OutputLayer:
        raise NotImplementedError

    def attention_maps(self, sown: Any) -> AttentionMaps:
        """Sorts what a pass sowed into the "attention" collection into "cross", "encoder" and "decoder"."""
        return {}

    def __call__(self, source: Ids, target: Ids, noise: Noise = None) -> Float[Array, "batch length vocab"]:
        """Teacher-forced logits."""
        return self.output_layer().logits(self.hidden(source, target, noise), self.numerics)

    def hidden(self, source: Ids, target: Ids, noise: Noise = None) -> Float[Array, "batch length size"]:
        return self.decode(self.encode(source, noise), target, noise)


def init_params(model: Seq2Seq, key: Array) -> Params:
    ids = jnp.full((1, 1), EOS)
    return model.init(key, ids, ids)["params"]


def param_shapes(model: Seq2Seq) -> Params:
    return _seeded_params.eval_shape(model)


@partial(jax.jit, static_argnums=0)  # so that a model is traced once, however often its shapes are asked for
def _seeded_params(model: Seq2Seq) -> Params:
    return init_params(model, jax.random.key(0))


def count_params(params: Params) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(params))


def attention_weights(model: Seq2Seq, params: Params, source: Ids, target: Ids) -> AttentionMaps:
    """The weights of a teacher-forced pass. Row i of "cross" is used to predict target token i."""
    _, sown = model.apply({"params": params}, source, target, method="hidden", mutable="attention")
    return model.attention_maps(sown.get("attention", {}))
