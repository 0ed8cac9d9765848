"""Draws one translation for each row, token by token."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxmt.decoding import ranking
from jaxmt.decoding.candidates import in_blocks
from jaxmt.decoding.constraint import START, Constraint
from jaxmt.decoding.continuous import SearchSteps, decode_all, encode_in_groups
from jaxmt.decoding.ranking import Coverage, Hypotheses, length_penalty
from jaxmt.decoding.stepper import Stepper
from jaxmt.kernels.logits import at_targets
from jaxmt.models.cache import DecoderState
from jaxmt.models.sequences import Ids
from jaxmt.tokens import EOS, PAD

Logits = Float[Array, "batch vocab"]


class Draws(NamedTuple):
    """The state of the sampling loop."""

    tokens: Ids
    previous: Int[Array, "batch"]
    token_log_probs: Float[Array, "batch length"]
    decoder: DecoderState
    constraint_state: Int[Array, "batch"]
    coverage: Coverage
    limits: Int[Array, "batch"]
    identities: UInt32[Array, "batch n"]


@dataclass(frozen=True)
class Sampler:
    """The settings of sampling, which runs when they are called."""

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    epsilon: float = 0.0
    alpha: float = 0.6
    """The exponent of the length penalty. Like the next, it changes scores and not the draws."""
    coverage_penalty: float = 0.0

    def __call__(
        self,
        stepper: Stepper,
        source: Ids,
        limits: Int[Array, "batch"],
        length: int,
        constraint: Constraint,
        identities: UInt32[Array, "batch n"],
        *,
        rows: int,
    ) -> Hypotheses:
        """Draw a translation of each row. The arguments are those of `BeamSearch`, and one more.

        A row's random numbers depend on its row of `identities` alone, not on its place in a batch.
        """
        steps = SearchSteps(
            start=partial(self._start, stepper, length),
            advance=partial(self._advance, stepper, constraint),
            # The limit matters only if the scores are not finite, and EOS is never drawn.
            is_active=lambda state, written: (state.previous != EOS) & (written < state.limits),
            result=self._result,
        )
        memories = encode_in_groups(stepper.encode, source, rows)
        return decode_all(steps, (source, memories, limits, identities), limits > 0, rows, length)

    def _start(
        self, stepper: Stepper, length: int, inputs: tuple[Ids, list, Array, Array]
    ) -> Draws:
        source, memories, limits, identities = inputs
        batch = len(source)
        return Draws(
            tokens=jnp.full((batch, length), PAD, jnp.int32),
            previous=jnp.full(batch, EOS, jnp.int32),
            token_log_probs=jnp.zeros((batch, length)),
            decoder=stepper.start(memories, 1, length),
            constraint_state=jnp.full(batch, START),
            coverage=ranking.first_coverage(source, 1, self.coverage_penalty),
            limits=limits,
            identities=identities,
        )

    def narrow(self, logits: Logits) -> Logits:
        """Apply the temperature, and then set the tokens that may not be drawn to -inf.

        Top-k comes first. Top-p keeps the fewest of those that hold `top_p` of their probability.
        Last, tokens less likely than `epsilon` go (Hewitt et al. 2022), but never the likeliest.
        """
        logits = (logits - logits.max(axis=1, keepdims=True)) / self.temperature
        if self.top_k and self.top_k < logits.shape[1]:
            best, _ = lax.top_k(logits, self.top_k)
            logits = jnp.where(logits >= best.min(axis=1, keepdims=True), logits, -jnp.inf)
        if self.top_p < 1:
            logits = jnp.where(_nucleus(jax.nn.softmax(logits), self.top_p), logits, -jnp.inf)
        if self.epsilon:
            is_likely = jax.nn.softmax(logits) >= self.epsilon
            logits = jnp.where(is_likely | (logits == 0), logits, -jnp.inf)
        return logits

    def _advance(
        self, stepper: Stepper, constraint: Constraint, state: Draws, position: Array
    ) -> Draws:
        logits, decoder, coverage = ranking.step_with_coverage(
            stepper, state.decoder, state.coverage, state.previous[:, None], position
        )
        logits = logits[:, 0]

        rules = constraint.rule(state.constraint_state, state.limits - position - 1)
        is_allowed = jnp.asarray(constraint.allowed[:, constraint.kinds])[rules]
        narrowed = self.narrow(jnp.where(is_allowed, logits, -jnp.inf))
        words = jax.vmap(_draw)(position, state.identities, narrowed)
        word_log_probs = at_targets(logits, words) - jax.nn.logsumexp(logits, axis=1)

        is_new = jnp.arange(state.tokens.shape[1]) == position[:, None]
        return state._replace(
            tokens=jnp.where(is_new, words[:, None], state.tokens),
            previous=words,
            token_log_probs=jnp.where(is_new, word_log_probs[:, None], state.token_log_probs),
            decoder=decoder,
            constraint_state=constraint.advance(state.constraint_state, words),
            coverage=coverage,
        )

    def _result(self, state: Draws) -> Hypotheses:
        lengths = jnp.sum(state.tokens != PAD, axis=1, keepdims=True)
        log_probs = state.token_log_probs.sum(axis=1, keepdims=True)
        scores = log_probs / length_penalty(lengths, self.alpha)
        scores += ranking.coverage_term(state.coverage, self.coverage_penalty)
        scores = jnp.where(lengths > 0, scores, -jnp.inf)
        return Hypotheses(state.tokens[:, None], log_probs, scores, state.token_log_probs[:, None])


def _draw(position: Array, identity: UInt32[Array, "n"], logits: Float[Array, "vocab"]) -> Array:
    """Draw a block of the vocabulary, and then a token of it. The largest logit must be 0.

    A random number for every token of the vocabulary would cost more than the model's step.
    """
    key = jax.random.key(0)
    for number in (*identity, position):
        key = jax.random.fold_in(key, number)
    block_key, token_key = jax.random.split(key)
    blocks = in_blocks(logits)
    block = jax.random.categorical(block_key, jnp.log(jnp.exp(blocks).sum(axis=1)))
    return block * blocks.shape[1] + jax.random.categorical(token_key, blocks[block])


def _nucleus(probabilities: Logits, mass: float) -> Bool[Array, "batch vocab"]:
    """Return True for the fewest tokens that together hold `mass`.

    Sorting the vocabulary would cost more than finding the highest cut-off bit by bit. Positive
    floats sort as their bits do, and a probability's two highest bits are 0.
    """
    bits = lax.bitcast_convert_type(probabilities, jnp.int32)

    def try_bit(bits_done: Array, cut: Array) -> Array:
        higher = cut | (1 << (29 - bits_done))
        kept = jnp.where(bits >= higher, probabilities, 0).sum(axis=1, keepdims=True)
        return jnp.where(kept >= mass, higher, cut)

    no_cut = jnp.zeros((len(bits), 1), jnp.int32)
    return bits >= lax.fori_loop(0, 30, try_bit, no_cut)
