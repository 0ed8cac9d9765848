"""The step function that every kind of search runs on, for one model or an ensemble."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from jaxmt.decoding.shared_cache import fastest_layout
from jaxmt.errors import JaxmtError
from jaxmt.kernels.logits import token_log_probs
from jaxmt.kernels.numerics import transposed_once
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.models.cache import DecoderState
from jaxmt.models.sequences import Ids

Previous = Int[Array, "batch beams"]
Position = Int[Array, ""] | Int[Array, "batch"]
Logits = Float[Array, "batch beams vocab"]
SourceWeights = Float[Array, "batch beams source"]


class MemberStep(NamedTuple):
    """One model's result for one step."""

    logits: Logits
    state: DecoderState
    attention: SourceWeights | None


class Member:
    """One model with its weights."""

    def __init__(self, model: Seq2Seq, params: Params) -> None:
        # Search has no backward pass, and a cache can't pass through `nn.remat`.
        self.model = model.clone(numerics=replace(model.numerics, rematerialize=False))
        self.variables = {"params": jax.tree.map_with_path(self._rounded, params)}
        # All that is done to the weights here would otherwise be done again at every step.
        weights, self.logit_bias = self.model.apply({"params": params}, method="output_layer")
        self.columns = transposed_once(model.numerics, weights.astype(model.numerics.precision))

    def _rounded(self, path: tuple, weights: Array) -> Array:
        """Round a linear layer's matrix to the precision of the model's matmuls."""
        if path[-1].key != "kernel":
            return weights
        return weights.astype(self.model.numerics.precision)

    def call(self, method: str, *arguments: Any) -> Any:
        """Call one of the model's methods."""
        return self.model.apply(self.variables, *arguments, method=method)

    def start(self, memory: PyTree, beams: int, length: int) -> DecoderState:
        """Return the model's state before the first step."""
        model = self.model.clone(cache_layout=fastest_layout(beams))
        return model.apply(self.variables, memory, beams, length, method="start")

    def step(
        self, state: DecoderState, previous: Previous, position: Position, with_attention: bool
    ) -> MemberStep:
        """Take a step, one row at a time if the model can't take a position for each row."""
        accepts_rows = getattr(type(self.model).step, "accepts_row_positions", False)
        if jnp.ndim(position) == 0 or accepts_rows:
            return self._step(state, previous, position, with_attention)

        def step_of_row(state: DecoderState, previous: Array, position: Array) -> MemberStep:
            state, previous = jax.tree.map(lambda x: x[None], (state, previous))
            result = self._step(state, previous, position, with_attention)
            return jax.tree.map(lambda x: x[0], result)

        return jax.vmap(step_of_row)(state, previous, position)

    def _step(
        self, state: DecoderState, previous: Previous, position: Position, with_attention: bool
    ) -> MemberStep:
        model = self.model.clone(cache_layout=fastest_layout(previous.shape[1]))
        collections = ["attention"] if with_attention else []
        (hidden, state), sown = model.apply(
            self.variables, state, previous, position, method="step", mutable=collections
        )
        hidden = hidden.reshape(previous.size, -1)
        logits = model.numerics.unfenced_einsum("nd,dv->nv", hidden, self.columns)
        logits = logits.reshape(*previous.shape, -1)
        if self.logit_bias is not None:
            logits += self.logit_bias
        if not with_attention:
            return MemberStep(logits, state, None)

        maps = self.call("attention_maps", sown["attention"]) if sown.get("attention") else {}
        if "cross" not in maps:
            raise JaxmtError(
                "A coverage penalty needs attention to the source, and this model's `step` sows "
                "none. Set the coverage penalty to 0."
            )
        last_layer = maps["cross"][:, -1].mean(axis=1)
        return MemberStep(logits, state, last_layer.reshape(*previous.shape, -1))


class Stepper:
    """One model, or an ensemble, which averages its members' probabilities.

    Args:
        models: The members.
        params: Each member's weights.
    """

    def __init__(self, models: Sequence[Seq2Seq], params: Sequence[Params]) -> None:
        self.members = [Member(*each) for each in zip(models, params, strict=True)]

    def encode(self, source: Ids) -> list[PyTree]:
        """Return each member's memory of the source."""
        return [member.call("encode", source) for member in self.members]

    def start(self, memories: list[PyTree], beams: int, length: int) -> DecoderState:
        """Return the state before the first of at most `length` steps."""
        pairs = zip(self.members, memories, strict=True)
        return _joined([member.start(memory, beams, length) for member, memory in pairs])

    def step(
        self, state: DecoderState, previous: Previous, position: Position
    ) -> tuple[Logits, DecoderState]:
        """Return the next token's logits and the next state. Each row may have its own position."""
        logits, state, _ = self._step(state, previous, position, with_attention=False)
        return logits, state

    def step_with_attention(
        self, state: DecoderState, previous: Previous, position: Position
    ) -> tuple[Logits, DecoderState, SourceWeights]:
        """Also return the weights on the source: the mean over the last layer's heads."""
        logits, state, weights = self._step(state, previous, position, with_attention=True)
        return logits, state, jnp.stack(weights).mean(axis=0)

    def _step(
        self, state: DecoderState, previous: Previous, position: Position, with_attention: bool
    ) -> tuple[Logits, DecoderState, list]:
        steps = []
        for member, shared, per_beam in zip(self.members, *state, strict=True):
            own_state = DecoderState(shared, per_beam)
            steps.append(member.step(own_state, previous, position, with_attention))
        if len(steps) == 1:
            logits = steps[0].logits
        else:
            logits = _log_mean([jax.nn.log_softmax(step.logits) for step in steps])
        return logits, _joined([step.state for step in steps]), [step.attention for step in steps]

    def force(self, source: Ids, target: Ids) -> Float[Array, "batch length"]:
        """Return the log-probability of each token of a given translation."""
        log_probs = []
        for member in self.members:
            hidden = member.call("hidden", source, target)
            layer = member.call("output_layer")
            log_probs.append(token_log_probs(member.model.numerics, hidden, layer, target))
        return log_probs[0] if len(log_probs) == 1 else _log_mean(log_probs)


def _joined(states: list[DecoderState]) -> DecoderState:
    return DecoderState([state.shared for state in states], [state.per_beam for state in states])


def _log_mean(log_probs: list[Array]) -> Array:
    """Return the logarithm of the mean of the probabilities."""
    return jax.nn.logsumexp(jnp.stack(log_probs), axis=0) - jnp.log(len(log_probs))
