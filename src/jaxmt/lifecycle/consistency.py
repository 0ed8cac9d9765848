"""Checks that a run's checkpoints and logs are intact, and agree with each other."""

import numpy as np

from jaxmt.errors import JaxmtError
from jaxmt.runs import selection
from jaxmt.runs.logs import METRICS, STEPS, MetricsRow, read_steps
from jaxmt.runs.run import Run
from jaxmt.training.step import checksum


def check_checkpoints(run: Run) -> None:
    """Check the hashes of all checkpoints, and that none is missing which the run needs."""
    needed = selection.needed_steps(run, run.progress())
    for step in sorted({*run.checkpoints.steps(), *needed}):
        run.checkpoints.progress(step)  # Reading a checkpoint checks it.


def check_weights(run: Run) -> None:
    """Check each checkpoint's weights against the checksum that its step recorded."""
    checksums = read_steps(run.folder)["fingerprint"]
    for step in run.checkpoints.steps():
        if step > 0 and checksum(run.checkpoints.params(step)) != checksums[step - 1]:
            raise JaxmtError(
                f"The weights of checkpoint {step} are not those that {STEPS} records."
            )


def check_metrics(run: Run, last_step: int) -> None:
    """Check the training rows up to `last_step` against the records of the single steps."""
    records = read_steps(run.folder)
    if len(records) < last_step:
        raise JaxmtError(
            f"{STEPS} ends at step {len(records)}, before the checkpoint of step {last_step}."
        )
    rows = _training_rows(run, last_step)
    missing = _logged_steps(run, last_step) - {row["step"] for row in rows}
    if missing:
        raise JaxmtError(f"{METRICS} has no row for step {min(missing)}.")

    total_tokens = np.cumsum(records["tokens"], dtype=np.int64)
    previous_step = 0
    for row in rows:
        step = row["step"]
        window = records[previous_step:step]
        if len(window) == 0 or (
            row["loss"] != _mean_loss(window) or row["tokens"] != total_tokens[step - 1]
        ):
            raise JaxmtError(f"The row of step {step} in {METRICS} is not what {STEPS} records.")
        previous_step = step


def _training_rows(run: Run, last_step: int) -> list[MetricsRow]:
    try:
        return [row for row in run.metrics() if "loss" in row and row["step"] <= last_step]
    except (TypeError, KeyError):
        raise JaxmtError(f"{METRICS} is damaged.") from None


def _mean_loss(records: np.ndarray) -> float:
    """Return the loss per token of some steps, with the same rounding as in training."""
    # `cumsum` adds in order, as training does. `sum` adds in pairs, which rounds differently.
    loss_sum = np.cumsum(records["loss_sum"], dtype=np.float64)[-1]
    return float(loss_sum / max(records["tokens"].sum(), 1))


def _logged_steps(run: Run, last_step: int) -> set[int]:
    """Return the steps that must have a row, by the `train.log_every` of their time."""
    launches = run.manifest.launches
    ends = [launch.after_step for launch in launches[1:]] + [last_step]
    steps: set[int] = set()
    for launch, end in zip(launches, ends, strict=True):
        period = launch.log_every
        first = launch.after_step - launch.after_step % period + period
        steps.update(range(first, min(end, last_step) + 1, period))
    return steps
