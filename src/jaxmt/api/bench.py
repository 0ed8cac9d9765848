"""`jaxmt bench`: the speed of a config's training step, with no corpus."""

import resource
import sys
import time
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxmt.api.config import load_config
from jaxmt.assembly.flops import matmul_flops
from jaxmt.config.loading import ConfigLike, Overrides
from jaxmt.data.random_pairs import random_pairs
from jaxmt.errors import advice_on_memory
from jaxmt.kernels.numerics import Numerics
from jaxmt.lifecycle.updates import (
    LESS_MEMORY,
    compile_side_by_side,
    fresh_state,
    mapped_step,
    plan_batches,
    step_input,
    step_of_each_shape,
    training_model,
)
from jaxmt.lifecycle.warm_start import planned_vocab_size
from jaxmt.models.base import count_params
from jaxmt.system import parallel, runtime
from jaxmt.training.recipe import Recipe


product_flops = matmul_flops  # TRANSITIONAL


@advice_on_memory(LESS_MEMORY)
def bench(config: ConfigLike, overrides: Overrides = (), steps: int = 20) -> dict[str, Any]:
    config = load_config(config, overrides)
    runtime.configure(config.train.deterministic)
    config = config.resolved(runtime.fastest_precision())
    model = training_model(config, planned_vocab_size(config))
    plan, apply = (
        plan_batches(config, random_pairs(config, model.vocab_size), model.packs),
        mapped_step(model, Recipe.of(config.train)),
    )
    state, numbers = parallel.replicate(fresh_state(model, config)), range(1, steps + 1)
    batch = partial(step_input, config, plan, rate=1e-4)
    # Counted on the plain model: recomputed products are not useful work, and fused ones can't be seen.
    plain = mapped_step(model.clone(numerics=Numerics()), Recipe.of(config.train))

    examples, flops = (
        {shape: batch(step) for shape, step in step_of_each_shape(plan, numbers).items()},
        {},
    )
    began = time.perf_counter()
    compile_side_by_side(apply, state, examples.values())
    compile_seconds = time.perf_counter() - began
    for shape, example in examples.items():
        flops[shape] = (
            matmul_flops(jax.make_jaxpr(plain)(state, example).jaxpr) * jax.device_count()
        )
        began = time.perf_counter()
        state, _ = apply(state, example)
        compile_seconds += time.perf_counter() - began
        jax.block_until_ready(state)

    began, results = time.perf_counter(), []
    for step in numbers:
        state, result = apply(state, batch(step))
        results.append(result)
    tokens = sum(int(result.tokens) for result in results)
    seconds = time.perf_counter() - began
    return {
        "devices": f"{jax.device_count()} × {jax.devices()[0].device_kind}",
        "precision": config.train.precision,
        "parameters": count_params(state.params),
        "tokens_per_second": tokens / seconds,
        "flops_per_second": sum(flops[plan.pairs(step)[0]] for step in numbers) / seconds,
        "peak_memory_bytes": _peak_memory(),
        "product_flops_per_second": product_rate(model.numerics),
        "compile_seconds": compile_seconds,
    }


def product_rate(numerics: Numerics) -> float:
    """FLOP/s of all devices on one large square product: the best of ten."""
    size = 2048 if numerics.platform == "cpu" else 8192
    square = jax.random.normal(jax.random.key(0), (size, size), jnp.dtype(numerics.precision))
    multiply, seconds = jax.jit(lambda x: numerics.product("ij,jk->ik", x, x)), []
    for _ in range(10):
        began = time.perf_counter()
        multiply(square).block_until_ready()
        seconds.append(time.perf_counter() - began)
    return 2 * size**3 / min(seconds) * (1 if numerics.platform == "cpu" else jax.device_count())


def _peak_memory() -> int:
    """Of one accelerator, or of this process."""
    if statistics := jax.local_devices()[0].memory_stats():
        return statistics["peak_bytes_in_use"]
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
