"""A config's real programs, compiled for GPUs that are not here."""

import math
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import ShapeDtypeStruct

from jaxmt.config import Config
from jaxmt.data.batches import Shape
from jaxmt.decoding.beam import BeamSearch
from jaxmt.decoding.utf8_constraint import Utf8Constraint
from jaxmt.inference.batching import BATCH_SIZE, FULL_BATCH_LENGTH
from jaxmt.inference.programs import searching
from jaxmt.kernels.numerics import Numerics
from jaxmt.lifecycle.updates import training_model
from jaxmt.lifecycle.warm_start import planned_vocab_size
from jaxmt.models.base import param_shapes
from jaxmt.system import parallel, runtime
from jaxmt.system.targets import Target, compiler_options
from jaxmt.training.recipe import Recipe
from jaxmt.training.step import StepInput, first_state, train_step


class Ahead:
    def __init__(self, config: Config, target: Target, devices: int) -> None:
        runtime.configure()
        self.config, self.devices = config.resolved("bfloat16"), target.devices(devices)
        self.model = training_model(self.config, planned_vocab_size(config), "gpu")
        self.options = compiler_options(config.train.deterministic)

    def step(self, shape: Shape, accumulation: int) -> Any:
        recipe, count = Recipe.of(self.config.train), len(self.devices)
        rows = count, accumulation, math.ceil(shape.rows / (count * accumulation))
        ids = (
            ShapeDtypeStruct((*rows, *length), np.int32)
            for length in ([shape.source_length], [shape.target_length], [])
        )
        scalars = (
            ShapeDtypeStruct((count,), kind) for kind in (np.uint32, np.int32, np.float32, np.int32)
        )
        state, batch = (
            jax.eval_shape(partial(first_state, recipe), param_shapes(self.model)),
            StepInput._make([*ids, *scalars]),
        )
        return parallel.lower_for(
            self.devices, partial(train_step, self.model, recipe), state, batch, True
        ).compile(self.options)

    def search(self) -> Any:
        """On a usual batch."""
        decode, model = self.config.decode, self.model.clone(numerics=Numerics("float32", "gpu"))
        spelling, search = (
            Utf8Constraint([None] * 3 + [b"a"] * (model.vocab_size - 3)),
            BeamSearch(decode.beam, decode.length_penalty),
        )
        source = ShapeDtypeStruct(
            (len(self.devices), math.ceil(BATCH_SIZE / len(self.devices)), FULL_BATCH_LENGTH),
            np.int32,
        )
        program = searching((model,), search, decode, spelling)
        return parallel.lower_for(
            self.devices, program, [param_shapes(model)], (source,), False
        ).compile(self.options)


def device_bytes(program: Any) -> int:
    memory = program.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return held + memory.temp_size_in_bytes
