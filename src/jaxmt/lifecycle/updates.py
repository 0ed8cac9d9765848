"""Joins a run's batches, schedule and compiled step. Training and replay both go through here."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from jaxmt.assembly.models import build_model
from jaxmt.assembly.training import build_schedule, resolve_rates, step_settings
from jaxmt.config import Config
from jaxmt.config.schema import TrainConfig
from jaxmt.data.batches import BatchPlan, BucketedBatches, Shape, packed_batches
from jaxmt.data.corpus import Corpus
from jaxmt.data.prepared import TrainingSet, prepare_training_set
from jaxmt.errors import JaxmtError
from jaxmt.kernels.numerics import Numerics
from jaxmt.migration.continuing import expected_data_sha256
from jaxmt.models.base import Params, Seq2Seq, count_params, init_params
from jaxmt.runs.logs import STEP_RECORD
from jaxmt.runs.run import Run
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

MOST_COMPILERS = 4
LESS_MEMORY = (
    "Raise train.accumulation or set train.rematerialize: true, which keep the experiment as it is; "
    "or lower train.batch_tokens, data.max_length or the model's size."
)


def training_model(config: Config, vocab_size: int, platform: str | None = None) -> Seq2Seq:
    train, platform = config.train, platform or runtime.device_platform()
    fused = (
        platform == "gpu" and not train.deterministic
        if train.fused_attention is None
        else train.fused_attention
    )
    numerics = Numerics(train.precision, platform, fused, train.rematerialize, fast_gradients=True)
    return build_model(config.model, vocab_size, numerics)


def plan_batches(config: Config, data: TrainingSet, packs: bool) -> BatchPlan:
    if packs:
        return packed_batches(data, config.seed, config.train.batch_tokens, config.train.row_length)
    return BucketedBatches(
        data, config.seed, config.train.batch_tokens, config.train.batch_sentences
    )


@lru_cache(64)
def mapped_step(model: Seq2Seq, recipe: StepSettings) -> Any:
    return parallel.map_update(partial(train_step, model, recipe))


@lru_cache(64)
def _initializer(model: Seq2Seq) -> Any:
    return jax.jit(lambda seed: init_params(model, random_key(seed, INIT_STREAM)))


_first_state = jax.jit(first_state, static_argnums=0)


def seeded_params(model: Seq2Seq, seed: int) -> Params:
    return _initializer(model)(np.uint32(seed))


def fresh_state(model: Seq2Seq, config: Config, params: Params | None = None) -> TrainState:
    """The state before the first update, on the host."""
    if params is None:
        _require_memory(
            count_params(_initializer(model).eval_shape(np.uint32(config.seed))), config.train
        )
        params = seeded_params(model, config.seed)
    return jax.device_get(_first_state(step_settings(config.train), params))


def _require_memory(parameters: int, train: TrainConfig) -> None:
    """Asked beforehand, because Linux answers many moderate requests by killing the process."""
    copies = 2 if train.optimizer.name == "sgd" else 4  # weights, gradients, and two moments
    if (needed := 4 * copies * parameters) > (available := runtime.device_memory()):
        raise JaxmtError(
            f"Out of memory: training {parameters:,} parameters takes at least {needed / 1e9:,.1f} GB, and a device "
            f"has {available / 1e9:,.1f} GB. Lower model.width, model.layers or tokenizer.vocab_size."
        )


def step_input(
    config: Config,
    plan: BatchPlan,
    step: int,
    rate: float,
    stop: int = 0,
    microbatches: int | None = None,
) -> StepInput:
    """This host's share of an update, on its way to the devices."""
    shape, pairs = plan.pairs(step)
    rows = parallel.local_rows(shape.rows, microbatches or config.train.accumulation)
    scalars = np.uint32(config.seed), np.int32(step), np.float32(rate), np.int32(stop)
    arrays = (
        *plan.fill(shape, pairs, rows),
        rows,
        *(np.full(len(rows), scalar) for scalar in scalars),
    )
    return parallel.shard(StepInput._make(arrays))


def compile_side_by_side(apply: Any, state: TrainState, batches: Iterable[StepInput]) -> None:
    """Each shape is traced while those before it compile. Several hosts must compile in one order, so they don't."""
    if jax.process_count() == 1:
        with ThreadPoolExecutor(min(runtime.cpu_threads(), MOST_COMPILERS)) as pool:
            for compiling in [pool.submit(apply.lower(state, batch).compile) for batch in batches]:
                compiling.result()


def step_of_each_shape(plan: BatchPlan, steps: range) -> dict[Shape, int]:
    return {plan.pairs(step)[0]: step for step in steps}


def step_record(result: StepResult) -> np.ndarray:
    return np.array((result.loss_sum, result.tokens, result.gradient_norm, result.checksum), STEP_RECORD)


class Updates:
    def __init__(self, run: Run, corpus: Corpus, plan: BatchPlan | None = None) -> None:
        self.run, self.config = run, run.config
        require_same_data(run, corpus)
        self.model = training_model(run.config, run.tokenizer.size)
        self.plan = plan or plan_batches(
            run.config, prepare_training_set(corpus, run.tokenizer), self.model.packs
        )
        self.recipe = step_settings(run.config.train)
        self.apply = mapped_step(self.model, self.recipe)
        self.schedules = {
            launch.steps: build_schedule(
                run.config.train, resolve_rates(run.config.train, launch.steps, run.manifest.width)
            )
            for launch in run.manifest.launches
        }

    def step_function(self, step: int) -> Any:
        """Return the compiled step as it was when this update was first made, for a replay."""
        numerics = replace(
            self.model.numerics, rematerialize=self.run.manifest.launch_of(step).rematerialize
        )
        return mapped_step(self.model.clone(numerics=numerics), self.recipe)

    def state_at(self, step: int) -> TrainState:
        """From a checkpoint, or for step 0 from the seed."""
        if step == 0 and not self.config.train.init_from:
            return parallel.replicate(fresh_state(self.model, self.config))
        params = self.run.checkpoints.params(step)
        optimizer = self.run.checkpoints.optimizer(
            step, jax.eval_shape(self.recipe.transformation().init, params)
        )
        average = (
            self.run.checkpoints.params(step, "average") if self.recipe.moving_average else None
        )
        return parallel.replicate(TrainState(params, optimizer, average))

    def learning_rate(self, step: int) -> float:
        rate = self.schedules[self.run.manifest.launch_of(step).steps](step)
        if not rate >= 0:
            raise JaxmtError(
                f"train.schedule gives the learning rate {rate} at step {step}. It must be 0 or more."
            )
        return rate

    def input(self, step: int, stop: int = 0) -> StepInput:
        microbatches = self.run.manifest.launch_of(step).accumulation
        return step_input(
            self.config, self.plan, step, self.learning_rate(step), stop, microbatches
        )


def require_same_data(run: Run, corpus: Corpus) -> None:
    changed = [
        f"data.{split}"
        for split, digest in expected_data_sha256(run, corpus).items()
        if corpus.sha256[split] != digest
    ]
    if changed:
        raise JaxmtError(
            f"The text of {' and '.join(changed)} differs from what {run.folder} was trained with. "
            "Restore the data, or train into a new folder."
        )
