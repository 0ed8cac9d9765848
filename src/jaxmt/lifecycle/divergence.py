"""Stops a run whose loss, gradient or weights are no longer finite."""

import math

from jaxmt.errors import Diverged
from jaxmt.runs.run import Run


def require_finite(run: Run, step: int, name: str, value: float) -> None:
    """Raise `Diverged` if a value is infinite or NaN. `name` begins the message."""
    if math.isfinite(value):
        return
    saved = run.checkpoints.steps()
    kept = f"The checkpoint of step {saved[-1]} is intact." if saved else "No checkpoint was saved."
    raise Diverged(
        f"{name} is non-finite ({value}) at step {step}. {kept} Start a new run with a lower "
        "train.learning_rate, a longer train.warmup or a train.clip_norm."
    )
