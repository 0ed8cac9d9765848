"""Turns a budget, which is `train.epochs` or `train.flops`, into a number of steps.

A run does so once. Its config then holds the steps, and its manifest the budget that gave them.
"""

import math

from jaxmt import limits
from jaxmt.assembly.flops import training_flops_per_token
from jaxmt.assembly.training import step_settings
from jaxmt.config import Config
from jaxmt.data.batches import BatchPlan
from jaxmt.models.base import Seq2Seq
from jaxmt.runs.manifest import Launch, Manifest


def flops_per_step(config: Config, model: Seq2Seq, plan: BatchPlan) -> float:
    """Return the FLOPs of the matmuls in a mean update, without padding."""
    source_length, target_length = plan.data.mean_lengths()
    flops_per_token = training_flops_per_token(model, round(source_length), round(target_length))
    passes = step_settings(config.train).loss.passes
    return plan.tokens_per_step() * passes * flops_per_token


def with_resolved_steps(config: Config, model: Seq2Seq, plan: BatchPlan) -> Config:
    """Return the config with the fewest steps that reach its budget, if it has a budget."""
    train = config.train
    if train.epochs:
        steps = plan.steps_for_epochs(train.epochs)
    elif train.flops:
        steps = train.flops / flops_per_step(config, model, plan)
    else:
        return config
    (key,) = train.budget
    limits.require_within(limits.SETTINGS["train.steps"], steps, f"In steps, train.{key}")
    # Rounding first keeps a floating-point error from adding a step to a whole number of them.
    return config.with_steps(max(1, math.ceil(round(steps, 6))))


def with_recorded_steps(config: Config, manifest: Manifest) -> Config:
    """Return the config with the steps that a run has already found for its budget, if any."""
    for launch in manifest.launches:
        if launch.in_force.get("budget") == config.train.budget:
            return config.with_steps(launch.steps)
    return config


def with_recorded_budget(launch: Launch, budget: dict[str, float]) -> Launch:
    """Return a launch's record with the budget that gave its steps, if a budget did."""
    if not budget:
        return launch
    return launch.model_copy(update={"in_force": {**launch.in_force, "budget": budget}})
