"""`Seq2Seq`: all that training, search and scoring know about a model."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from jaxmt.errors import JaxmtError
from jaxmt.kernels.flax_dropout import flax_dropout_by_rule
from jaxmt.kernels.logits import OutputLayer
from jaxmt.kernels.numerics import FLOAT32, Numerics
from jaxmt.models.cache import DecoderState, PlainCache
from jaxmt.models.sequences import Ids, Vectors
from jaxmt.tokens import EOS

Params = dict[str, Any]
"""A model's weights: nested dictionaries of arrays, as in Flax's `variables["params"]`."""
AttentionMaps = dict[str, Float[Array, "batch layers heads queries keys"]]
Method = TypeVar("Method", bound=Callable)


class Seq2Seq(nn.Module, kw_only=True):
    """A translation model. A subclass defines the five methods from `encode` to `output_layer`.

    The decoder stops short of the logits, because those of a whole batch are too large to keep.

    Attributes:
        vocab_size: The number of token ids.
        numerics: The precision and the kernels to use.
        cache_layout: How attention keeps keys and values in search, which sets a faster one.
        build: Any value. Models that differ in it don't share compiled programs.
    """

    vocab_size: int
    numerics: Numerics = FLOAT32
    cache_layout: type[PlainCache] = PlainCache
    build: object = None

    packs: ClassVar[bool] = False
    """Whether the model keeps apart several sentences that share a row."""

    def encode(self, source: Ids) -> PyTree:
        """Read the source.

        Args:
            source: Rows of ids, which end in EOS and are padded with 0.

        Returns:
            The memory: any tree of arrays [batch, ...].
        """
        raise NotImplementedError

    def decode(self, memory: PyTree, target: Ids) -> Vectors:
        """Predict every token of a given target at once, as training does.

        Args:
            memory: The result of `encode`.
            target: Rows of ids, like the source's.

        Returns:
            For each target token, the vector that predicts it from the tokens before it.
        """
        raise NotImplementedError

    def start(self, memory: PyTree, beams: int, length: int) -> DecoderState:
        """Make the state before the first step of search.

        Args:
            memory: The result of `encode`.
            beams: The number of hypotheses for each sentence.
            length: The most steps that will follow. Search may lengthen a state later, by padding
                its arrays with zeros to the shapes that a greater length gives.

        Returns:
            The state.
        """
        raise NotImplementedError

    def step(
        self, state: DecoderState, previous: Int[Array, "batch beams"], position: Int[Array, ""]
    ) -> tuple[Float[Array, "batch beams size"], DecoderState]:
        """Predict one token of each hypothesis, as search does.

        Args:
            state: The result of `start`, or of the last step.
            previous: Each hypothesis's last token, which is EOS at the first step.
            position: The number of tokens written so far. It is one number for the whole batch,
                unless the method is marked `@accepts_row_positions`.

        Returns:
            What `decode` gives at this position, and the next state.
        """
        raise NotImplementedError

    def output_layer(self) -> OutputLayer:
        """Give the weights that turn the decoder's vectors into logits.

        Returns:
            The linear layer before the softmax.
        """
        raise NotImplementedError

    def attention_maps(self, sown: dict[str, Any]) -> AttentionMaps:
        """Sort out the attention weights of a pass, for the viewer and the coverage penalty.

        Args:
            sown: What the pass sowed into the "attention" collection.

        Returns:
            The weights under "cross", "encoder" and "decoder", as far as the model has those.
        """
        return {}

    @nn.nowrap
    def decoded_ids(self, source: Ids, target: Ids) -> Ids:
        """Say which tokens the layers of `decode` run on, for the losses that those sow.

        Args:
            source: Rows of source ids.
            target: Rows of target ids.

        Returns:
            The target, unless the model reads the source there too.
        """
        return target

    def hidden(self, source: Ids, target: Ids) -> Vectors:
        """Run `encode` and `decode`.

        Args:
            source: Rows of source ids.
            target: Rows of target ids.

        Returns:
            The vector that predicts each target token.
        """
        return self.decode(self.encode(source), target)

    def __call__(
        self, source: Ids, target: Ids, deterministic: bool | None = None
    ) -> Float[Array, "batch length vocab"]:
        """Compute the logits of every target token, given the true tokens before it.

        Args:
            source: Rows of ids, which end in EOS and are padded with 0.
            target: Their translations, in the same form.
            deterministic: True turns dropout off, and False requires it to be on. By default it
                is on exactly when `rngs` has a "dropout" key.

        Returns:
            The logits.

        Raises:
            JaxmtError: If `deterministic` is False and there is no "dropout" key.
        """
        if deterministic:
            return _without_noise(self, source, target)
        if deterministic is False and not (self.has_rng("dropout") or self.is_initializing()):
            raise JaxmtError('deterministic=False needs a key: pass rngs={"dropout": key}.')
        with flax_dropout_by_rule():
            return self.output_layer().logits(self.hidden(source, target), self.numerics)

    @nn.nowrap
    def apply(self, *args: Any, **kwargs: Any) -> Any:
        """Run Flax's `apply`, with any `nn.Dropout` in a user's part following jaxmt's rule.

        Args:
            *args: As for `nn.Module.apply`.
            **kwargs: As for `nn.Module.apply`.

        Returns:
            What `nn.Module.apply` returns.
        """
        with flax_dropout_by_rule():
            return super().apply(*args, **kwargs)


@partial(nn.map_variables, mutable=True, rngs=nn.DenyList(["dropout", "noise"]))
def _without_noise(model: Seq2Seq, source: Ids, target: Ids) -> Array:
    """Compute the logits with the keys for dropout and noise hidden from every layer."""
    return Seq2Seq.__call__(model, source, target)


def accepts_row_positions(step: Method) -> Method:
    """Mark a `step` method whose `position` may also be an array, with one entry for each row.

    In search each row has its own position, so an unmarked method is mapped over the rows.

    Args:
        step: The method. An override in a subclass is unmarked again.

    Returns:
        The same method.
    """
    step.accepts_row_positions = True  # type: ignore[attr-defined]
    return step


def init_params(model: Seq2Seq, key: Array) -> Params:
    """Draw a model's initial weights.

    Args:
        model: The model.
        key: A JAX random key.

    Returns:
        The weights, for `model.apply({"params": params}, ...)`.

    Raises:
        JaxmtError: If the model has state besides its weights, as batch normalisation does.
    """
    ids = jnp.full((1, 1), EOS)
    all_but_sown = nn.DenyList(["losses", "attention", "intermediates"])
    with flax_dropout_by_rule():
        variables = model.init(key, ids, ids, mutable=all_but_sown)
    other_collections = sorted(variables.keys() - {"params"})
    if other_collections:
        raise JaxmtError(
            f"The model keeps state in the collection '{other_collections[0]}', as batch "
            "normalisation does. jaxmt trains parameters only, so that no sentence depends on its "
            'batch. Use a layer norm, or if it is a loss, sow it into "losses".'
        )
    return dict(variables["params"])


def param_shapes(model: Seq2Seq) -> Params:
    """Return the shapes and types of a model's weights, without computing any."""
    return _seeded_params.eval_shape(model)


# Under `jit`, a model is traced once, however often its shapes are asked for.
@partial(jax.jit, static_argnums=0)
def _seeded_params(model: Seq2Seq) -> Params:
    return init_params(model, jax.random.key(0))


def count_params(params: Params) -> int:
    """Return the number of weights."""
    return sum(leaf.size for leaf in jax.tree.leaves(params))
