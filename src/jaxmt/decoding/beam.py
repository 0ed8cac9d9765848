"""Beam search with fixed shapes, compiled whole. A beam of 1 is greedy search."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxmt.decoding.candidates import best_candidates, take
from jaxmt.decoding.stages import run_in_stages, usual_translation_length
from jaxmt.decoding.stepper import Stepper
from jaxmt.decoding.utf8_constraint import START, Utf8Constraint
from jaxmt.models.base import DecoderState
from jaxmt.models.sequences import Ids
from jaxmt.tokens import EOS, PAD


class Hypotheses(NamedTuple):
    """Best first. Tokens end in EOS and then padding. An unused place has the score -inf."""

    tokens: Int[Array, "batch n length"]
    log_probs: Float[Array, "batch n"]
    scores: Float[Array, "batch n"]


class Beams(NamedTuple):
    tokens: Int[Array, "batch beams length"]
    log_probs: Float[Array, "batch beams"]
    decoder: DecoderState
    constraint_state: Int[Array, "batch beams"]
    """Each hypothesis's state in the `Utf8Constraint`."""
    finished: Hypotheses
    limits: Int[Array, "batch"]


def length_penalty(length: Any, alpha: float) -> Any:
    """Wu et al. 2016, as Vaswani §6.1 uses it. `length` counts the end token."""
    return ((5 + length) / 6) ** alpha


@dataclass(frozen=True)
class BeamSearch:
    beams: int = 4
    alpha: float = 0.6
    n_best: int = 1

    def __call__(
        self,
        stepper: Stepper,
        source: Ids,
        limits: Int[Array, "batch"],
        length: int,
        spelling: Utf8Constraint,
    ) -> Hypotheses:
        """Translations of at most `limits` tokens, EOS included. No limit exceeds `length`; 0 skips a row."""
        memories, batch = stepper.encode(source), len(source)

        def start(length: int) -> Beams:
            nothing = jnp.full((batch, self.n_best), -jnp.inf)
            finished = Hypotheses(
                jnp.full((batch, self.n_best, length), PAD, jnp.int32), nothing, nothing
            )
            # All beams begin alike, so only the first is alive.
            log_probs = jnp.where(
                (jnp.arange(self.beams) == 0) & (limits[:, None] > 0), 0.0, -jnp.inf
            )
            tokens = jnp.full((batch, self.beams, length), PAD, jnp.int32)
            decoder, constraint_state = (
                stepper.start(memories, self.beams, length),
                jnp.full((batch, self.beams), START),
            )
            return Beams(tokens, log_probs, decoder, constraint_state, finished, limits)

        def advance(state: Beams, position: Array) -> Beams:
            return self._advance(stepper, spelling, state, position)

        usual_length = usual_translation_length(source)
        return run_in_stages(
            start, advance, self._can_improve, lambda s: s.finished, usual_length, length
        )

    def _can_improve(self, state: Beams) -> Bool[Array, "batch"]:
        """Log-probabilities only fall, so a live hypothesis does best if it is as long as is allowed."""
        best_possible = state.log_probs[:, 0] / length_penalty(state.limits, self.alpha)
        return best_possible > state.finished.scores[:, -1]

    def _advance(
        self, stepper: Stepper, spelling: Utf8Constraint, state: Beams, position: Array
    ) -> Beams:
        previous = jnp.where(position == 0, EOS, state.tokens[:, :, position - 1])
        logits, decoder = stepper.step(state.decoder, previous, position)

        # At most `beams` candidates end here, so twice as many leave a full beam alive.
        count = 2 * self.beams if self.beams > 1 else 1
        rules = spelling.rule(state.constraint_state, state.limits[:, None] - position - 1)
        log_probs, parents, words = best_candidates(state.log_probs, logits, spelling, rules, count)
        tokens = take(state.tokens, parents).at[:, :, position].set(words)

        scores = jnp.where(
            words == EOS, log_probs / length_penalty(position + 1, self.alpha), -jnp.inf
        )
        ended = Hypotheses(tokens, log_probs, scores)
        pool = jax.tree.map(lambda *both: jnp.concatenate(both, axis=1), state.finished, ended)
        finished = take(pool, lax.top_k(pool.scores, self.n_best)[1])

        log_probs, alive = lax.top_k(jnp.where(words == EOS, -jnp.inf, log_probs), self.beams)
        decoder = decoder._replace(per_beam=take(decoder.per_beam, take(parents, alive)))
        constraint_state = take(
            spelling.advance(take(state.constraint_state, parents), words), alive
        )
        return Beams(
            take(tokens, alive), log_probs, decoder, constraint_state, finished, state.limits
        )
