"""The fingerprints of all that a config trains: its model, and its initialisation, step and schedule."""

import math
from functools import lru_cache, partial

import jax
import numpy as np

from jaxmt.assembly.fingerprints import (
    Fingerprints,
    example_ids,
    fingerprint,
    initialisation_sha256,
    model_fingerprint,
    traced_sha256,
)
from jaxmt.assembly.models import build_model
from jaxmt.config import Config, registry
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.kernels.numerics import Numerics
from jaxmt.models.base import Seq2Seq, param_shapes
from jaxmt.system import parallel, storage
from jaxmt.training.recipe import Recipe
from jaxmt.training.schedules import Schedule, rates_in_force
from jaxmt.training.step import StepInput, first_state, train_step

MOST_LISTED_RATES = 1_000_000


def computation_of(
    config: Config, tokenizer: Tokenizer, steps: int | None = None, width: int | None = None
) -> Fingerprints:
    """In float32 on a small batch, so that it doesn't depend on the hardware. `steps` replaces `train.steps`."""
    model, train = (
        build_model(config.model, tokenizer.size, Numerics(fast_gradients=True)),
        config.train,
    )
    rates = rates_in_force(train, steps or train.steps, width or getattr(model, "width", None))
    parts = [*registry.custom_parts("model", config.model), *registry.custom_parts("train", train)]
    traced = [
        _step_sha256(model, Recipe.of(train)),
        _schedule_sha256(Schedule(train, rates), rates.steps),
        model.packs,
    ]
    return {"model": model_fingerprint(config, tokenizer), "training": fingerprint(traced, parts)}


def _schedule_sha256(schedule: Schedule, steps: int) -> str:
    try:
        return traced_sha256(schedule.function, np.int32(0))
    except TypeError:  # it is plain Python, which is quick to ask for every step
        counts = range(0, steps, math.ceil(steps / MOST_LISTED_RATES))
        return storage.json_sha256([f"{float(schedule.function(count)):.9g}" for count in counts])


@lru_cache(64)
def _step_sha256(model: Seq2Seq, recipe: Recipe) -> list[str]:
    state = jax.eval_shape(partial(first_state, recipe), param_shapes(model))
    source, target = example_ids()
    scalars = np.uint32(0), np.int32(1), np.float32(0), np.int32(0)
    batch = StepInput._make(
        [source[None], target[None], np.zeros((1, len(source)), np.int32), *scalars]
    )
    step = traced_sha256(
        partial(train_step, model, recipe), state, batch, axis_env=[(parallel.AXIS, 1)]
    )
    return [initialisation_sha256(model), step]
