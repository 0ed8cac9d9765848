"""Makes a run's updates again, and tells rounding from a real difference."""

import logging
import math
from typing import NamedTuple

import jax
import numpy as np

from jaxmt.errors import JaxmtError
from jaxmt.lifecycle.updates import Updates, step_record
from jaxmt.runs.checkpoints import params_sha256
from jaxmt.runs.logs import read_steps

log = logging.getLogger(__name__)

CLOSE_STEPS = 5
"""Training magnifies rounding, so a stretch ends this many updates after its bits first differ."""
TOLERANCES = {
    "float32": {"loss_sum": 5e-5, "gradient_norm": 3e-3, "tokens": 0.0},
    "bfloat16": {"loss_sum": 3e-3, "gradient_norm": 6e-2, "tokens": 0.0},
}
"""Relative to the recorded value. A loss counts as at least 1 for each token."""


class Stretch(NamedTuple):
    end: int
    first_differing_step: int | None = None
    difference: str = ""
    beyond_rounding: str | None = None


def replay(updates: Updates, start: int, end: int) -> Stretch:
    log.info(f"Replaying from step {start + 1}")
    run, state, found = updates.run, updates.state_at(start), Stretch(end)
    records, saved, step = read_steps(run.folder), run.checkpoints.steps(), start
    while (step := step + 1) <= found.end:
        state, result = updates.step_function(step)(state, updates.input(step))
        then, now = records[step - 1], step_record(jax.device_get(result))
        unequal = _unequal(then, now, dict.fromkeys(now.dtype.names or (), 0.0))
        if unequal and not found.first_differing_step:
            found = Stretch(min(step + CLOSE_STEPS - 1, saved[-1]), step, unequal)
        if far := _unequal(then, now, TOLERANCES[run.config.train.precision]):
            return found._replace(beyond_rounding=f"At step {step}, {far}")
        stored = (
            step in saved
            and not found.first_differing_step
            and run.checkpoints.progress(step).params_sha256
        )
        if stored and stored != params_sha256(jax.device_get(state.params)):
            return Stretch(
                step,
                step,
                "the weights are not the checkpoint's",
                "The records are equal, but not the weights",
            )
    return found


def _unequal(then: np.ndarray, now: np.ndarray, tolerances: dict[str, float]) -> str:
    def is_near(name: str, tolerance: float) -> bool:
        scale = max(float(then[name]), float(then["tokens"]) if name == "loss_sum" else 0)
        return abs(float(then[name]) - float(now[name])) <= tolerance * scale

    far = (name for name, tolerance in tolerances.items() if not is_near(name, tolerance))
    return "; ".join(f"{name} was {then[name]!s} and is {now[name]!s}" for name in far)


def require_same_rates(updates: Updates, last: int) -> None:
    """Early in a warm-up, another rate would hide within the tolerance."""
    for row in (
        row for row in updates.run.metrics() if "learning_rate" in row and row["step"] <= last
    ):
        if not math.isclose(
            then := row["learning_rate"], now := updates.learning_rate(row["step"]), rel_tol=1e-6
        ):
            raise JaxmtError(
                f"The learning rate of step {row['step']} was {then:.6g} and is {now:.6g}."
            )
