"""The compiled programs that use trained weights. Each is `program(params, batch)`."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxmt.config.schema import DecodeConfig
from jaxmt.decoding.beam import BeamSearch
from jaxmt.decoding.constraint import Constraint
from jaxmt.decoding.ranking import Hypotheses
from jaxmt.decoding.sampling import Sampler
from jaxmt.decoding.stepper import Stepper
from jaxmt.inference.queues import rows_of_queue
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.system import parallel
from jaxmt.tokens import PAD

Models = tuple[Seq2Seq, ...]

MAX_SHORT_SHARE = 2 / 3
"""A cache longer than this share of the full one saves too little to risk starting again."""


def length_limit(config: DecodeConfig, source_tokens: int) -> int:
    """Return the most tokens that a translation of this many may have."""
    by_ratio = int(source_tokens * config.max_length_ratio)
    return max(source_tokens + config.max_extra_length, by_ratio)


def usual_length(source_tokens: int) -> int:
    """Return a number of tokens that nearly all translations of this many stay within."""
    return source_tokens * 3 // 2 + 4


def _row_limits(config: DecodeConfig, source: Int[Array, "batch length"]) -> Int[Array, "batch"]:
    """Return `length_limit` for each row, and 0 for a row of padding."""
    limits = [0] + [length_limit(config, tokens) for tokens in range(1, source.shape[1] + 1)]
    return jnp.array(limits, jnp.int32)[jnp.sum(source != PAD, axis=1)]


@lru_cache(64)
def search_program(
    models: Models,
    search: BeamSearch | Sampler,
    config: DecodeConfig,
    constraint: Constraint,
    is_short: bool = False,
) -> Callable:
    """Return the program of `searching`, mapped over all devices."""
    return parallel.map_rows(searching(models, search, config, constraint, is_short))


def searching(
    models: Models,
    search: BeamSearch | Sampler,
    config: DecodeConfig,
    constraint: Constraint,
    is_short: bool = False,
) -> Callable:
    """Return one device's program for a `BeamSearch` or a `Sampler`.

    Its batch is the source, and for a sampler also the rows' identities. With `is_short`, short
    sources have room for a usual translation only, and get none if they need more.
    """
    models = tuple(
        model.clone(numerics=replace(model.numerics, precision=config.precision))
        for model in models
    )

    def program(params: list[Params], batch: tuple[Array, ...]) -> Hypotheses:
        source, *identities = batch
        limits = _row_limits(config, source)
        length = length_limit(config, source.shape[1])
        short_length = usual_length(source.shape[1])
        if is_short and short_length <= MAX_SHORT_SHARE * length:
            length = short_length
        stepper = Stepper(models, params)
        rows = rows_of_queue(len(source))
        return search(stepper, source, limits, length, constraint, *identities, rows=rows)

    return program


@lru_cache(64)
def score_program(models: Models) -> Callable:
    """Return the program that gives each target token's log-probability, on all devices."""
    return parallel.map_rows(lambda params, batch: Stepper(models, params).force(*batch))
