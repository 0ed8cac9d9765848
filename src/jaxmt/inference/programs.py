"""The compiled programs that use trained weights. Each is `program(params, batch)`, on all devices."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jaxmt.config.schema import DecodeConfig
from jaxmt.decoding.beam import Hypotheses
from jaxmt.decoding.stepper import Stepper
from jaxmt.decoding.utf8_constraint import Utf8Constraint
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.system import parallel
from jaxmt.tokens import PAD

Models = tuple[Seq2Seq, ...]


def length_limit(config: DecodeConfig, source_tokens: Any, maximum: Callable = max) -> Any:
    return maximum(
        source_tokens + config.max_extra_length, source_tokens * config.max_length_ratio // 1
    )


@lru_cache(64)
def search_program(
    models: Models, search: Callable, config: DecodeConfig, spelling: Utf8Constraint
) -> Callable:
    return parallel.map_rows(searching(models, search, config, spelling))


def searching(
    models: Models, search: Callable, config: DecodeConfig, spelling: Utf8Constraint
) -> Callable:
    """`search` is a `BeamSearch`, or a `Sampler`, whose batch has the rows' identities after the source."""

    def program(params: list[Params], batch: tuple[Array, ...]) -> Hypotheses:
        source, *identities = batch
        tokens, length = jnp.sum(source != PAD, axis=1), int(length_limit(config, source.shape[1]))
        limits = jnp.where(tokens > 0, length_limit(config, tokens, jnp.maximum), 0).astype(
            jnp.int32
        )
        return search(
            Stepper(models, params),
            source,
            jnp.minimum(limits, length),
            length,
            spelling,
            *identities,
        )

    return program


@lru_cache(64)
def score_program(models: Models) -> Callable:
    return parallel.map_rows(lambda params, batch: Stepper(models, params).force(*batch))
