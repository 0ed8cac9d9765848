"""What training, search and scoring know about a model."""

from contextlib import nullcontext
from functools import partial
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxmt.errors import JaxmtError
from jaxmt.kernels.numerics import FLOAT32, Numerics
from jaxmt.models.dropout import dropout_off
from jaxmt.models.sequences import Ids
from jaxmt.tokens import EOS

Params = Any
AttentionMaps = dict[str, Float[Array, "batch layers heads queries keys"]]


class OutputLayer(NamedTuple):
    """The linear layer before the softmax: W_o in Bahdanau's §A.2.2, and the tied matrix of Vaswani's §3.4."""

    weights: Float[Array, "vocab size"]
    bias: Float[Array, "vocab"] | None = None

    def logits(self, hidden: Float[Array, "... size"], numerics: Numerics = FLOAT32) -> Array:
        logits = numerics.product("...d,vd->...v", hidden, self.weights)
        return logits if self.bias is None else logits + self.bias


class DecoderState(NamedTuple):
    shared: Any
    """Arrays [batch, ...] that all hypotheses of a sentence read. Search never reorders them by beam."""
    per_beam: Any
    """Arrays [batch, beams, ...] that follow their hypothesis when search reorders the beams."""


class Seq2Seq(nn.Module, kw_only=True):
    """An encoder and a decoder. The decoder stops short of the logits, which are too large to keep."""

    vocab_size: int
    numerics: Numerics = FLOAT32
    build: Any = None
    """Models that differ only in this don't share compiled programs."""

    packs: ClassVar[bool] = False
    """Whether a row may hold several sentences."""

    def encode(self, source: Ids) -> Any:
        """The memory of the source: any tree of arrays [batch, ...]."""
        raise NotImplementedError

    def decode(self, memory: Any, target: Ids) -> Float[Array, "batch length size"]:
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

    @nn.nowrap
    def apply(self, variables: Any, *arguments: Any, rngs: Any = None, **options: Any) -> Any:
        """Flax's own. Without `rngs`, no part has to be told that this is not training."""
        with dropout_off() if rngs is None else nullcontext():
            return super().apply(variables, *arguments, rngs=rngs, **options)

    def __call__(self, source: Ids, target: Ids) -> Float[Array, "batch length vocab"]:
        """Teacher-forced logits."""
        return self.output_layer().logits(self.hidden(source, target), self.numerics)

    def hidden(self, source: Ids, target: Ids) -> Float[Array, "batch length size"]:
        return self.decode(self.encode(source), target)


def init_params(model: Seq2Seq, key: Array) -> Params:
    ids = jnp.full((1, 1), EOS)
    with dropout_off():
        variables = model.init(
            key, ids, ids, mutable=nn.DenyList(["losses", "attention", "intermediates"])
        )
    if state := sorted(variables.keys() - {"params"}):
        raise JaxmtError(
            f"The model keeps state in the collection '{state[0]}', as batch normalisation does. "
            "jaxmt trains parameters only, so that no sentence depends on its batch. "
            'Use a layer norm, or if it is a loss, sow it into "losses".'
        )
    return variables["params"]


def param_shapes(model: Seq2Seq) -> Params:
    return _seeded_params.eval_shape(model)


@partial(
    jax.jit, static_argnums=0
)  # so that a model is traced once, however often its shapes are asked for
def _seeded_params(model: Seq2Seq) -> Params:
    return init_params(model, jax.random.key(0))


def count_params(params: Params) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(params))


def attention_weights(model: Seq2Seq, params: Params, source: Ids, target: Ids) -> AttentionMaps:
    """The weights of a teacher-forced pass. Row i of "cross" is used to predict target token i."""
    return weights_and_norms(model, params, source, target)[0]


def weights_and_norms(
    model: Seq2Seq, params: Params, source: Ids, target: Ids
) -> tuple[AttentionMaps, AttentionMaps]:
    """Also the norm of what each key carries, with one row of queries. It is 1 where a user's part sows none."""

    def with_norms_as_weights(sown: Any) -> Any:
        if not isinstance(sown, dict):
            return sown
        if "weights" in sown:
            ones = tuple(jnp.ones_like(each[..., :1, :]) for each in sown["weights"])
            return {**sown, "weights": sown.get("norms", ones)}
        return {name: with_norms_as_weights(inner) for name, inner in sown.items()}

    sown = model.apply({"params": params}, source, target, method="hidden", mutable="attention")[
        1
    ].get("attention", {})
    maps_of = model.bind({"params": params}).attention_maps
    return maps_of(sown), maps_of(with_norms_as_weights(sown))
