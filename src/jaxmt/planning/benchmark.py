"""Times a config's training step on this hardware, on random pairs."""

import resource
import sys
import time
from collections.abc import Mapping
from functools import partial
from typing import TypedDict

import jax
import jax.numpy as jnp

from jaxmt.assembly.flops import matmul_flops
from jaxmt.assembly.training import step_settings
from jaxmt.config import Config
from jaxmt.data.batches import Shape
from jaxmt.data.random_pairs import random_pairs
from jaxmt.errors import advice_on_memory
from jaxmt.kernels.numerics import Numerics
from jaxmt.lifecycle.precompiling import PrecompiledStep
from jaxmt.lifecycle.updates import (
    LESS_MEMORY,
    fresh_state,
    mapped_step,
    plan_batches,
    step_input,
    step_of_each_shape,
    training_model,
)
from jaxmt.lifecycle.warm_start import planned_vocab_size
from jaxmt.models.base import Seq2Seq, count_params
from jaxmt.system import parallel, runtime
from jaxmt.training.step import StepInput, StepSettings, TrainState

_LEARNING_RATE = 1e-4
_MATMUL_TRIALS = 10


class Benchmark(TypedDict):
    """Describes the speed of a training step.

    Attributes:
        devices: The number and kind of the devices.
        precision: The type of the operands of matmuls.
        parameters: The number of the model's weights.
        tokens_per_second: The target tokens that are trained on each second, without padding.
        flops_per_second: The FLOP/s of the step's matmuls, without recomputed ones.
        peak_memory_bytes: The peak memory of one accelerator, or on a CPU of the process.
        product_flops_per_second: The FLOP/s of all devices on one large matmul, for comparison.
        compile_seconds: The time to compile the step, or to load it from the cache.
    """

    devices: str
    precision: str
    parameters: int
    tokens_per_second: float
    flops_per_second: float
    peak_memory_bytes: int
    product_flops_per_second: float
    compile_seconds: float


@advice_on_memory(LESS_MEMORY)
def run_benchmark(config: Config, steps: int) -> Benchmark:
    """Compile the config's training step, and time this many updates."""
    config = config.resolved(runtime.fastest_precision())
    model = training_model(config, planned_vocab_size(config))
    settings = step_settings(config.train)
    update = mapped_step(model, settings)
    state = parallel.replicate(fresh_state(model, config))

    batches = plan_batches(config, random_pairs(config, model.vocab_size), model.packs)
    batch_at = partial(step_input, config, batches, rate=_LEARNING_RATE)
    step_numbers = range(1, steps + 1)
    example_steps = step_of_each_shape(batches, step_numbers)
    examples = {shape: batch_at(step) for shape, step in example_steps.items()}

    began = time.perf_counter()
    with PrecompiledStep(update) as precompiled:
        precompiled.start_compiling(state, examples.values())
        for example in examples.values():
            state, _ = precompiled(state, example)
    # This counts one update of each shape too, which is little beside compiling it.
    jax.block_until_ready(state)
    compile_seconds = time.perf_counter() - began
    flops_by_shape = _useful_flops(model, settings, state, examples)

    results = []
    began = time.perf_counter()
    for step in step_numbers:
        state, result = update(state, batch_at(step))
        results.append(result)
    tokens = sum(int(result.tokens) for result in results)  # this waits for the devices
    seconds = time.perf_counter() - began

    flops = 0
    for step in step_numbers:
        shape, _ = batches.pairs(step)
        flops += flops_by_shape[shape]
    return Benchmark(
        devices=f"{jax.device_count()} × {jax.devices()[0].device_kind}",
        precision=config.train.precision,
        parameters=count_params(state.params),
        tokens_per_second=tokens / seconds,
        flops_per_second=flops / seconds,
        peak_memory_bytes=_peak_memory(),
        product_flops_per_second=_matmul_rate(model.numerics),
        compile_seconds=compile_seconds,
    )


def _useful_flops(
    model: Seq2Seq, settings: StepSettings, state: TrainState, examples: Mapping[Shape, StepInput]
) -> dict[Shape, int]:
    """Return the matmul FLOPs of one update on all devices, for each shape of batch.

    They are counted on the plain model: recomputed matmuls are not useful work, and those within
    a fused kernel can't be seen.
    """
    plain_update = mapped_step(model.clone(numerics=Numerics()), settings)
    flops = {}
    for shape, example in examples.items():
        traced = jax.make_jaxpr(plain_update)(state, example)
        flops[shape] = matmul_flops(traced.jaxpr) * jax.device_count()
    return flops


def _matmul_rate(numerics: Numerics) -> float:
    """Return the FLOP/s of all devices on a large square matmul, in the best of several trials."""
    on_cpu = numerics.platform == "cpu"
    size = 2048 if on_cpu else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size), jnp.dtype(numerics.precision))
    square = jax.jit(lambda x: numerics.einsum("ij,jk->ik", x, x))
    seconds = []
    for _ in range(_MATMUL_TRIALS):
        began = time.perf_counter()
        square(matrix).block_until_ready()
        seconds.append(time.perf_counter() - began)
    rate = 2 * size**3 / min(seconds)
    # On a CPU, one device already uses all the cores.
    return rate if on_cpu else rate * jax.device_count()


def _peak_memory() -> int:
    """Return the peak bytes in use on one accelerator, or on a CPU in this process."""
    statistics = jax.local_devices()[0].memory_stats()
    if statistics:
        return statistics["peak_bytes_in_use"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024  # Linux counts kibibytes
