"""Chooses among a run's checkpoints: which ones a name such as `best` means, and which to keep."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from jaxmt.config.schema import LAST, STEP_LIST, TrainConfig, weights_name
from jaxmt.errors import JaxmtError
from jaxmt.runs.checkpoints import Progress
from jaxmt.runs.manifest import Finished

if TYPE_CHECKING:
    from jaxmt.runs.run import Run


class WeightsDescription(NamedTuple):
    """A choice of weights, in words.

    Attributes:
        name: The checkpoints, as in "step 120".
        caveat: Why they are not what the user would expect, or None if they are.
    """

    name: str
    caveat: str | None


def weight_steps(run: Run, weights: str | int = "final") -> list[int]:
    """Return the steps of the checkpoints behind a value of `--weights`."""
    try:
        name = weights_name(weights)
    except ValueError as error:
        raise JaxmtError(f"{error}.") from None
    if name == "final":
        finished = finished_before(run, run.progress())
        if finished:
            return finished.final
        name = run.config.decode.weights
    # A list of steps stays usable when the latest checkpoint is damaged.
    progress = Progress() if STEP_LIST.fullmatch(name) else run.progress()
    return _steps_named(run, name, progress)


def finished_before(run: Run, progress: Progress) -> Finished | None:
    """Return the model that the run had finished, if it is now being trained further."""
    earlier = [model for model in run.manifest.finished if model.step <= progress.step]
    if not earlier or run.is_finished(progress):
        return None
    return earlier[-1]


def needed_steps(run: Run, progress: Progress) -> set[int]:
    """Return the checkpoints that the run needs in order to resume from `progress` and finish."""
    train = run.config.train
    needed = set(_last_steps(train, progress.step, train.average_last))
    if progress.best:
        needed.add(progress.best.step)
    return needed


def wanted_steps(run: Run, progress: Progress) -> set[int]:
    """Return the checkpoints that `train.keep` and `decode.weights` ask for."""
    wanted: set[int] = set()
    for name in [*run.config.train.keep, run.config.decode.weights]:
        if name == "all":
            wanted.update(run.checkpoints.steps())
        else:
            with suppress(JaxmtError):  # such as a best checkpoint that is not known yet
                wanted.update(_steps_named(run, name, progress))
    return wanted


def missing_steps(run: Run, name: str) -> list[int]:
    """Return the checkpoints behind the named weights that were reached, but not kept."""
    progress = run.progress()
    kept = run.checkpoints.steps()
    steps = _steps_named(run, name, progress)
    return [step for step in steps if step <= progress.step and step not in kept]


def describe_weights(run: Run, weights: str | int = "final") -> WeightsDescription:
    """Say which checkpoints a value of `--weights` means, with a caveat if one is needed."""
    steps = weight_steps(run, weights)
    if len(steps) == 1:
        name = f"step {steps[0]}"
    else:
        name = "the mean of steps " + ", ".join(map(str, steps))
    return WeightsDescription(name, _caveat(run, weights, len(steps)))


def _caveat(run: Run, weights: str | int, count: int) -> str | None:
    """Say if training is unfinished, or if `count` checkpoints are fewer than were asked for."""
    train = run.config.train
    last = LAST.fullmatch(run.config.decode.weights if weights == "final" else str(weights))
    if weights not in ("final", "average") and not last:
        return None

    progress = run.progress()
    if not run.is_finished(progress):
        unfinished = f"training is unfinished, at step {progress.step} of {train.steps}"
        finished = finished_before(run, progress)
        if weights == "final" and finished:
            return f"this is the model finished at step {finished.step}, since further {unfinished}"
        return unfinished

    too_few = f"but the run has only {count} to average"
    if last and count < int(last[1]):
        return f"{last[0]} was asked for, {too_few}"
    if not last and run.config.decode.weights == "final" and count < train.average_last:
        return f"train.average_last is {train.average_last}, {too_few}"
    return None


def _steps_named(run: Run, name: str, progress: Progress) -> list[int]:
    """Return the checkpoints that `name` means at `progress`.

    The final weights are the average if one is configured, and otherwise the best checkpoint.
    """
    train = run.config.train
    if STEP_LIST.fullmatch(name):
        return sorted({int(step) for step in name.split(",")})
    last = LAST.fullmatch(name)
    if last:
        return _last_steps(train, progress.step, int(last[1]))
    if name == "average" and train.average_last == 1:
        raise JaxmtError("train.average_last is 1. Name what to average, as in last-2 or 80,120.")
    if name in ("average", "final") and train.average_last > 1:
        return _last_steps(train, progress.step, train.average_last)
    if name == "latest" or not progress.best:
        return [progress.step]
    if name in ("final", "best", f"best-{train.select_by}"):
        return [progress.best.step]

    best = progress.best_by.get(name.removeprefix("best-"))
    if not best:
        known = ", ".join(dict.fromkeys([train.select_by, *progress.best_by]))
        raise JaxmtError(
            f"{run.folder} knows only its best checkpoint by {known}. Choose `best`, or `best-` "
            "and one of those."
        )
    return [best.step]


def _last_steps(train: TrainConfig, end: int, count: int) -> list[int]:
    """Return the last `count` checkpoints of a run that ends at step `end`."""
    regular = range(train.checkpoint_every, end, train.checkpoint_every)
    return [*regular, end][-count:]
