"""Describes the conditions under which a run trains now, for its manifest."""

from jaxmt.assembly.training import bound_part, rates_used
from jaxmt.assembly.training_fingerprints import computation_of
from jaxmt.assembly.unused_keys import without_effect
from jaxmt.config import Config
from jaxmt.config.schema import TrainConfig
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.runs.manifest import Launch, current_environment


def current_launch(
    after_step: int, config: Config, tokenizer: Tokenizer, width: int | None
) -> Launch:
    """Return the record of this config, code and machine, for the updates after `after_step`."""
    train = config.train
    in_force = {
        **rates_used(train, width),
        "optimizer": _optimizer_options(train),
        "without_effect": sorted(without_effect(config)),
    }
    return Launch(
        after_step=after_step,
        steps=train.steps,
        accumulation=train.accumulation,
        rematerialize=train.rematerialize,
        log_every=train.log_every,
        environment=current_environment(),
        in_force=in_force,
        computation=computation_of(config, tokenizer, width=width),
    )


def _optimizer_options(train: TrainConfig) -> dict[str, int | float | str]:
    """Return the optimizer's options that are numbers or text, with its defaults filled in."""
    optimizer = bound_part(train, "optimizer")
    options = optimizer.defaults() | optimizer.options
    return {name: value for name, value in options.items() if isinstance(value, int | float | str)}
