"""Compiles a config's real programs ahead of time, for GPUs that this machine doesn't have."""

import math
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import ShapeDtypeStruct
from jax.stages import Compiled

from jaxmt.assembly.training import step_settings
from jaxmt.config import Config
from jaxmt.data.batches import Shape
from jaxmt.data.tokenizing.base import SPECIAL_TOKENS
from jaxmt.decoding.beam import BeamSearch
from jaxmt.inference.batching import FULL_BATCH_LENGTH
from jaxmt.inference.programs import searching
from jaxmt.inference.queues import QUEUE_PER_ROW, default_rows
from jaxmt.inference.utf8_constraint import Utf8Constraint
from jaxmt.kernels.numerics import Numerics
from jaxmt.lifecycle.updates import training_model
from jaxmt.lifecycle.warm_start import planned_vocab_size
from jaxmt.models.base import count_params, param_shapes
from jaxmt.system import parallel, runtime
from jaxmt.system.targets import Target, compiler_options
from jaxmt.training.step import StepInput, first_state, train_step


class AotCompiler:
    """Compiles the training step and the search of one config, for some GPUs of one kind."""

    def __init__(self, config: Config, target: Target, devices: int) -> None:
        runtime.configure()
        self.config = config.resolved("bfloat16")
        self.target = target
        self.devices = target.devices(devices)
        self.model = training_model(self.config, planned_vocab_size(config), "gpu")
        self.options = compiler_options(config.train.deterministic)

    def step(self, shape: Shape, accumulation: int) -> Compiled:
        """Compile the training step for a global batch of this shape."""
        settings = step_settings(self.config.train)
        state = jax.eval_shape(partial(first_state, settings), param_shapes(self.model))
        batch = self._batch_shapes(shape, accumulation)
        step = partial(train_step, self.model, settings)
        lowered = parallel.lower_for(self.devices, step, state, batch, updates=True)
        return lowered.compile(self.options)

    def search(self) -> Compiled:
        """Compile beam search for a batch of the usual size."""
        decode = self.config.decode
        model = self.model.clone(numerics=Numerics("float32", "gpu"))
        # Only the size of the vocabulary matters here, so each ordinary token is one letter.
        token_bytes: list[bytes | None] = [None] * len(SPECIAL_TOKENS)
        token_bytes += [b"a"] * (model.vocab_size - len(SPECIAL_TOKENS))
        search = BeamSearch(
            decode.beam, decode.length_penalty, 1, decode.coverage_penalty, decode.stop
        )
        program = searching((model,), search, decode, Utf8Constraint(token_bytes))

        params = [param_shapes(model)]
        queue = default_rows(decode.beam, count_params(params[0]), "gpu") * QUEUE_PER_ROW
        source = ShapeDtypeStruct((len(self.devices), queue, FULL_BATCH_LENGTH), np.int32)
        lowered = parallel.lower_for(self.devices, program, params, (source,), updates=False)
        return lowered.compile(self.options)

    def _batch_shapes(self, shape: Shape, accumulation: int) -> StepInput:
        """Return the step's input as shapes alone, with a leading axis of devices."""
        devices = len(self.devices)
        microbatch_rows = math.ceil(shape.rows / (devices * accumulation))
        rows = (devices, accumulation, microbatch_rows)
        shapes = {
            "source": ShapeDtypeStruct((*rows, shape.source_length), np.int32),
            "target": ShapeDtypeStruct((*rows, shape.target_length), np.int32),
            "rows": ShapeDtypeStruct(rows, np.int32),
            "seed": ShapeDtypeStruct((devices,), np.uint32),
            "step": ShapeDtypeStruct((devices,), np.int32),
            "learning_rate": ShapeDtypeStruct((devices,), np.float32),
            "stop": ShapeDtypeStruct((devices,), np.int32),
        }
        return StepInput._make(shapes[name] for name in StepInput._fields)


class DeviceMemory(NamedTuple):
    """Holds the bytes that a program needs on each device."""

    total: int
    state: int
    """Counts the buffers that it updates in place: the weights and the optimizer's state."""


def device_memory(program: Compiled) -> DeviceMemory:
    """Return the memory that XLA plans for a compiled program."""
    analysis = program.memory_analysis()
    assert analysis is not None
    state = analysis.alias_size_in_bytes  # it is both an argument and an output
    held = analysis.argument_size_in_bytes + analysis.output_size_in_bytes - state
    return DeviceMemory(total=held + analysis.temp_size_in_bytes, state=state)
