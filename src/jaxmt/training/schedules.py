"""Learning-rate schedules, from Optax. They count updates from 0."""

from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxmt.config import registry
from jaxmt.config.schema import TrainConfig
from jaxmt.errors import JaxmtError


def _after_warmup(learning_rate: float, warmup: int, then: optax.Schedule) -> optax.Schedule:
    rise = optax.linear_schedule(0, learning_rate, max(warmup, 1))
    return optax.join_schedules([lambda count: rise(count + 1), then], [warmup])


def linear(learning_rate: float, warmup: int, steps: int) -> optax.Schedule:
    return _after_warmup(
        learning_rate, warmup, optax.linear_schedule(learning_rate, 0, max(steps - warmup, 1))
    )


def cosine(learning_rate: float, warmup: int, steps: int) -> optax.Schedule:
    return _after_warmup(
        learning_rate, warmup, optax.cosine_decay_schedule(learning_rate, max(steps - warmup, 1))
    )


def constant(learning_rate: float, warmup: int) -> optax.Schedule:
    return _after_warmup(learning_rate, warmup, optax.constant_schedule(learning_rate))


def inverse_sqrt(learning_rate: float, warmup: int) -> optax.Schedule:
    """Vaswani Eq. 3: d^-½ · min(t^-½, t · warmup^-³ᐟ²), given its peak (d · warmup)^-½."""
    return _after_warmup(
        learning_rate, warmup, lambda n: learning_rate * jnp.sqrt(max(warmup, 1) / (warmup + n + 1))
    )


registry.SCHEDULE.built_in |= {
    "linear": linear,
    "cosine": cosine,
    "constant": constant,
    "inverse_sqrt": inverse_sqrt,
}


class Rates(NamedTuple):
    """What a schedule is offered, with every default filled in."""

    learning_rate: float
    warmup: int
    steps: int


def rates_in_force(train: TrainConfig, steps: int, width: int | None) -> Rates:
    warmup = min(4000, steps // 10) if train.warmup is None else train.warmup
    needs_rate = registry.SCHEDULE.find(train.schedule).takes("learning_rate")
    if train.learning_rate or not needs_rate or str(train.optimizer) in ("adadelta", "sgd"):
        return Rates(train.learning_rate or 1.0, warmup, steps)
    if width is None:
        raise JaxmtError(
            "The default learning rate depends on the model's width, and this model has no `width` field. "
            "Set train.learning_rate."
        )
    peak = (
        (width * max(warmup, 1)) ** -0.5
        if train.schedule.name == "inverse_sqrt"
        else 0.03 * width**-0.5
    )
    return Rates(peak / 5 if str(train.optimizer) == "lion" else peak, warmup, steps)


def rates_used(train: TrainConfig, width: int | None) -> dict[str, Any]:
    """Those that the schedule takes."""
    part = registry.SCHEDULE.find(train.schedule).bind(
        **rates_in_force(train, train.steps, width)._asdict()
    )
    return {"steps": train.steps} | {
        name: part.options[name] for name in Rates._fields if name in part.options
    }


class Schedule:
    """The rate of each update, from 1. It is an argument of the compiled step, which so serves every schedule."""

    def __init__(self, train: TrainConfig, rates: Rates) -> None:
        with _exactly():
            self.function = registry.SCHEDULE.find(train.schedule).bind(**rates._asdict())()

    def __call__(self, step: int) -> float:
        with _exactly(), jax.default_device(_host_device()):
            return float(self.function(step - 1))


def _exactly() -> Any:
    return jax.enable_x64(True)


@cache
def _host_device() -> Any:
    """Waiting for an accelerator's answer would empty its queue."""
    with suppress(RuntimeError):
        return jax.local_devices(backend="cpu")[0]
    return None
