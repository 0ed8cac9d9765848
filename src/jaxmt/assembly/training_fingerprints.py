"""The fingerprints of what a config trains: the model, its initialisation, step and schedule."""

import math
from functools import lru_cache, partial

import jax
import numpy as np

from jaxmt.assembly.fingerprints import (
    example_ids,
    fingerprint,
    initialisation_sha256,
    model_fingerprint,
)
from jaxmt.assembly.models import build_model
from jaxmt.assembly.trace_hashes import traced_sha256
from jaxmt.assembly.training import build_schedule, resolve_rates, step_settings
from jaxmt.config import Config, registry
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.kernels.numerics import Numerics
from jaxmt.models.base import Seq2Seq, param_shapes
from jaxmt.system import hashing, parallel
from jaxmt.system.fingerprint import Fingerprints
from jaxmt.training.schedules import Schedule
from jaxmt.training.step import StepInput, StepSettings, first_state, train_step

MAX_SAMPLED_RATES = 1_000_000


def computation_of(
    config: Config, tokenizer: Tokenizer, steps: int | None = None, width: int | None = None
) -> Fingerprints:
    """Return the fingerprints of a config's model and of its training.

    They are traced in float32 on a small batch, so they don't depend on the hardware. If given,
    `steps` replaces `train.steps`, and `width` replaces the model's in the default learning rate.
    """
    train = config.train
    model = build_model(config.model, tokenizer.size, Numerics(fast_gradients=True))
    rates = resolve_rates(train, steps or train.steps, width or getattr(model, "width", None))
    custom_parts = [
        *registry.custom_parts("model", config.model),
        *registry.custom_parts("train", train),
    ]
    traced = [
        _step_sha256(model, step_settings(train)),
        _schedule_sha256(build_schedule(train, rates), rates.steps),
        model.packs,
    ]
    return {
        "model": model_fingerprint(config, tokenizer),
        "training": fingerprint(traced, custom_parts),
    }


def _schedule_sha256(schedule: Schedule, steps: int) -> str:
    """Hash a schedule's operations, or its values if JAX can't trace it."""
    try:
        return traced_sha256(schedule.function, np.int32(0))
    except TypeError:  # It is plain Python, which is fast enough to call for every step.
        counts = range(0, steps, math.ceil(steps / MAX_SAMPLED_RATES))
        rates = [float(schedule.function(count)) for count in counts]
        return hashing.json_sha256([f"{rate:.9g}" for rate in rates])


@lru_cache(64)
def _step_sha256(model: Seq2Seq, settings: StepSettings) -> list[str]:
    """Hash the operations of the model's initialisation, and those of one training step."""
    state = jax.eval_shape(partial(first_state, settings), param_shapes(model))
    source, target = example_ids()
    arrays = {
        "source": source[None],
        "target": target[None],
        "rows": np.zeros((1, len(source)), np.int32),
        "seed": np.uint32(0),
        "step": np.int32(1),
        "learning_rate": np.float32(0),
        "stop": np.int32(0),
    }
    batch = StepInput(**arrays)  # type: ignore[arg-type]  # NumPy arrays trace as JAX's do.
    # How the checksum is computed has no bearing on the weights, so its kernel is left out.
    step = partial(train_step, model, settings, plain_checksum=True)
    step_sha256 = traced_sha256(step, state, batch, axis_env=[(parallel.AXIS, 1)])
    return [initialisation_sha256(model), step_sha256]
