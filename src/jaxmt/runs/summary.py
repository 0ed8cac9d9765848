"""The summary of a run that `jaxmt info` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, cast

from pydantic import JsonValue

from jaxmt.runs.checkpoints import Progress
from jaxmt.runs.logs import read_steps
from jaxmt.runs.scores import StoredScores

if TYPE_CHECKING:
    from jaxmt.runs.run import Run


class RunInfo(TypedDict):
    """A run as of its latest checkpoint.

    Attributes:
        step: The step of the latest checkpoint, or 0 if there is none.
        reached_step: The last update that was made, whether or not it has been saved.
        steps: The number of updates that the run is to make.
        finished: Whether training is over.
        stopped_early: Whether `train.patience` ended it.
        model: The kind of model.
        imported: The `name` of an imported model, and its `revision` if it came from the hub.
        parameters: The number of parameters, or None before the first checkpoint.
        params_sha256: The hash of the latest parameters.
        precision: The value of `train.precision`.
        in_force: The values of the keys whose defaults depend on other keys.
        tokens: The target tokens that have been trained on.
        seconds: The time that training has taken.
        checkpoints: The steps of the checkpoints that are kept.
        finished_before: The `step` and `final` checkpoints of each model that was finished before
            `train.steps` was raised.
        pairs: The counts of sentence pairs: in each split, dropped, and overlapping.
        tags: The tags that a source sentence may start with.
        directions: The directions that it translates, such as `es-gn`, if its data names them.
        best: The `step` and scores of the best validation, or None before the first.
        test: The scores of `data.test`, or None until it has been scored.
        tests: The same for each set in `data.tests`.
    """

    step: int
    reached_step: int
    steps: int
    finished: bool
    stopped_early: bool
    model: str
    imported: NotRequired[dict[str, str]]
    parameters: int | None
    params_sha256: str
    precision: str
    in_force: dict[str, JsonValue]
    tokens: int
    seconds: float
    checkpoints: list[int]
    finished_before: list[dict[str, Any]]
    pairs: dict[str, int]
    tags: list[str]
    directions: list[str]
    best: dict[str, float] | None
    test: StoredScores | None
    tests: dict[str, StoredScores | None]


def summarize(run: Run) -> RunInfo:
    """Collect the summary from the run's files."""
    manifest = run.manifest
    has_checkpoint = bool(run.checkpoints.steps())
    progress = run.progress() if has_checkpoint else Progress()
    info = {
        "step": progress.step,
        "reached_step": max(progress.step, len(read_steps(run.folder))),
        "steps": run.steps,
        "finished": run.is_finished(progress),
        "stopped_early": run.stopped_early(progress),
        "model": run.config.model.kind,
        **manifest.model_dump(include={"imported"}, exclude_none=True),
        "parameters": _count_parameters(run, progress.step) if has_checkpoint else None,
        "params_sha256": progress.params_sha256,
        "precision": run.config.train.precision,
        "in_force": manifest.launches[-1].in_force,
        "tokens": progress.tokens,
        "seconds": progress.seconds,
        "checkpoints": run.checkpoints.steps(),
        "finished_before": [model.model_dump(exclude={"kept"}) for model in manifest.finished],
        "pairs": manifest.pairs,
        "tags": list(manifest.tags.known),
        "directions": [str(direction) for direction in manifest.tags.directions],
        "best": progress.best.model_dump(exclude_none=True) if progress.best else None,
        "test": run.test_scores(),
        "tests": {name: run.test_scores(name) for name in run.config.data.tests},
    }
    return cast(RunInfo, info)


def _count_parameters(run: Run, step: int) -> int:
    import jax

    params = run.checkpoints.params(step)
    return sum(leaf.size for leaf in jax.tree.leaves(params))
