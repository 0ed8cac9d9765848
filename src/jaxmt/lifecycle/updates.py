"""What an update needs, made from a config: the model, the first state, batches and the step."""

from functools import lru_cache, partial
from typing import Protocol, cast

import jax
import numpy as np
from jax.stages import Lowered, Wrapped

from jaxmt.assembly.models import build_model
from jaxmt.assembly.training import step_settings
from jaxmt.config import Config
from jaxmt.config.schema import TrainConfig
from jaxmt.data.batches import BatchPlan, Shape
from jaxmt.data.bucketed_batches import BucketedBatches
from jaxmt.data.packed_batches import packed_batches
from jaxmt.data.training_set import TrainingSet
from jaxmt.errors import JaxmtError
from jaxmt.kernels.numerics import Numerics
from jaxmt.models.base import Params, Seq2Seq, count_params, init_params
from jaxmt.system import parallel, runtime
from jaxmt.training.step import (
    INIT_STREAM,
    StepInput,
    StepResult,
    StepSettings,
    TrainState,
    first_state,
    random_key,
    train_step,
)

LESS_MEMORY = (
    "Raise train.accumulation or set train.rematerialize: true, which keep the experiment as it "
    "is; or lower train.batch_tokens, data.max_length or the model's size."
)


class MappedStep(Protocol):
    """`train_step` for one model and its settings, mapped over the devices."""

    def __call__(self, state: TrainState, batch: StepInput) -> tuple[TrainState, StepResult]:
        """Queue one update. The new state reuses the memory of the old one."""

    def lower(self, state: TrainState, batch: StepInput) -> Lowered:
        """Trace the step for this batch's shape, without compiling or running it."""


def training_model(config: Config, vocab_size: int, platform: str | None = None) -> Seq2Seq:
    """Build a config's model with the precision and kernels that training uses on a platform."""
    train = config.train
    if platform is None:
        platform = runtime.device_platform()
    fused_attention = train.fused_attention
    if fused_attention is None:
        fused_attention = platform == "gpu" and not train.deterministic
    numerics = Numerics(
        train.precision, platform, fused_attention, train.rematerialize, fast_gradients=True
    )
    return build_model(config.model, vocab_size, numerics)


def seeded_params(model: Seq2Seq, seed: int) -> Params:
    """Return the initial weights that a seed gives."""
    return _initializer(model)(np.uint32(seed))


@lru_cache(64)
def _initializer(model: Seq2Seq) -> Wrapped:
    """Return the compiled function from a seed to a model's initial weights."""
    return jax.jit(lambda seed: init_params(model, random_key(seed, INIT_STREAM)))


_compiled_first_state = jax.jit(first_state, static_argnums=0)


def fresh_state(model: Seq2Seq, config: Config, params: Params | None = None) -> TrainState:
    """Return the state before the first update, on the host. By default the weights are new."""
    if params is None:
        shapes = jax.eval_shape(_initializer(model), np.uint32(config.seed))
        _require_memory(count_params(shapes), config.train)
        params = seeded_params(model, config.seed)
    return jax.device_get(_compiled_first_state(step_settings(config.train), params))


def _require_memory(parameters: int, train: TrainConfig) -> None:
    """Refuse a model whose training state can't fit on a device.

    This is checked before allocating. When many arrays of moderate size exhaust the memory, Linux
    kills the process instead of returning an error.
    """
    # The weights and their gradients, and for all but SGD two moments, at 4 bytes a number.
    copies = 2 if train.optimizer.name == "sgd" else 4
    needed = 4 * copies * parameters
    available = runtime.device_memory()
    if needed > available:
        raise JaxmtError(
            f"Out of memory: training {parameters:,} parameters takes at least "
            f"{needed / 1e9:,.1f} GB, and a device has {available / 1e9:,.1f} GB. "
            "Lower model.width, model.layers or tokenizer.vocab_size."
        )


def plan_batches(config: Config, data: TrainingSet, packs: bool) -> BatchPlan:
    """Plan batches of packed rows if the model `packs`, and else of pairs bucketed by length."""
    train = config.train
    if packs:
        return packed_batches(data, config.seed, train.batch_tokens, train.row_length)
    return BucketedBatches(data, config.seed, train.batch_tokens, train.batch_sentences)


def step_input(
    config: Config,
    plan: BatchPlan,
    step: int,
    rate: float,
    stop: int = 0,
    microbatches: int | None = None,
) -> StepInput:
    """Return this host's share of a step's batch, and start copying it to the devices."""
    shape, pairs = plan.pairs(step)
    rows = parallel.local_rows(shape.rows, microbatches or config.train.accumulation)
    source, target = plan.fill(shape, pairs, rows)
    devices = len(rows)
    arrays = {
        "source": source,
        "target": target,
        "rows": rows,
        "seed": np.full(devices, np.uint32(config.seed)),
        "step": np.full(devices, np.int32(step)),
        "learning_rate": np.full(devices, np.float32(rate)),
        "stop": np.full(devices, np.int32(stop)),
    }
    return StepInput(**cast(dict[str, jax.Array], parallel.shard(arrays)))


def step_of_each_shape(plan: BatchPlan, steps: range) -> dict[Shape, int]:
    """Return each batch shape that these steps have, with the first step that has it."""
    step_of_shape: dict[Shape, int] = {}
    for step in steps:
        shape, _ = plan.pairs(step)
        step_of_shape.setdefault(shape, step)
    return step_of_shape


@lru_cache(64)
def mapped_step(model: Seq2Seq, settings: StepSettings) -> MappedStep:
    """Return the training step for all devices. Equal models and settings compile only once."""
    return cast(MappedStep, parallel.map_update(partial(train_step, model, settings)))
