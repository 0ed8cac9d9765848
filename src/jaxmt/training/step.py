"""One update, as a pure function of one device's share of the batch."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from jaxmt.models.base import Params, Seq2Seq
from jaxmt.system import parallel
from jaxmt.tokens import PAD
from jaxmt.training.losses import objective
from jaxmt.training.recipe import Recipe

INIT_STREAM, DROPOUT_STREAM = 0, 1


class TrainState(NamedTuple):
    params: Params
    optimizer: optax.OptState
    average: Params | None = None
    """Of the weights, with `train.moving_average`."""


class StepInput(NamedTuple):
    """A device's share of one update. Each microbatch is one step of gradient accumulation."""

    source: Int[Array, "microbatches rows source_length"]
    target: Int[Array, "microbatches rows target_length"]
    rows: Int[Array, "microbatches rows"]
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
    weights = jnp.concatenate(
        [leaf.ravel() for leaf in jax.tree.leaves(params)]
    )  # a sum for each is many kernels
    return lax.bitcast_convert_type(weights, jnp.uint32).sum()


def first_state(recipe: Recipe, params: Params) -> TrainState:
    return TrainState(
        params, recipe.transformation().init(params), params if recipe.moving_average else None
    )


def train_step(
    model: Seq2Seq, recipe: Recipe, state: TrainState, batch: StepInput
) -> tuple[TrainState, StepResult]:
    key = jax.random.fold_in(random_key(batch.seed, DROPOUT_STREAM), batch.step)
    loss_and_gradients = partial(
        jax.value_and_grad(partial(objective, model, recipe.loss, key)), state.params
    )

    def accumulate(
        sums: tuple[Array, Params], microbatch: tuple[Array, ...]
    ) -> tuple[tuple[Array, Params], None]:
        return jax.tree.map(jnp.add, sums, loss_and_gradients(*microbatch)), None

    microbatches, zeros = (
        (batch.source, batch.target, batch.rows),
        jax.tree.map(jnp.zeros_like, state.params),
    )
    if len(batch.rows) == 1:
        sums = loss_and_gradients(*(each[0] for each in microbatches))
    else:
        sums, _ = lax.scan(accumulate, (jnp.zeros(()), zeros), microbatches)

    # Sum everywhere first and divide once, so that the result doesn't depend on who held which rows.
    (loss_sum, gradients), tokens = parallel.all_sum((sums, jnp.sum(batch.target != PAD)))
    if recipe.loss_per == "token":
        gradients = jax.tree.map(lambda gradient: gradient * (1 / tokens), gradients)
    gradients = recipe.unless_frozen(gradients, zeros)
    updates, optimizer = recipe.update(
        batch.learning_rate, gradients, state.optimizer, state.params
    )
    params = recipe.unless_frozen(optax.apply_updates(state.params, updates), state.params)
    average = None
    if (
        decay := recipe.moving_average
    ):  # corrected as Adam's moments are, so that the initial weights don't count
        share = (1 - decay) / -jnp.expm1(batch.step * math.log(decay))
        average = jax.tree.map(lambda old, new: old + share * (new - old), state.average, params)
    result = StepResult(
        loss_sum,
        tokens,
        optax.tree.norm(gradients),
        fingerprint(params),
        parallel.all_max(batch.stop),
    )
    return TrainState(params, optimizer, average), result
