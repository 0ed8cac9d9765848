"""Estimates a run without training it: its size, its arithmetic and its memory on a GPU."""

import logging
import math
from typing import TypedDict

from jaxmt import limits
from jaxmt.assembly.models import build_model
from jaxmt.config import Config
from jaxmt.data.batches import BatchPlan, Shape
from jaxmt.data.corpus import open_corpus
from jaxmt.data.random_pairs import random_pairs
from jaxmt.lifecycle.budget import flops_per_step
from jaxmt.lifecycle.generated_text import with_generated_text
from jaxmt.lifecycle.preflight import Prepared, prepare
from jaxmt.lifecycle.updates import plan_batches
from jaxmt.models.base import count_params, param_shapes
from jaxmt.planning.aot_compile import AotCompiler, DeviceMemory, device_memory
from jaxmt.system.targets import USABLE_SHARE, find_target

log = logging.getLogger(__name__)


class _Cost(TypedDict):
    parameters: int
    steps: int
    tokens: int
    flops: float


class Plan(_Cost, total=False):
    """Describes a run that has not been trained.

    The first four keys are always there. The next three are there without a target, and the rest
    with one.

    Attributes:
        parameters: The number of the model's weights.
        steps: The number of updates.
        tokens: The target tokens in all updates, roughly.
        flops: The FLOPs of the matmuls in all updates, without padding.
        pairs: The training pairs that are kept.
        dropped: The training pairs that are empty or too long.
        epochs: The number of passes over the training pairs.
        target: The GPU's full name.
        devices: The number of GPUs.
        precision: The type of the operands of matmuls.
        bytes_per_device: The memory that the training step needs on each GPU.
        usable_bytes: The memory that JAX takes of each GPU by default.
        fits: Whether the step fits with the config's `train.accumulation`.
        accumulation: A value of `train.accumulation` with which it fits, or None if there is none.
    """

    pairs: int
    dropped: int
    epochs: float
    target: str
    devices: int
    precision: str
    bytes_per_device: int
    usable_bytes: int
    fits: bool
    accumulation: int | None


def plan_on_corpus(config: Config) -> Plan:
    """Prepare the config's corpus, and count what training on it would take."""
    prepared = _prepare_corpus(config)
    plan = _cost(prepared.config, prepared.start.tokenizer.size, prepared.plan)
    plan["pairs"] = prepared.pairs["kept"]
    plan["dropped"] = prepared.pairs["empty"] + prepared.pairs["too_long"]
    plan["epochs"] = float(plan["tokens"] / prepared.data.epoch_tokens)
    return plan


def plan_for_gpus(config: Config, target: str, devices: int) -> Plan:
    """Compile the training step for these GPUs, on random pairs, and say whether it fits."""
    limits.require_within(limits.DEVICES, devices, "The number of devices")
    gpu = find_target(target)
    if config.train.budget:  # Only the corpus can say how many steps that is.
        config = _prepare_corpus(config).config
    compiler = AotCompiler(config, gpu, devices)
    vocab_size = compiler.model.vocab_size
    pairs = random_pairs(config, vocab_size, reach_the_limit=True)
    batches = plan_batches(config, pairs, compiler.model.packs)
    plan = _cost(config, vocab_size, batches)

    shapes = _largest_shapes(config, batches)
    memory = _step_memory(compiler, shapes, config.train.accumulation)
    usable_bytes = int(USABLE_SHARE * gpu.memory_bytes)
    plan["target"] = gpu.name
    plan["devices"] = len(compiler.devices)
    plan["precision"] = compiler.config.train.precision
    plan["bytes_per_device"] = memory.total
    plan["usable_bytes"] = usable_bytes
    plan["fits"] = memory.total <= usable_bytes
    plan["accumulation"] = _fitting_accumulation(compiler, shapes, memory, usable_bytes)
    return plan


def _prepare_corpus(config: Config) -> Prepared:
    """Prepare the corpus as training would, with any text that a teacher has to write."""
    config = with_generated_text(config)
    return prepare(config, open_corpus(config.data))


def _cost(config: Config, vocab_size: int, batches: BatchPlan) -> Plan:
    """Return the keys that every plan has."""
    model = build_model(config.model, vocab_size)
    steps = config.train.steps
    return Plan(
        parameters=count_params(param_shapes(model)),
        steps=steps,
        tokens=round(steps * batches.tokens_per_step()),
        flops=steps * flops_per_step(config, model, batches),
    )


def _largest_shapes(config: Config, batches: BatchPlan) -> set[Shape]:
    """Return the one or two shapes of batch that can need the most memory."""
    train = config.train
    full_shapes = []
    for shape in batches.shapes:
        # A bucket of random pairs may have fewer rows than one of a large corpus.
        rows = train.batch_sentences or train.batch_tokens // shape.target_length
        full_shapes.append(shape._replace(rows=rows))

    def positions(shape: Shape) -> int:
        return shape.rows * (shape.source_length + shape.target_length)

    def attention_scores(shape: Shape) -> int:
        return shape.rows * shape.source_length * shape.target_length

    return {max(full_shapes, key=positions), max(full_shapes, key=attention_scores)}


def _step_memory(compiler: AotCompiler, shapes: set[Shape], accumulation: int) -> DeviceMemory:
    """Return the memory of the training step, on the shape that needs the most."""
    log.info(
        f"Compiling the step for {len(compiler.devices)} × {compiler.target.name}, "
        f"with train.accumulation: {accumulation}"
    )
    memories = [device_memory(compiler.step(shape, accumulation)) for shape in shapes]
    return max(memories, key=lambda memory: memory.total)


def _fitting_accumulation(
    compiler: AotCompiler, shapes: set[Shape], memory: DeviceMemory, usable_bytes: int
) -> int | None:
    """Raise `train.accumulation` until the step fits, and return it. Return None if it never does.

    `memory` is what the step needs with the config's value.
    """
    accumulation = compiler.config.train.accumulation
    most_rows = max(shape.rows for shape in shapes)
    max_accumulation = math.ceil(most_rows / len(compiler.devices))  # one row in each microbatch
    free_bytes = usable_bytes - memory.state
    needed_bytes = memory.total
    while needed_bytes > usable_bytes:
        if free_bytes <= 0 or accumulation >= max_accumulation:
            return None
        # The state keeps its size, and the rest shrinks about as the microbatch does.
        guess = math.ceil(accumulation * (needed_bytes - memory.state) / free_bytes)
        accumulation = max(guess, accumulation + 1)
        accumulation = min(accumulation, max_accumulation)
        needed_bytes = _step_memory(compiler, shapes, accumulation).total
    return accumulation
