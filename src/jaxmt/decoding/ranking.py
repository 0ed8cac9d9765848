"""The score by which finished translations are ranked (Wu et al. 2016).

    score = log P / ((5 + length) / 6)^α  +  β Σ_j log min(Σ_i α_ij, 1)

The first term is the length penalty, which Vaswani §6.1 uses too. The second is the coverage
penalty, in which α_ij is the attention of target token i to source token j.
"""

from typing import NamedTuple, TypeVar

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxmt.decoding.stepper import Logits, Position, Previous, Stepper
from jaxmt.models.cache import DecoderState
from jaxmt.models.sequences import Ids
from jaxmt.tokens import PAD

Coverage = Float[Array, "batch beams source"] | None
"""Σ_i α_ij for each hypothesis, or None when there is no coverage penalty."""
Length = TypeVar("Length", float, Array)

LEAST_COVERAGE = 1e-6
"""Sparse attention can leave a token at exactly 0, whose logarithm would hide all else."""


class Hypotheses(NamedTuple):
    """The translations of each sentence. Beam search gives the best first.

    Attributes:
        tokens: Ids [batch, n_best, length], which end in EOS and are padded with 0.
        log_probs: Each translation's log-probability, [batch, n_best].
        scores: The same after the length and coverage penalties. It is -inf in a place that no
            translation fills.
        token_log_probs: The log-probability of each of `tokens`, and 0 for padding.
    """

    tokens: Int[Array, "batch n_best length"]
    log_probs: Float[Array, "batch n_best"]
    scores: Float[Array, "batch n_best"]
    token_log_probs: Float[Array, "batch n_best length"]


def length_penalty(length: Length, alpha: float) -> Length:
    """Return what a log-probability is divided by. `length` counts the end token."""
    return ((5 + length) / 6) ** alpha


def first_coverage(source: Ids, beams: int, beta: float) -> Coverage:
    """Return the coverage before the first step. Padding starts at 1, so that it costs nothing."""
    if not beta:
        return None
    is_padding = (source == PAD).astype(jnp.float32)
    return jnp.repeat(is_padding[:, None], beams, axis=1)


def step_with_coverage(
    stepper: Stepper,
    state: DecoderState,
    coverage: Coverage,
    previous: Previous,
    position: Position,
) -> tuple[Logits, DecoderState, Coverage]:
    """Take a step, and add its attention to the coverage if that is being kept."""
    if coverage is None:
        logits, state = stepper.step(state, previous, position)
        return logits, state, None
    logits, state, attention = stepper.step_with_attention(state, previous, position)
    return logits, state, coverage + attention


def coverage_term(coverage: Coverage, beta: float) -> Float[Array, "batch beams"] | float:
    """Return the score's second term. It is never positive."""
    if coverage is None:
        return 0.0
    return beta * jnp.log(jnp.clip(coverage, LEAST_COVERAGE, 1)).sum(axis=-1)
