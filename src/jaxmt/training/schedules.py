"""Learning-rate schedules. As in Optax, each is a function of the number of earlier updates."""

from collections.abc import Callable
from functools import cache

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike
from jaxtyping import Array


def linear(learning_rate: float, warmup: int, steps: int) -> optax.Schedule:
    """Warm up to `learning_rate`, and then decay linearly to 0."""
    decay = optax.linear_schedule(learning_rate, 0, max(steps - warmup, 1))
    return _with_warmup(learning_rate, warmup, decay)


def cosine(learning_rate: float, warmup: int, steps: int) -> optax.Schedule:
    """Warm up to `learning_rate`, and then decay to 0 along half a period of a cosine."""
    decay = optax.cosine_decay_schedule(learning_rate, max(steps - warmup, 1))
    return _with_warmup(learning_rate, warmup, decay)


def constant(learning_rate: float, warmup: int) -> optax.Schedule:
    """Warm up to `learning_rate`, and then stay there."""
    return _with_warmup(learning_rate, warmup, optax.constant_schedule(learning_rate))


def inverse_sqrt(learning_rate: float, warmup: int) -> optax.Schedule:
    """Warm up to `learning_rate`, and then decay with the inverse square root of the step.

    This is Vaswani Eq. 3, d^-½ · min(t^-½, t · warmup^-³ᐟ²), if `learning_rate` is (d · warmup)^-½.
    """

    def decay(count: ArrayLike) -> Array:
        return learning_rate * jnp.sqrt(max(warmup, 1) / (warmup + count + 1))

    return _with_warmup(learning_rate, warmup, decay)


def _with_warmup(learning_rate: float, warmup: int, decay: optax.Schedule) -> optax.Schedule:
    """Put a linear warm-up before `decay`. The first update already has a rate above 0."""
    rise = optax.linear_schedule(0, learning_rate, max(warmup, 1))
    return optax.join_schedules([lambda count: rise(count + 1), decay], [warmup])


class Schedule:
    """An Optax schedule that is evaluated on the host, in float64.

    The learning rate is then an argument of the compiled step, so one step serves all schedules.
    """

    def __init__(self, make_schedule: Callable[[], optax.Schedule]) -> None:
        with jax.enable_x64(True):
            self.function = make_schedule()

    def __call__(self, step: int) -> float:
        """Return the learning rate of an update. The first update is step 1."""
        # Waiting for an accelerator's answer would empty its queue of updates.
        with jax.enable_x64(True), jax.default_device(_cpu_device()):
            return float(self.function(step - 1))


@cache
def _cpu_device() -> jax.Device | None:
    """Return this host's CPU, or None if JAX was started without it."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return None
