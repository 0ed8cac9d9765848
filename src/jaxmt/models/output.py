"""The softmax layer. Its logits are a model's largest array, so it works on a chunk of tokens at a time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxmt.models.numerics import FLOAT32, Numerics
from jaxmt.models.sequences import Ids, Vectors
from jaxmt.tokens import PAD


class OutputLayer(NamedTuple):
    weights: Float[Array, "vocab size"]
    bias: Float[Array, "vocab"] | None = None

    def logits(self, hidden: Float[Array, "... size"], numerics: Numerics = FLOAT32) -> Array:
        logits = numerics.product("...d,vd->...v", hidden, self.weights)
        return logits if self.bias is None else logits + self.bias


def to_chunks(numerics: Numerics, hidden: Vectors, targets: Ids) -> tuple[Array, Array]:
    count = -(-targets.size // (256 if numerics.platform == "cpu" else 8192))
    size = -(-targets.size // count)
    padding = count * size - targets.size
    hidden = jnp.pad(hidden.reshape(targets.size, -1), ((0, padding), (0, 0)))
    return hidden.reshape(count, size, -1), jnp.pad(targets.ravel(), (0, padding)).reshape(count, size)


def from_chunks(chunks: Array, targets: Ids) -> Array:
    return chunks.reshape(-1, *chunks.shape[2:])[: targets.size].reshape(*targets.shape, *chunks.shape[2:])


def of_targets(logits: Array, targets: Array) -> Array:
    return jnp.take_along_axis(logits, targets[:, None], axis=1)[:, 0]


def token_log_probs(
    numerics: Numerics, hidden: Vectors, layer: OutputLayer, targets: Ids
) -> Float[Array, "batch length"]:
    """log P of each target token; 0 for padding."""

    def one_chunk(chunk: tuple[Array, Array]) -> Array:
        logits = layer.logits(chunk[0], numerics)
        return jnp.where(chunk[1] == PAD, 0, of_targets(logits, chunk[1]) - jax.nn.logsumexp(logits, axis=1))

    return from_chunks(lax.map(one_chunk, to_chunks(numerics, hidden, targets)), targets)
