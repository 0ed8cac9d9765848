"""Optimizers and learning-rate schedules."""

import math

import jax
import optax

from jaxmt.config import Config
from jaxmt.config.schema import TrainConfig


def build_optimizer(train: TrainConfig) -> optax.GradientTransformation:
    """The direction of an update.

    The learning rate is an argument of the step, so one compiled program serves every schedule.
    """
    direction = {
        "adam": optax.scale_by_adam(train.beta1, train.beta2, train.epsilon or 1e-9),
        "adadelta": optax.scale_by_adadelta(train.rho, train.epsilon or 1e-6),
        "sgd": optax.identity(),
    }[train.optimizer]
    return optax.chain(
        optax.clip_by_global_norm(train.clip_norm) if train.clip_norm else optax.identity(),
        direction,
        optax.add_decayed_weights(train.weight_decay, lambda params: jax.tree.map(lambda p: p.ndim > 1, params)),
    )


def learning_rate(config: Config, step: int, steps: int) -> float:
    """The rate of update number `step`, from 1, in a run planned for `steps` updates."""
    train = config.train
    warmup = min(4000, steps // 10) if train.warmup is None else train.warmup
    peak = train.learning_rate or _default_peak(config, warmup)
    if step <= warmup:
        return peak * step / warmup
    decayed = (step - warmup - 1) / (steps - warmup)
    match train.schedule:
        case "linear":
            return peak * (1 - decayed)
        case "cosine":
            return peak * (1 + math.cos(math.pi * decayed)) / 2
        case "inverse_sqrt":
            return peak * math.sqrt(max(warmup, 1) / step)
    return peak


def _default_peak(config: Config, warmup: int) -> float:
    width = getattr(config.model, "width", 512)
    if config.train.optimizer != "adam":
        return 1.0
    if config.train.schedule == "inverse_sqrt":  # Vaswani Eq. 3, at the end of the warm-up
        return (width * max(warmup, 1)) ** -0.5
    return 0.03 * width**-0.5
