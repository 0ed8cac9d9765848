"""The step function that every kind of search runs on."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxmt.kernels.logits import token_log_probs
from jaxmt.models.base import DecoderState, Params, Seq2Seq
from jaxmt.models.dropout import dropout_off
from jaxmt.models.sequences import Ids


class Stepper:
    """One model with its weights, or an ensemble, which averages its members' probabilities."""

    def __init__(self, models: Sequence[Seq2Seq], params: Sequence[Params]) -> None:
        self.members = list(zip(models, params, strict=True))

    def _bound(self) -> list[Seq2Seq]:
        # Bound anew for each call: Flax won't use a module inside a loop if it was bound outside it.
        return [model.bind({"params": params}) for model, params in self.members]

    def encode(self, source: Ids) -> list[Any]:
        with dropout_off():
            return [model.encode(source) for model in self._bound()]

    def start(self, memories: list[Any], beams: int, length: int) -> DecoderState:
        members = zip(self._bound(), memories, strict=True)
        with dropout_off():
            return _join([model.start(memory, beams, length) for model, memory in members])

    def step(
        self, state: DecoderState, previous: Int[Array, "batch beams"], position: Int[Array, ""]
    ) -> tuple[Float[Array, "batch beams vocab"], DecoderState]:
        """The next token's logits."""
        logits, states = [], []
        for model, shared, per_beam in zip(self._bound(), *state, strict=True):
            with dropout_off():
                hidden, new_state = model.step(DecoderState(shared, per_beam), previous, position)
            logits.append(model.output_layer().logits(hidden, model.numerics))
            states.append(new_state)
        return logits[0] if len(logits) == 1 else _mean(
            list(map(jax.nn.log_softmax, logits))
        ), _join(states)

    def force(self, source: Ids, target: Ids) -> Float[Array, "batch length"]:
        """The log-probability of each token of a given translation."""
        with dropout_off():
            log_probs = [
                token_log_probs(
                    model.numerics, model.hidden(source, target), model.output_layer(), target
                )
                for model in self._bound()
            ]
        return log_probs[0] if len(log_probs) == 1 else _mean(log_probs)


def _join(states: list[DecoderState]) -> DecoderState:
    return DecoderState([state.shared for state in states], [state.per_beam for state in states])


def _mean(log_probs: list[Array]) -> Array:
    return jax.nn.logsumexp(jnp.stack(log_probs), axis=0) - jnp.log(len(log_probs))
