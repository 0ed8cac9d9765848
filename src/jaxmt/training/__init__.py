"""The training library: losses, optimizers, schedules, the step and the loop.

It needs no run, config or tokenizer. The built-in optimizers and schedules are functions of the
modules `optimizers` and `schedules`.
"""

from jaxmt.training import optimizers, schedules
from jaxmt.training.loop import Logger, Loop, Timetable, Updates
from jaxmt.training.losses import Loss, cross_entropy, objective, r_drop
from jaxmt.training.step import (
    StepInput,
    StepResult,
    StepSettings,
    TrainState,
    first_state,
    train_step,
)

__all__ = [
    "Logger",
    "Loop",
    "Loss",
    "StepInput",
    "StepResult",
    "StepSettings",
    "Timetable",
    "TrainState",
    "Updates",
    "cross_entropy",
    "first_state",
    "objective",
    "optimizers",
    "r_drop",
    "schedules",
    "train_step",
]
