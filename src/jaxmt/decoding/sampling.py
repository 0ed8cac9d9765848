"""Draws one translation for each row, token by token."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxmt.decoding.beam import Hypotheses, length_penalty
from jaxmt.decoding.stages import run_in_stages, usual_translation_length
from jaxmt.decoding.stepper import Stepper
from jaxmt.decoding.utf8_constraint import START, Utf8Constraint
from jaxmt.kernels.logits import of_targets
from jaxmt.models.base import DecoderState
from jaxmt.models.sequences import Ids
from jaxmt.tokens import EOS, PAD

Logits = Float[Array, "batch vocab"]


class Draws(NamedTuple):
    tokens: Ids
    log_probs: Float[Array, "batch"]
    alive: Bool[Array, "batch"]
    decoder: DecoderState
    constraint_state: Int[Array, "batch"]
    limits: Int[Array, "batch"]
    identities: UInt32[Array, "batch n"]


@dataclass(frozen=True)
class Sampler:
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    epsilon: float = 0.0
    alpha: float = 0.6

    def __call__(
        self,
        stepper: Stepper,
        source: Ids,
        limits: Int[Array, "batch"],
        length: int,
        spelling: Utf8Constraint,
        identities: UInt32[Array, "batch n"],
    ) -> Hypotheses:
        """As `BeamSearch`. A row's random numbers depend on its identity alone, not on its place in a batch."""
        memories, batch = stepper.encode(source), len(source)

        def start(length: int) -> Draws:
            tokens, decoder = (
                jnp.full((batch, length), PAD, jnp.int32),
                stepper.start(memories, 1, length),
            )
            return Draws(
                tokens,
                jnp.zeros(batch),
                limits > 0,
                decoder,
                jnp.full(batch, START),
                limits,
                identities,
            )

        def advance(state: Draws, position: Array) -> Draws:
            return self._advance(stepper, spelling, state, position)

        usual_length = usual_translation_length(source)
        return run_in_stages(
            start, advance, lambda state: state.alive, self._result, usual_length, length
        )

    def narrow(self, logits: Logits) -> Logits:
        """Temperature, then the k best, then the fewest of those that hold `top_p` of their probability.

        Last, tokens less likely than `epsilon` go (Hewitt et al. 2022), though never the likeliest.
        """
        logits = (logits - logits.max(axis=1, keepdims=True)) / self.temperature
        if self.top_k and self.top_k < logits.shape[1]:
            logits = jnp.where(
                logits >= lax.top_k(logits, self.top_k)[0].min(axis=1, keepdims=True),
                logits,
                -jnp.inf,
            )
        if self.top_p < 1:
            logits = jnp.where(_nucleus(jax.nn.softmax(logits), self.top_p), logits, -jnp.inf)
        if self.epsilon:
            logits = jnp.where(
                (jax.nn.softmax(logits) >= self.epsilon) | (logits == 0), logits, -jnp.inf
            )
        return logits

    def _advance(
        self, stepper: Stepper, spelling: Utf8Constraint, state: Draws, position: Array
    ) -> Draws:
        previous = jnp.where(position == 0, EOS, state.tokens[:, position - 1])
        logits, decoder = stepper.step(state.decoder, previous[:, None], position)
        log_probs = jax.nn.log_softmax(logits[:, 0])

        def draw(identity: Array, logits: Array) -> Array:
            key = jax.random.key(0)
            for number in (*identity, position):
                key = jax.random.fold_in(key, number)
            return jax.random.categorical(key, logits)

        rules = spelling.rule(state.constraint_state, state.limits - position - 1)
        allowed = jnp.asarray(spelling.allowed[:, spelling.kinds])[rules]
        words = jax.vmap(draw)(
            state.identities, self.narrow(jnp.where(allowed, log_probs, -jnp.inf))
        )
        words = jnp.where(state.alive, words, PAD)
        return state._replace(
            tokens=state.tokens.at[:, position].set(words),
            log_probs=state.log_probs + jnp.where(state.alive, of_targets(log_probs, words), 0),
            alive=state.alive & (words != EOS),
            decoder=decoder,
            constraint_state=spelling.advance(state.constraint_state, words),
        )

    def _result(self, state: Draws) -> Hypotheses:
        scores = state.log_probs / length_penalty(jnp.sum(state.tokens != PAD, axis=1), self.alpha)
        return Hypotheses(state.tokens[:, None], state.log_probs[:, None], scores[:, None])


def _nucleus(probabilities: Logits, mass: float) -> Bool[Array, "batch vocab"]:
    """Finds the highest cut-off that keeps `mass`, bit by bit: sorting the vocabulary would cost more."""
    bits = lax.bitcast_convert_type(
        probabilities, jnp.int32
    )  # positive floats sort as their bits do

    def try_bit(done: Array, cut: Array) -> Array:
        higher = cut | (1 << (29 - done))
        kept = jnp.where(bits >= higher, probabilities, 0).sum(axis=1, keepdims=True)
        return jnp.where(kept >= mass, higher, cut)

    return bits >= lax.fori_loop(0, 30, try_bit, jnp.zeros((len(bits), 1), jnp.int32))
