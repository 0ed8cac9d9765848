"""From a config's `train` section to the settings of the training step, and to its schedule."""

from typing import NamedTuple

from jaxmt.config import registry
from jaxmt.config.schema import TrainConfig
from jaxmt.errors import JaxmtError
from jaxmt.part import Part
from jaxmt.training import losses, optimizers, schedules
from jaxmt.training.losses import Loss
from jaxmt.training.schedules import Schedule
from jaxmt.training.step import StepSettings

registry.LOSS.built_in |= {"cross_entropy": losses.cross_entropy, "r_drop": losses.r_drop}
registry.OPTIMIZER.built_in |= {
    "adam": optimizers.adam,
    "adadelta": optimizers.adadelta,
    "sgd": optimizers.sgd,
    "lion": optimizers.lion,
    "muon": optimizers.muon,
}
registry.SCHEDULE.built_in |= {
    "linear": schedules.linear,
    "cosine": schedules.cosine,
    "constant": schedules.constant,
    "inverse_sqrt": schedules.inverse_sqrt,
}

HYPERPARAMETERS = {
    "optimizer": ("beta1", "beta2", "rho", "epsilon", "weight_decay"),
    "loss": ("label_smoothing",),
}
"""Lists the keys of `train` that each kind of part receives, if it has a parameter of that name."""

MAX_DEFAULT_WARMUP = 4000


def step_settings(train: TrainConfig) -> StepSettings:
    """Return the settings of the training step that a config describes."""
    has_custom_code = bool(registry.custom_parts("train", train))
    return StepSettings(
        optimizer=bound_part(train, "optimizer"),
        loss=_build_loss(train),
        clip_norm=train.clip_norm,
        loss_per=train.loss_per,
        freeze=train.freeze,
        moving_average=train.moving_average,
        build=object() if has_custom_code else None,
    )


def _build_loss(train: TrainConfig) -> Loss:
    """Return the config's loss. One that takes `second_logits` needs two passes of the model."""
    part = bound_part(train, "loss")
    is_cross_entropy = part.make is losses.cross_entropy
    return Loss(
        function=part,
        kernel_smoothing=part.options["label_smoothing"] if is_cross_entropy else None,
        passes=2 if part.takes("second_logits") else 1,
    )


def bound_part(train: TrainConfig, kind: str) -> Part:
    """Return the config's "optimizer" or "loss", bound to the hyperparameters that it takes."""
    names = set(HYPERPARAMETERS[kind]) - set(custom_defaults(train, kind))
    values = train.model_dump(include=names, exclude_none=True)
    return _find(train, kind).bind(**values)


def custom_defaults(train: TrainConfig, kind: str) -> dict[str, object]:
    """Return the defaults of the "optimizer" or "loss" that take the place of jaxmt's.

    A part's default holds where the config leaves that key at jaxmt's default.
    """
    part_defaults = _find(train, kind).defaults()
    replaced = {}
    for name in HYPERPARAMETERS[kind]:
        jaxmt_default = TrainConfig.model_fields[name].default
        if jaxmt_default is None or getattr(train, name) != jaxmt_default:
            continue
        if name in part_defaults and part_defaults[name] != jaxmt_default:
            replaced[name] = part_defaults[name]
    return replaced


def _find(train: TrainConfig, kind: str) -> Part:
    """Return the part that the key `train.<kind>` names."""
    return registry.BY_KEY[f"train.{kind}"].find(getattr(train, kind))


class Rates(NamedTuple):
    """The values that a schedule may take as parameters, with all defaults filled in."""

    learning_rate: float
    warmup: int
    steps: int


def resolve_rates(train: TrainConfig, steps: int, width: int | None) -> Rates:
    """Fill in the default warm-up and learning rate, for a run of `steps` and a model's width."""
    warmup = train.warmup
    if warmup is None:
        warmup = min(MAX_DEFAULT_WARMUP, steps // 10)
    takes_rate = _find(train, "schedule").takes("learning_rate")
    if train.learning_rate:
        return Rates(train.learning_rate, warmup, steps)
    if not takes_rate or train.optimizer.name in ("adadelta", "sgd"):
        return Rates(1.0, warmup, steps)
    return Rates(_default_peak_rate(train, warmup, width), warmup, steps)


def _default_peak_rate(train: TrainConfig, warmup: int, width: int | None) -> float:
    """Return the peak learning rate for Adam and for optimizers like it."""
    if width is None:
        raise JaxmtError(
            "The default learning rate depends on the model's width, and this model has no `width` "
            "field. Set train.learning_rate."
        )
    if train.schedule.name == "inverse_sqrt":
        peak = (width * max(warmup, 1)) ** -0.5  # the peak of Vaswani Eq. 3
    else:
        peak = 0.03 * width**-0.5
    return peak / 5 if train.optimizer.name == "lion" else peak


def build_schedule(train: TrainConfig, rates: Rates) -> Schedule:
    """Return the config's learning-rate schedule."""
    return Schedule(_bound_schedule(train, rates))


def rates_used(train: TrainConfig, width: int | None) -> dict[str, float]:
    """Return the number of steps, and those resolved rates that the config's schedule takes."""
    rates = resolve_rates(train, train.steps, width)
    options = _bound_schedule(train, rates).options
    taken = {name: options[name] for name in Rates._fields if name in options}
    return {"steps": train.steps, **taken}


def _bound_schedule(train: TrainConfig, rates: Rates) -> Part:
    return _find(train, "schedule").bind(**rates._asdict())
