"""Beam search, with fixed shapes so that it compiles whole. A beam of 1 is greedy search.

Each sentence has `beams` live hypotheses. A step extends each by every token, and keeps the most
probable of these candidates. Those that end in EOS move to the sentence's finished list, which is
ranked by log-probability / length penalty, plus any coverage penalty (ranking.py). A sentence is
done when no live hypothesis can enter that list. In outline:

    state = _start(length)
    for position in range(length):
        if not _can_improve(state, position).any():
            break
        state = _advance(state, position)
    return state.finished

`decode_all` gives the same result sooner. It replaces each finished sentence by the next, so each
row of the batch stands at its own position.
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxmt.decoding import ranking
from jaxmt.decoding.candidates import best_candidates, take
from jaxmt.decoding.constraint import START, Constraint
from jaxmt.decoding.continuous import SearchSteps, decode_all, encode_in_groups
from jaxmt.decoding.ranking import Coverage, Hypotheses, length_penalty
from jaxmt.decoding.stepper import Stepper
from jaxmt.errors import JaxmtError
from jaxmt.models.cache import DecoderState
from jaxmt.models.sequences import Ids
from jaxmt.tokens import EOS, PAD

EARLY_STOP_MARGIN = 2
"""The early stop assumes that a live hypothesis needs at most this many more tokens before EOS."""


class Beams(NamedTuple):
    """The state of the search. The live hypotheses are sorted, the most probable first."""

    tokens: Int[Array, "batch beams length"]
    token_log_probs: Float[Array, "batch beams length"]
    previous: Int[Array, "batch beams"]
    """Each hypothesis's last token."""
    log_probs: Float[Array, "batch beams"]
    decoder: DecoderState
    constraint_state: Int[Array, "batch beams"]
    coverage: Coverage
    finished: Hypotheses
    limits: Int[Array, "batch"]
    """The most tokens that each sentence's translation may have, EOS included."""


@dataclass(frozen=True)
class BeamSearch:
    """The settings of a beam search, which runs when they are called."""

    beams: int = 4
    alpha: float = 0.6
    """The exponent of the length penalty."""
    n_best: int = 1
    """The length of the finished list. A place that nothing fills has the score -inf."""
    coverage_penalty: float = 0.0
    stop: Literal["exact", "early"] = "exact"
    """See `_can_improve`."""

    def __post_init__(self) -> None:
        # `_can_improve` relies on this.
        if self.alpha < 0 or self.coverage_penalty < 0:
            raise JaxmtError("The length and coverage penalties must not be negative.")

    def __call__(
        self,
        stepper: Stepper,
        source: Ids,
        limits: Int[Array, "batch"],
        length: int,
        constraint: Constraint,
        *,
        rows: int,
    ) -> Hypotheses:
        """Translate a batch.

        Args:
            stepper: The model or ensemble.
            source: Rows of source ids.
            limits: The most tokens for each row's translation, EOS included. 0 skips the row.
            length: The room for tokens. A row whose search needs more gets no translation.
            constraint: Says which tokens may come next.
            rows: How many sentences to search at once.

        Returns:
            The `n_best` best translations of each row.
        """
        steps = SearchSteps(
            start=partial(self._start, stepper, length),
            advance=partial(self._advance, stepper, constraint),
            is_active=self._can_improve,
            result=lambda state: state.finished,
        )
        memories = encode_in_groups(stepper.encode, source, rows)
        return decode_all(steps, (source, memories, limits), limits > 0, rows, length)

    def _start(self, stepper: Stepper, length: int, inputs: tuple[Ids, list, Array]) -> Beams:
        source, memories, limits = inputs
        batch = len(source)
        # All beams begin alike, so only the first is alive. Otherwise they would stay alike.
        is_alive = jnp.broadcast_to(jnp.arange(self.beams) == 0, (batch, self.beams))
        no_tokens = jnp.full((batch, self.n_best, length), PAD, jnp.int32)
        no_scores = jnp.full((batch, self.n_best), -jnp.inf)
        return Beams(
            tokens=jnp.full((batch, self.beams, length), PAD, jnp.int32),
            token_log_probs=jnp.zeros((batch, self.beams, length)),
            previous=jnp.full((batch, self.beams), EOS, jnp.int32),
            log_probs=jnp.where(is_alive, 0.0, -jnp.inf),
            decoder=stepper.start(memories, self.beams, length),
            constraint_state=jnp.full((batch, self.beams), START),
            coverage=ranking.first_coverage(source, self.beams, self.coverage_penalty),
            finished=Hypotheses(no_tokens, no_scores, no_scores, jnp.zeros(no_tokens.shape)),
            limits=limits,
        )

    def _can_improve(self, state: Beams, written: Int[Array, "batch"]) -> Bool[Array, "batch"]:
        """Return whether a live hypothesis could still beat the worst of the finished ones.

        Its log-probability can only fall, and its coverage term is at most 0. So it would do best
        by losing nothing more, and being as long as is allowed. The early stop allows it less.
        """
        longest = state.limits
        if self.stop == "early":
            longest = jnp.minimum(longest, written + EARLY_STOP_MARGIN + 1)
        best_possible = state.log_probs[:, 0] / length_penalty(longest, self.alpha)
        return best_possible > state.finished.scores[:, -1]

    def _advance(
        self, stepper: Stepper, constraint: Constraint, state: Beams, position: Int[Array, "batch"]
    ) -> Beams:
        """Add the token at `position`. `take(x, i)` picks the hypotheses i of each sentence."""
        logits, decoder, coverage = ranking.step_with_coverage(
            stepper, state.decoder, state.coverage, state.previous, position
        )

        # At most `beams` candidates end here, so twice as many leave a full beam alive.
        # Greedy search takes one, and so stops at its first EOS.
        count = 2 * self.beams if self.beams > 1 else 1
        # The constraint also enforces the limit: with no room left, it allows only EOS.
        room = (state.limits - position - 1)[:, None]
        rules = constraint.rule(state.constraint_state, room)
        log_probs, parents, words = best_candidates(
            state.log_probs, logits, constraint, rules, count
        )
        is_new = jnp.arange(state.tokens.shape[2]) == position[:, None, None]
        tokens = jnp.where(is_new, words[..., None], take(state.tokens, parents))
        word_log_probs = (log_probs - take(state.log_probs, parents))[..., None]
        token_log_probs = jnp.where(is_new, word_log_probs, take(state.token_log_probs, parents))
        coverage = take(coverage, parents)
        constraint_state = constraint.advance(take(state.constraint_state, parents), words)

        # The candidates that end compete with the translations that finished earlier.
        has_ended = words == EOS
        scores = log_probs / length_penalty(position + 1, self.alpha)[:, None]
        scores += ranking.coverage_term(coverage, self.coverage_penalty)
        ended = Hypotheses(
            tokens, log_probs, jnp.where(has_ended, scores, -jnp.inf), token_log_probs
        )
        finished = self._best_of(state.finished, ended)

        # The most probable of the others live on, each with its parent's decoder state.
        log_probs, alive = lax.top_k(jnp.where(has_ended, -jnp.inf, log_probs), self.beams)
        per_beam = take(decoder.per_beam, take(parents, alive))
        return Beams(
            tokens=take(tokens, alive),
            token_log_probs=take(token_log_probs, alive),
            previous=take(words, alive),
            log_probs=log_probs,
            decoder=DecoderState(decoder.shared, per_beam),
            constraint_state=take(constraint_state, alive),
            coverage=take(coverage, alive),
            finished=finished,
            limits=state.limits,
        )

    def _best_of(self, old: Hypotheses, new: Hypotheses) -> Hypotheses:
        pool = jax.tree.map(lambda a, b: jnp.concatenate([a, b], axis=1), old, new)
        _, best = lax.top_k(pool.scores, self.n_best)
        return take(pool, best)
