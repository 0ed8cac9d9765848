"""One training step: from a batch of ids to new weights.

`train_step` is a pure function. Every device runs it at the same time, with the same state and with
its own share of the batch's rows.
"""

import math
from collections.abc import Callable, Hashable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, UInt32

from jaxmt.kernels.checksum import checksum_in_place
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.system.parallel import all_max, all_sum
from jaxmt.tokens import PAD
from jaxmt.training.freezing import with_frozen, without_frozen
from jaxmt.training.losses import Loss, objective
from jaxmt.training.optimizers import refresh_hyperparams

# One seed gives independent streams of random numbers.
INIT_STREAM = 0
DROPOUT_STREAM = 1


class StepSettings(NamedTuple):
    """All that a step needs besides the model. Runs with equal settings share one compiled step."""

    optimizer: Callable[[ArrayLike], optax.GradientTransformation]
    """Makes the optimizer for a given learning rate."""
    loss: Loss
    clip_norm: float | None = None
    """Limits the gradient's L2 norm."""
    loss_per: Literal["token", "batch"] = "token"
    """Chooses the gradient of the mean loss per token, or of the batch's summed loss."""
    freeze: tuple[str, ...] = ()
    """Names the weights that get no gradients and no optimizer state, by patterns such as
    `encoder_*`."""
    moving_average: float | None = None
    """Sets the decay, between 0 and 1, of a moving average of the weights. None keeps none."""
    build: Hashable = None
    """Any value. A new `object()` makes custom code compile again, as it may have changed."""

    def transformation(self, learning_rate: ArrayLike = 1.0) -> optax.GradientTransformation:
        """Make the optimizer, with gradient clipping before it.

        Args:
            learning_rate: The rate of the update. The optimizer's first state doesn't depend on it.

        Returns:
            An Optax transformation.
        """
        clip = optax.clip_by_global_norm(self.clip_norm) if self.clip_norm else optax.identity()
        return optax.chain(clip, self.optimizer(learning_rate))

    def update(
        self, learning_rate: ArrayLike, gradients: Params, state: optax.OptState, params: Params
    ) -> tuple[Params, optax.OptState]:
        """Clip the gradients, and run the optimizer on them.

        Args:
            learning_rate: The rate of this update.
            gradients: The gradient of each weight.
            state: The optimizer's state.
            params: The weights.

        Returns:
            What to add to the weights, and the optimizer's next state.
        """
        optimizer = self.transformation(learning_rate)
        # `optax.inject_hyperparams` keeps the rate in its state, where it would go stale.
        state = refresh_hyperparams(optimizer, state, params)
        return optimizer.update(gradients, state, params)


class TrainState(NamedTuple):
    """All that a step changes. A checkpoint stores it."""

    params: Params
    optimizer: optax.OptState
    average: Params | None = None
    """Holds the moving average of the weights, if one is kept."""


class StepInput(NamedTuple):
    """One device's share of a batch. For gradient accumulation, it is split into microbatches."""

    source: Int[Array, "microbatches rows source_length"]
    target: Int[Array, "microbatches rows target_length"]
    rows: Int[Array, "microbatches rows"]
    """Gives each row's number in the whole batch, which decides the row's dropout masks."""
    seed: UInt32[Array, ""]
    step: Int[Array, ""]
    """Counts from 1."""
    learning_rate: Float[Array, ""]
    stop: Int[Array, ""]
    """Holds the number of a signal, such as SIGTERM, that this host has received, or 0."""


class StepResult(NamedTuple):
    """The measurements of one step. They cover the whole batch, and are equal on all devices."""

    loss_sum: Float[Array, ""]
    tokens: Int[Array, ""]
    """Counts the target tokens, without padding."""
    gradient_norm: Float[Array, ""]
    """Is measured before clipping."""
    checksum: UInt32[Array, ""]
    """Identifies the new weights, so that a replay can be compared with this step."""
    stop: Int[Array, ""]
    """Is above 0 if any host has received a signal, so that all hosts stop at the same step."""


def first_state(settings: StepSettings, params: Params) -> TrainState:
    """Make the state before the first step.

    Args:
        settings: The optimizer, and whether to keep a moving average.
        params: The initial weights.

    Returns:
        The weights with a new optimizer state.
    """
    optimizer_state = settings.transformation().init(without_frozen(settings.freeze, params))
    average = params if settings.moving_average else None
    return TrainState(params, optimizer_state, average)


def train_step(
    model: Seq2Seq,
    settings: StepSettings,
    state: TrainState,
    batch: StepInput,
    *,
    plain_checksum: bool = False,
) -> tuple[TrainState, StepResult]:
    """Update the weights on one batch.

    It sums over an axis named "devices", so call it through `jax.pmap(..., axis_name="devices")`.

    Args:
        model: The model.
        settings: The loss, the optimizer and the step's other options.
        state: The weights and the optimizer's state before this step.
        batch: This device's share of the batch.
        plain_checksum: Computes the checksum by its definition, even where a kernel is faster. The
            value is the same.

    Returns:
        The new state, and the step's measurements.
    """
    # Dropout depends only on the seed and the step, so a resumed run draws the same masks.
    key = jax.random.fold_in(random_key(batch.seed, DROPOUT_STREAM), batch.step)
    # Frozen weights are left out here, so they get no gradients and no optimizer state.
    trained = without_frozen(settings.freeze, state.params)

    def loss_fn(trained: Params, source: Array, target: Array, rows: Array) -> Array:
        """Run the model, and sum the loss of each target token that is not padding."""
        params = with_frozen(trained, state.params)
        return objective(model, settings.loss, key, params, source, target, rows)

    loss_sum, gradients = _loss_and_gradients(loss_fn, trained, batch)
    tokens = jnp.sum(batch.target != PAD)

    # Sum over all devices first and divide once. It then doesn't matter which device had which row.
    loss_sum, gradients, tokens = all_sum((loss_sum, gradients, tokens))
    if settings.loss_per == "token":
        gradients = jax.tree.map(lambda gradient: gradient * (1 / tokens), gradients)

    updates, optimizer_state = settings.update(
        batch.learning_rate, gradients, state.optimizer, trained
    )
    params = with_frozen(optax.apply_updates(trained, updates), state.params)

    average = None
    if settings.moving_average:
        average = _moving_average(state.average, params, settings.moving_average, batch.step)

    use_kernel = model.numerics.platform == "cpu" and not plain_checksum
    result = StepResult(
        loss_sum=loss_sum,
        tokens=tokens,
        gradient_norm=optax.tree.norm(gradients),
        checksum=checksum_in_place(params) if use_kernel else checksum(params),
        stop=all_max(batch.stop),
    )
    return TrainState(params, optimizer_state, average), result


def _loss_and_gradients(
    loss_fn: Callable[[Params, Array, Array, Array], Array],
    params: Params,
    batch: StepInput,
) -> tuple[Array, Params]:
    """Return the loss and its gradients, summed over this device's microbatches."""
    zeros = jax.tree.map(jnp.zeros_like, params)
    value_and_grad = jax.value_and_grad(loss_fn)
    if len(batch.rows) == 1:
        return value_and_grad(params, batch.source[0], batch.target[0], batch.rows[0])

    def accumulate(
        sums: tuple[Array, Params], microbatch: tuple[Array, Array, Array]
    ) -> tuple[tuple[Array, Params], None]:
        source, target, rows = microbatch
        loss_and_gradients = value_and_grad(params, source, target, rows)
        return jax.tree.map(jnp.add, sums, loss_and_gradients), None

    microbatches = (batch.source, batch.target, batch.rows)
    sums, _ = lax.scan(accumulate, (jnp.zeros(()), zeros), microbatches)
    return sums


def _moving_average(average: Params | None, params: Params, decay: float, step: Array) -> Params:
    """Move the exponential average of the weights towards the new weights."""
    # This is (1 - decay) / (1 - decay^step), the bias correction of Adam's moments. It is 1 at the
    # first step, so the initial weights don't count.
    share = (1 - decay) / -jnp.expm1(step * math.log(decay))
    return jax.tree.map(lambda old, new: old + share * (new - old), average, params)


def random_key(seed: int | Array, stream: int) -> Array:
    """Return the key of one of a seed's streams of random numbers."""
    return jax.random.fold_in(jax.random.key(jnp.uint32(seed)), stream)


def checksum(params: Params) -> UInt32[Array, ""]:
    """Return the sum of the float32 weights' bit patterns, modulo 2³².

    It is cheap enough to compute at every step, and any flipped bit changes it.
    """
    # On a GPU, one long array needs one kernel. A sum for each of the arrays would need many.
    weights = jnp.concatenate([array.ravel() for array in jax.tree.leaves(params)])
    return lax.bitcast_convert_type(weights, jnp.uint32).sum()
