"""The logits are a model's largest array, so these functions work on one chunk of tokens."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxmt.kernels.numerics import FLOAT32, Numerics
from jaxmt.tokens import PAD

Ids = Int[Array, "batch length"]
Vectors = Float[Array, "batch length size"]

MAX_CHUNK_BYTES = 1_500_000_000
"""A chunk's float32 logits take no more than this, whatever the vocabulary."""


class OutputLayer(NamedTuple):
    """The linear layer before the softmax.

    It is W_o in Bahdanau's §A.2.2, and the tied matrix of Vaswani's §3.4.

    Attributes:
        weights: One row for each token of the vocabulary.
        bias: One number for each token, or None.
    """

    weights: Float[Array, "vocab size"]
    bias: Float[Array, "vocab"] | None = None

    def logits(
        self, hidden: Float[Array, "... size"], numerics: Numerics = FLOAT32
    ) -> Float[Array, "... vocab"]:
        """Score every token of the vocabulary.

        Args:
            hidden: The decoder's output vectors.
            numerics: The precision of the matmul.

        Returns:
            The logits, in float32.
        """
        logits = numerics.einsum("...d,vd->...v", hidden, self.weights)
        return logits if self.bias is None else logits + self.bias


def to_chunks(
    numerics: Numerics, hidden: Vectors, targets: Ids, vocab_size: int
) -> tuple[Array, Array]:
    """Cut a batch's vectors and targets into equal chunks of tokens, padding the last."""
    tokens_that_fit = max(1, MAX_CHUNK_BYTES // (4 * vocab_size))
    most_tokens = min(tokens_that_fit, 256 if numerics.platform == "cpu" else 8192)
    count = math.ceil(targets.size / most_tokens)
    size = math.ceil(targets.size / count)
    padding = count * size - targets.size
    hidden = jnp.pad(hidden.reshape(targets.size, -1), ((0, padding), (0, 0)))
    hidden_chunks = hidden.reshape(count, size, -1)
    target_chunks = jnp.pad(targets.ravel(), (0, padding)).reshape(count, size)
    return hidden_chunks, target_chunks


def from_chunks(chunks: Array, targets: Ids) -> Array:
    """Undo `to_chunks`: return an array [chunks, tokens, ...] as [batch, length, ...]."""
    trailing = chunks.shape[2:]
    tokens = chunks.reshape(-1, *trailing)[: targets.size]
    return tokens.reshape(*targets.shape, *trailing)


def at_targets(logits: Float[Array, "n vocab"], targets: Int[Array, "n"]) -> Float[Array, "n"]:
    """Return each row's value at its target token."""
    return jnp.take_along_axis(logits, targets[:, None], axis=1)[:, 0]


def token_log_probs(
    numerics: Numerics, hidden: Vectors, layer: OutputLayer, targets: Ids
) -> Float[Array, "batch length"]:
    """Return the log-probability of each target token, and 0 for padding."""

    def of_chunk(chunk: tuple[Array, Array]) -> Array:
        vectors, tokens = chunk
        logits = layer.logits(vectors, numerics)
        log_probs = at_targets(logits, tokens) - jax.nn.logsumexp(logits, axis=1)
        return jnp.where(tokens == PAD, 0, log_probs)

    chunks = lax.map(of_chunk, to_chunks(numerics, hidden, targets, len(layer.weights)))
    return from_chunks(chunks, targets)
