"""`jaxmt plan`: what a run would be, without training it."""

import logging
import math
from typing import Any

from jaxmt import limits
from jaxmt.api.config import load_config
from jaxmt.assembly.flops import training_flops_per_token
from jaxmt.assembly.models import build_model
from jaxmt.config import Config
from jaxmt.config.loading import ConfigLike, Overrides
from jaxmt.data.batches import BatchPlan
from jaxmt.data.corpus import open_corpus
from jaxmt.data.random_pairs import random_pairs
from jaxmt.errors import JaxmtError
from jaxmt.lifecycle.aot_compile import Ahead, device_bytes
from jaxmt.lifecycle.preflight import prepare
from jaxmt.lifecycle.updates import plan_batches
from jaxmt.models.base import count_params, param_shapes
from jaxmt.system import runtime
from jaxmt.system.targets import USABLE_SHARE, Target, find_target
from jaxmt.training.recipe import Recipe

log = logging.getLogger(__name__)


def plan(
    config: ConfigLike,
    overrides: Overrides = (),
    target: str | None = None,
    devices: int | None = None,
) -> dict[str, Any]:
    """Prepares the corpus, and counts. With a `target` it reads no corpus, and compiles the step for such GPUs."""
    config = load_config(config, overrides)
    runtime.configure(config.train.deterministic)
    if target is None:
        if devices is not None:
            raise JaxmtError("`devices` (--devices) needs a `target` (--target), such as h100.")
        prepared = prepare(config, open_corpus(config.data))
        effort, kept = (
            _effort(config, prepared.start.tokenizer.size, prepared.plan),
            prepared.pairs["kept"],
        )
        epochs = effort["tokens"] / prepared.data.epoch_tokens
        return {
            **effort,
            "pairs": kept,
            "dropped": prepared.pairs["empty"] + prepared.pairs["too_long"],
            "epochs": float(epochs),
        }
    limits.require_within(limits.DEVICES, devices or 1, "The number of devices")
    gpu = find_target(target)
    ahead = Ahead(config, gpu, 1 if devices is None else devices)
    batches = plan_batches(
        config,
        random_pairs(config, ahead.model.vocab_size, reach_the_limit=True),
        ahead.model.packs,
    )
    return _effort(config, ahead.model.vocab_size, batches) | _memory(ahead, gpu, batches)


def _effort(config: Config, vocab_size: int, batches: BatchPlan) -> dict[str, Any]:
    model, steps = build_model(config.model, vocab_size), config.train.steps
    tokens = round(steps * batches.tokens_per_step())
    lengths = map(round, batches.data.mean_lengths())
    flops = tokens * Recipe.of(config.train).passes * training_flops_per_token(model, *lengths)
    return {
        "parameters": count_params(param_shapes(model)),
        "steps": steps,
        "tokens": tokens,
        "flops": flops,
    }


def _memory(ahead: Ahead, gpu: Target, batches: BatchPlan) -> dict[str, Any]:
    train = ahead.config.train
    usable, accumulation = int(USABLE_SHARE * gpu.memory_bytes), train.accumulation
    # A bucket of random pairs may have fewer rows than one of a large corpus.
    full = [
        s._replace(rows=train.batch_sentences or train.batch_tokens // s.target_length)
        for s in batches.shapes
    ]
    # Attention's memory is greatest in the longest rows, and the rest's in the batch with the most positions.
    shapes = {
        max(full, key=lambda s: s.rows * size(s))
        for size in (lambda s: s[1] + s[2], lambda s: s[1] * s[2])
    }
    most = math.ceil(max(shape.rows for shape in shapes) / len(ahead.devices))

    def needed(accumulation: int) -> tuple[int, int]:
        """In all, and for the weights and the optimizer's state."""
        log.info(
            f"Compiling the step for {len(ahead.devices)} × {gpu.name}, with train.accumulation: {accumulation}"
        )
        programs = [ahead.step(shape, accumulation) for shape in shapes]
        return max(map(device_bytes, programs)), programs[0].memory_analysis().alias_size_in_bytes

    size, state = asked = needed(accumulation)
    while size > usable > state and accumulation < most:
        accumulation = min(
            max(math.ceil(accumulation * (size - state) / (usable - state)), accumulation + 1), most
        )
        size, _ = needed(accumulation)
    return {
        "target": gpu.name,
        "devices": len(ahead.devices),
        "precision": ahead.config.train.precision,
        "bytes_per_device": asked[0],
        "usable_bytes": usable,
        "fits": asked[0] <= usable,
        "accumulation": accumulation if size <= usable else None,
    }
