"""Makes a run's updates again, and tells rounding from a real difference."""

import logging
import math
from dataclasses import dataclass

import jax
import numpy as np

from jaxmt.errors import JaxmtError
from jaxmt.lifecycle.run_updates import RunUpdates, step_record
from jaxmt.runs.checkpoints import params_sha256
from jaxmt.runs.logs import STEP_RECORD, read_steps
from jaxmt.system.progress import ProgressLog

log = logging.getLogger(__name__)

CLOSE_STEPS = 5
"""Training magnifies rounding, so a segment has only this many updates whose bits differ."""
TOLERANCES = {
    "float32": {"loss_sum": 5e-5, "gradient_norm": 3e-3, "tokens": 0.0},
    "bfloat16": {"loss_sum": 3e-3, "gradient_norm": 6e-2, "tokens": 0.0},
}
"""These are relative to the recorded value. A loss counts as at least 1 for each token."""
EXACT = dict.fromkeys(STEP_RECORD.names or (), 0.0)


@dataclass
class Segment:
    """What the replay of consecutive updates has found."""

    end: int
    first_differing_step: int | None = None
    difference: str = ""
    """Says what differs at that step."""
    beyond_rounding: str | None = None
    """Describes a difference that is too large for rounding, if there is one."""


def replay(updates: RunUpdates, start: int, end: int) -> Segment:
    """Repeat the updates after the checkpoint of `start`, and compare them with their records.

    The segment ends at `end` or, once bits differ, after `CLOSE_STEPS` updates.
    """
    log.info(f"Replaying from step {start + 1}")
    run = updates.run
    state = updates.state_at(start)
    records = read_steps(run.folder)
    saved_steps = run.checkpoints.steps()
    segment = Segment(end)
    progress = ProgressLog("steps", end - start)
    step = start
    while step < segment.end:
        step += 1
        state, result = updates.repeat(step, state)
        recorded = records[step - 1]
        replayed = step_record(jax.device_get(result))
        progress.add()

        difference = _describe_differences(recorded, replayed, EXACT)
        if difference and not segment.first_differing_step:
            segment.end = min(step + CLOSE_STEPS - 1, saved_steps[-1])
            segment.first_differing_step = step
            segment.difference = difference
        tolerances = TOLERANCES[run.config.train.precision]
        large_difference = _describe_differences(recorded, replayed, tolerances)
        if large_difference:
            segment.beyond_rounding = f"At step {step}, {large_difference}"
            return segment

        if step in saved_steps and not segment.first_differing_step:
            stored_sha256 = run.checkpoints.progress(step).params_sha256
            if stored_sha256 and stored_sha256 != params_sha256(jax.device_get(state.params)):
                return Segment(
                    end=step,
                    first_differing_step=step,
                    difference="the weights are not the checkpoint's",
                    beyond_rounding="The records are equal, but not the weights",
                )
    return segment


def _describe_differences(
    recorded: np.ndarray, replayed: np.ndarray, tolerances: dict[str, float]
) -> str:
    """Describe the fields of two step records that differ by more than their tolerances."""
    differences = []
    for name, tolerance in tolerances.items():
        smallest_scale = float(recorded["tokens"]) if name == "loss_sum" else 0
        scale = max(float(recorded[name]), smallest_scale)
        error = abs(float(recorded[name]) - float(replayed[name]))
        if not error <= tolerance * scale:  # Written so that NaN counts as a difference.
            differences.append(f"{name} was {recorded[name]!s} and is {replayed[name]!s}")
    return "; ".join(differences)


def require_same_rates(updates: RunUpdates, last_step: int) -> None:
    """Check the logged learning rates against the config's schedule.

    A replay is not enough: early in a warm-up, another rate's effect is within the tolerances.
    """
    for row in updates.run.metrics():
        if "learning_rate" not in row or row["step"] > last_step:
            continue
        logged = row["learning_rate"]
        rate = updates.learning_rate(row["step"])
        if not math.isclose(logged, rate, rel_tol=1e-6):
            raise JaxmtError(
                f"The learning rate of step {row['step']} was {logged:.6g} and is {rate:.6g}."
            )
