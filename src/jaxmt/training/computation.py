"""The fingerprints of all that a config trains: its model, and its initialisation, step and schedule."""

from functools import lru_cache, partial

import jax
import numpy as np

from jaxmt.assembly.fingerprints import (
    Fingerprint,
    example_ids,
    fingerprint,
    initialisation_sha256,
    model_fingerprint,
    traced_sha256,
)
from jaxmt.assembly.models import build_model
from jaxmt.config import Config
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.models.base import Seq2Seq, param_shapes
from jaxmt.system import parallel, registry
from jaxmt.training.recipe import Recipe
from jaxmt.training.schedules import Rates, Schedule
from jaxmt.training.step import StepInput, first_state, train_step

Computation = dict[str, Fingerprint]

_SCHEDULE_POINTS = np.unique(np.geomspace(1, 100_000, 40).astype(int)).tolist()


def computation_of(config: Config, tokenizer: Tokenizer) -> Computation:
    """In plain float32 on a small batch, so that it doesn't depend on the hardware or on the speed tricks."""
    model = build_model(config.model, tokenizer.size)
    schedule = Schedule(config.train, Rates(1.0, 100, _SCHEDULE_POINTS[-1]))
    rates = [f"{schedule(step):.6g}" for step in _SCHEDULE_POINTS]
    parts = [*registry.own_parts("model", config.model), *registry.own_parts("train", config.train)]
    training = fingerprint([_step_sha256(model, Recipe.of(config.train)), rates], parts)
    return {"model": model_fingerprint(config, tokenizer), "training": training}


@lru_cache(64)
def _step_sha256(model: Seq2Seq, recipe: Recipe) -> list[str]:
    state = jax.eval_shape(partial(first_state, recipe), param_shapes(model))
    source, target = example_ids()
    scalars = np.uint32(0), np.int32(1), np.float32(0), np.int32(0)
    batch = StepInput._make([source[None], target[None], np.zeros((1, len(source)), np.int32), *scalars])
    step = traced_sha256(partial(train_step, model, recipe), state, batch, axis_env=[(parallel.AXIS, 1)])
    return [initialisation_sha256(model), step]


def changed(old: Computation, new: Computation) -> str | None:
    """Which computation differs, for a message. A changed model changes its training too."""
    return next((name for name in ("model", "training") if name in old and old[name].differs(new[name])), None)
