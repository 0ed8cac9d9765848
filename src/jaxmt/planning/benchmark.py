"""Times a config's training step on this hardware, on random pairs."""

import resource
import sys
import time
from typing import TypedDict

import jax
import jax.numpy as jnp

from jaxmt.assembly.flops import matmul_flops
from jaxmt.assembly.training import step_settings
from jaxmt.config import Config
from jaxmt.data.random_pairs import random_pairs
from jaxmt.errors import advice_on_memory
from jaxmt.kernels.numerics import Numerics
from jaxmt.lifecycle.updates import LESS_MEMORY, mapped_step
from jaxmt.lifecycle.warm_start import planned_vocab_size
from jaxmt.planning.step_timer import StepTimer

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
    vocab_size = planned_vocab_size(config)
    timer = StepTimer(config, vocab_size, random_pairs(config, vocab_size))
    step_numbers = range(1, steps + 1)
    compile_seconds = timer.compile(step_numbers)
    flops = _useful_flops(timer, step_numbers)
    timed = timer.run(step_numbers)
    return Benchmark(
        devices=f"{jax.device_count()} × {jax.devices()[0].device_kind}",
        precision=timer.config.train.precision,
        parameters=timer.parameters,
        tokens_per_second=timed.tokens / timed.seconds,
        flops_per_second=flops / timed.seconds,
        peak_memory_bytes=_peak_memory(),
        product_flops_per_second=_matmul_rate(timer.model.numerics),
        compile_seconds=compile_seconds,
    )


def _useful_flops(timer: StepTimer, steps: range) -> int:
    """Return the matmul FLOPs of these updates on all devices.

    They are counted on the plain model: recomputed matmuls are not useful work, and those within
    a fused kernel can't be seen.
    """
    plain_model = timer.model.clone(numerics=Numerics())
    plain_update = mapped_step(plain_model, step_settings(timer.config.train))
    flops_by_shape = {}
    for shape, example in timer.examples(steps).items():
        traced = jax.make_jaxpr(plain_update)(timer.state, example)
        flops_by_shape[shape] = matmul_flops(traced.jaxpr) * jax.device_count()

    flops = 0
    for step in steps:
        shape, _ = timer.batches.pairs(step)
        flops += flops_by_shape[shape]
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
