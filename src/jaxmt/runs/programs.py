"""The compiled programs that use trained weights. Each is `program(params, batch)`, on all devices."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax.numpy as jnp
from jax.scipy.special import entr
from jaxtyping import Array, Bool, Float

from jaxmt import parallel
from jaxmt.config.schema import DecodeConfig
from jaxmt.decoding.beam import Hypotheses
from jaxmt.decoding.spelling import Spelling
from jaxmt.decoding.stepper import Stepper
from jaxmt.models.base import Params, Seq2Seq, attention_weights
from jaxmt.tokens import PAD

Models = tuple[Seq2Seq, ...]


def length_limit(config: DecodeConfig, source_tokens: Any, maximum: Callable = max) -> Any:
    return maximum(source_tokens + config.max_extra_length, source_tokens * config.max_length_ratio // 1)


@cache
def search_program(models: Models, search: Callable, config: DecodeConfig, spelling: Spelling) -> Callable:
    """`search` is a `BeamSearch`, or a `Sampler`, whose batch has the rows' identities after the source."""

    def program(params: list[Params], batch: tuple[Array, ...]) -> Hypotheses:
        source, *identities = batch
        tokens, length = jnp.sum(source != PAD, axis=1), int(length_limit(config, source.shape[1]))
        limits = jnp.where(tokens > 0, length_limit(config, tokens, jnp.maximum), 0).astype(jnp.int32)
        return search(Stepper(models, params), source, jnp.minimum(limits, length), length, spelling, *identities)

    return parallel.map_rows(program)


@cache
def score_program(models: Models) -> Callable:
    return parallel.map_rows(lambda params, batch: Stepper(models, params).force(*batch))


@cache
def attention_program(model: Seq2Seq) -> Callable:
    return parallel.map_rows(lambda params, batch: attention_weights(model, params[0], *batch))


@cache
def alignment_program(models: Models, choices: tuple[tuple[int, str, int], ...]) -> Callable:
    """[target, source]: the mean over each choice of (member, reading, layer from 1)."""

    def program(params: list[Params], batch: tuple[Array, Array]) -> Array:
        maps = []
        for member, reading, layer in choices:
            weights = attention_weights(models[member], params[member], *batch)["cross"][:, layer - 1]
            weights = _most_telling_head(weights, batch[1] != PAD)
            # Token i is the input of step i + 1.
            maps.append(jnp.roll(weights, -1, axis=1) if reading == "input" else weights)
        return jnp.stack(maps).mean(axis=0)

    return parallel.map_rows(program)


def _most_telling_head(
    weights: Float[Array, "batch heads target source"], real: Bool[Array, "batch target"]
) -> Float[Array, "batch target source"]:
    """The head whose gaze depends most on the step, by mutual information. Others stare at one token, or at all."""

    def mean_over_steps(x: Array) -> Array:
        return x.mean(axis=2, where=real[:, None, :, None])

    information = (entr(mean_over_steps(weights)) - mean_over_steps(entr(weights))).sum(axis=-1)
    return weights[jnp.arange(len(weights)), information.argmax(axis=1)]
