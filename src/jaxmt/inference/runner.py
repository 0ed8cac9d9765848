"""Keeps an ensemble's weights on the devices, and runs compiled programs with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jaxmt import limits
from jaxmt.config.heads import Head
from jaxmt.errors import JaxmtError, advice_on_memory
from jaxmt.inference.batching import (
    BATCH_SIZE,
    MIN_LENGTH,
    Result,
    Sides,
    map_sentences,
    run_batches,
)
from jaxmt.inference.head_gates import masked
from jaxmt.inference.queues import plan_queues, with_warm_ups
from jaxmt.kernels.numerics import Numerics
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.system import parallel, runtime

MIN_FORCED_LENGTH = 32
"""A teacher-forced pass is cheap, so padding it further costs less than compiling more shapes."""
LESS_MEMORY = "Lower `batch_size` (--batch-size) or the beam, or split long lines into sentences."


@dataclass(frozen=True, eq=False)
class Runner:
    """Runs programs of the form `program(params, batch)` over lists of token ids."""

    models: tuple[Seq2Seq, ...]
    params: list[Params]
    """Each model's weights are copied to every device."""
    before_batch: Callable[[], None] | None

    @classmethod
    def in_float32(
        cls,
        models: Sequence[Seq2Seq],
        params: Sequence[Params],
        before_batch: Callable[[], None] | None,
    ) -> "Runner":
        """Put the weights on the devices, for models that compute in float32."""
        numerics = Numerics("float32", runtime.device_platform())
        float32_models = tuple(model.clone(numerics=numerics) for model in models)
        return cls(float32_models, parallel.replicate(list(params)), before_batch)

    def without_heads(self, heads: Sequence[Head]) -> "Runner":
        """Return a runner whose weights have these heads masked, in every model."""
        if not heads:
            return self
        members = zip(self.models, self.params, strict=True)
        masked_params = [masked(model, params, heads) for model, params in members]
        return replace(self, params=parallel.replicate(masked_params))

    def single_model(self) -> Seq2Seq:
        """Return the only model, for work that has no meaning for an ensemble."""
        if len(self.models) > 1:
            raise JaxmtError(
                "Each model of an ensemble has its own attention, so they can't be shown as one. "
                "Give one run."
            )
        return self.models[0]

    def run(
        self,
        program: Callable[..., Result],
        sides: Sides,
        batch_size: int | None = None,
        min_length: int = MIN_LENGTH,
    ) -> list[Result]:
        """Run a program in batches, and return each sentence's result, as `map_sentences` does."""
        if batch_size is None:
            batch_size = BATCH_SIZE
        check_batch_size(batch_size)
        function = partial(self._call, program)
        with advice_on_memory(LESS_MEMORY):
            return map_sentences(function, sides, batch_size, min_length, self.before_batch)

    def run_search(
        self,
        program: Callable[..., Result],
        sources: Sequence[Sequence[int]],
        rows: int,
        extra: np.ndarray | None = None,
    ) -> list[Result]:
        """Run a search that decodes `rows` sentences at once on each device."""
        lengths = np.array([len(ids) for ids in sources], int)
        function = partial(self._call, program)
        with advice_on_memory(LESS_MEMORY):
            queues = with_warm_ups(plan_queues(lengths, rows))
            return run_batches(function, queues, [sources], self.before_batch, extra)

    def _call(self, program: Callable[..., Result], *batch: np.ndarray) -> Result:
        return program(self.params, batch)

    def run_forced(
        self, program: Callable[..., Result], sides: Sides, batch_size: int | None = None
    ) -> list[Result]:
        """Run a teacher-forced program, which reads given targets and does not search."""
        return self.run(program, sides, batch_size, MIN_FORCED_LENGTH)


def check_batch_size(batch_size: int) -> None:
    """Refuse a batch size that is out of range."""
    if batch_size < 1:
        raise JaxmtError(f"The batch size must be at least 1, not {batch_size}.")
    limits.require_within(limits.BATCH_SENTENCES, batch_size, "The batch size")
