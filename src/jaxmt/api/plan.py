"""Offers `jaxmt plan`, which describes a run without training it."""

from jaxmt.api.config import load_config
from jaxmt.config.loading import ConfigLike
from jaxmt.config.overrides import Overrides
from jaxmt.errors import JaxmtError
from jaxmt.planning.estimate import Plan, plan_for_gpus, plan_on_corpus
from jaxmt.system import runtime


def plan(
    config: ConfigLike,
    overrides: Overrides = (),
    target: str | None = None,
    devices: int | None = None,
) -> Plan:
    """Count a run's parameters, tokens and FLOPs, and say whether it fits a GPU, without training.

    Without a target, it prepares the corpus. With one, it reads no corpus, and compiles the
    training step for that GPU on random pairs. That needs the extra `plan`, but no GPU.

    Args:
        config: A config, in any form that `load_config` takes.
        overrides: Keys to change, as for `load_config`.
        target: The GPU to compile for: `h100`, `a100` or `a100-40gb`.
        devices: The number of those GPUs. By default it is one.

    Returns:
        The counts. With a target, they include the memory on each GPU.

    Raises:
        JaxmtError: If the config or its corpus is refused, the target is unknown, `devices` is
            given without a target, or the extra `plan` is not installed.
    """
    config = load_config(config, overrides)
    runtime.configure(config.train.deterministic)
    if target is not None:
        return plan_for_gpus(config, target, 1 if devices is None else devices)
    if devices is not None:
        raise JaxmtError("`devices` (--devices) needs a `target` (--target), such as h100.")
    return plan_on_corpus(config)
