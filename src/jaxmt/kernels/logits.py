"""The logits are a model's largest array, so these work on a chunk of tokens at a time."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxmt.kernels.numerics import Numerics
from jaxmt.tokens import PAD

Ids = Int[Array, "batch length"]
Vectors = Float[Array, "batch length size"]
OutputLayer = Any
"""A `models.OutputLayer`."""


def to_chunks(numerics: Numerics, hidden: Vectors, targets: Ids) -> tuple[Array, Array]:
    count = math.ceil(targets.size / (256 if numerics.platform == "cpu" else 8192))
    size = math.ceil(targets.size / count)
    padding = count * size - targets.size
    hidden = jnp.pad(hidden.reshape(targets.size, -1), ((0, padding), (0, 0)))
    return hidden.reshape(count, size, -1), jnp.pad(targets.ravel(), (0, padding)).reshape(
        count, size
    )


def from_chunks(chunks: Array, targets: Ids) -> Array:
    return chunks.reshape(-1, *chunks.shape[2:])[: targets.size].reshape(
        *targets.shape, *chunks.shape[2:]
    )


def of_targets(logits: Array, targets: Array) -> Array:
    return jnp.take_along_axis(logits, targets[:, None], axis=1)[:, 0]


def token_log_probs(
    numerics: Numerics, hidden: Vectors, layer: OutputLayer, targets: Ids
) -> Float[Array, "batch length"]:
    """log P of each target token; 0 for padding."""

    def one_chunk(chunk: tuple[Array, Array]) -> Array:
        logits = layer.logits(chunk[0], numerics)
        return jnp.where(
            chunk[1] == PAD, 0, of_targets(logits, chunk[1]) - jax.nn.logsumexp(logits, axis=1)
        )

    return from_chunks(lax.map(one_chunk, to_chunks(numerics, hidden, targets)), targets)
