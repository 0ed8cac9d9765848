"""One update, as a pure function of one device's share of the batch."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from jaxmt import parallel
from jaxmt.config.schema import TrainConfig
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.models.layers import row_noise
from jaxmt.tokens import PAD
from jaxmt.training.loss import summed_loss
from jaxmt.training.optimizer import build_optimizer

INIT_STREAM, DROPOUT_STREAM = 0, 1


class TrainState(NamedTuple):
    params: Params
    optimizer: optax.OptState


class StepInput(NamedTuple):
    """A device's share of one update. `parts` is the number of accumulation steps."""

    source: Int[Array, "parts rows source_length"]
    target: Int[Array, "parts rows target_length"]
    rows: Int[Array, "parts rows"]
    """Each row's number in the global batch, which decides its dropout masks."""
    seed: UInt32[Array, ""]
    step: Int[Array, ""]
    learning_rate: Float[Array, ""]
    stop: Int[Array, ""]
    """A signal that this host has received, or 0. It rides along so that all hosts stop together."""


class StepResult(NamedTuple):
    loss_sum: Float[Array, ""]
    tokens: Int[Array, ""]
    gradient_norm: Float[Array, ""]
    fingerprint: UInt32[Array, ""]
    stop: Int[Array, ""]


def random_key(seed: int | Array, stream: int) -> Array:
    return jax.random.fold_in(jax.random.key(jnp.uint32(seed)), stream)


def fingerprint(params: Params) -> UInt32[Array, ""]:
    """The wrapping sum of the weights' bits: cheap enough for every step, and any flipped bit changes it."""
    sums = [lax.bitcast_convert_type(leaf, jnp.uint32).sum() for leaf in jax.tree.leaves(params)]
    return jnp.stack(sums).sum()


def train_step(
    model: Seq2Seq, train: TrainConfig, state: TrainState, batch: StepInput
) -> tuple[TrainState, StepResult]:
    key = jax.random.fold_in(random_key(batch.seed, DROPOUT_STREAM), batch.step)

    def loss(params: Params, source: Array, target: Array, rows: Array) -> Array:
        bound = model.bind({"params": params})
        hidden = bound.hidden(source, target, row_noise(key, rows))
        return summed_loss(model.numerics, train.label_smoothing, hidden, bound.output_layer(), target)

    def add_part(total: tuple[Array, Params], part: tuple[Array, ...]) -> tuple[tuple[Array, Params], None]:
        return jax.tree.map(jnp.add, total, jax.value_and_grad(loss)(state.params, *part)), None

    parts = batch.source, batch.target, batch.rows
    if len(batch.rows) == 1:
        total = jax.value_and_grad(loss)(state.params, *(part[0] for part in parts))
    else:
        total, _ = lax.scan(add_part, (jnp.zeros(()), jax.tree.map(jnp.zeros_like, state.params)), parts)

    # Sum everywhere first and divide once, so that the result doesn't depend on who held which rows.
    (loss_sum, gradients), tokens = parallel.total((total, jnp.sum(batch.target != PAD)))
    if train.loss_per == "token":
        gradients = jax.tree.map(lambda gradient: gradient * (1 / tokens), gradients)
    direction, optimizer = build_optimizer(train).update(gradients, state.optimizer, state.params)
    params = jax.tree.map(lambda weights, change: weights - batch.learning_rate * change, state.params, direction)
    norm = optax.tree.norm(gradients)
    result = StepResult(loss_sum, tokens, norm, fingerprint(params), parallel.largest(batch.stop))
    return TrainState(params, optimizer), result
