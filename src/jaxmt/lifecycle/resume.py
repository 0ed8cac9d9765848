"""Checks that an existing run may continue, finds the checkpoint to use, and records changes."""

import logging

from jaxmt.assembly.models import build_model
from jaxmt.config import Config, dump_config
from jaxmt.data.checks import check_sources
from jaxmt.data.corpus import Corpus
from jaxmt.data.locate_data import files_sha256
from jaxmt.data.prepared import prepare_training_set
from jaxmt.errors import JaxmtError
from jaxmt.lifecycle.budget import with_recorded_budget, with_resolved_steps
from jaxmt.lifecycle.launch_record import current_launch
from jaxmt.lifecycle.preflight import (
    require_heads,
    require_readable,
    validation_bleu_tokenizer,
)
from jaxmt.lifecycle.same_experiment import (
    as_run_resolved,
    require_same_computation,
    require_same_config,
    require_same_data,
)
from jaxmt.lifecycle.updates import plan_batches
from jaxmt.migration.continuing import stored_upgrade
from jaxmt.runs import selection
from jaxmt.runs.checkpoints import Progress
from jaxmt.runs.manifest import Finished, Launch, Manifest
from jaxmt.runs.outputs import CONFIG, MANIFEST
from jaxmt.runs.run import Run
from jaxmt.system import storage

log = logging.getLogger(__name__)


def resume_run(run: Run, config: Config, corpus: Corpus) -> None:
    """Make a run ready to continue with this config. Nothing is written until all checks pass."""
    budget = config.train.budget
    config = as_run_resolved(run, config)
    require_same_config(run, config)
    require_same_data(run, corpus)
    if config.train.budget:
        config = _with_steps_of_new_budget(run, config, corpus)
    _require_scorable(run, config, corpus)

    progress, damage = _newest_usable_checkpoint(run)
    if damage and config.train.steps != run.config.train.steps:
        raise JaxmtError(
            f"{damage[0]}. Restore it, or rebuild it by training with train.steps: "
            f"{run.config.train.steps} before you change that."
        )
    _require_reachable(run, progress, config.train.steps)
    launch = current_launch(progress.step, config, run.tokenizer, run.manifest.width)
    launch = with_recorded_budget(launch, budget)
    has_updates_left = _has_updates_left(run, progress, config.train.steps)
    if has_updates_left:
        require_same_computation(run)

    for problem in dict.fromkeys(damage):
        log.warning(f"{problem}. Falling back to step {progress.step}.")
    for step in run.checkpoints.steps():
        if step > progress.step:
            run.checkpoints.set_aside(step)
    run = stored_upgrade(run, corpus, progress.step, has_updates_left)
    _record_changes(run, config, progress, launch)


def _with_steps_of_new_budget(run: Run, config: Config, corpus: Corpus) -> Config:
    """Resolve a `train.epochs` or `train.flops` that the run has not had before."""
    model = build_model(config.model, run.tokenizer.size)
    data = prepare_training_set(corpus, run.tokenizer)
    resolved = with_resolved_steps(config, model, plan_batches(config, data, model.packs))
    ((key, value),) = config.train.budget.items()
    log.info(f"train.{key}: {value:g} stands for train.steps: {resolved.train.steps}.")
    return resolved


def _require_scorable(run: Run, config: Config, corpus: Corpus) -> None:
    """Check the `decode` settings and the test sets, which may have changed since the last time."""
    validation_bleu_tokenizer(config, corpus)
    old_tests = run.config.data.tests
    new_tests = {name for name, test in config.data.tests.items() if test != old_tests.get(name)}
    if new_tests:
        check_sources(config.data, passed=config.data.splits.keys() - new_tests)
        require_readable(corpus, run.tokenizer, sorted(new_tests))
    if config.decode.weights != run.config.decode.weights and run.checkpoints.steps():
        _require_kept(run, config.decode.weights, config.train.steps)
    require_heads(config, build_model(config.model, run.tokenizer.size))


def _require_kept(run: Run, weights: str, last_step: int) -> None:
    """Refuse weights whose checkpoints have been deleted, or lie after the last step."""
    missing = selection.missing_steps(run, weights)
    if not missing:
        missing = [step for step in run.weight_steps(weights) if step > last_step]
    if missing:
        raise JaxmtError(
            f"decode.weights needs step {missing[0]}, and {run.folder} has kept only "
            f"{run.checkpoints.steps()}. Choose among those, or train into a new folder with "
            "train.keep."
        )


def _newest_usable_checkpoint(run: Run) -> tuple[Progress, list[str]]:
    """Return the progress to resume from, and what is wrong with each newer checkpoint."""
    checkpoints = run.checkpoints
    damage: list[str] = []
    for step in reversed(checkpoints.steps()):
        problem = _damage_behind(run, step)
        if not problem:
            return checkpoints.progress(step), damage
        damage.append(problem)
    if not damage:  # There is no checkpoint yet.
        return Progress(), []

    remedy = "Restore it from a copy, or train into a new folder"
    intact = [step for step in checkpoints.steps() if not checkpoints.damage(step)]
    if intact:
        newest = checkpoints.path(intact[-1])
        remedy += f", with train.init_from: {newest} to keep that checkpoint's weights"
    raise JaxmtError(
        f"{damage[0]}, and there is no intact one to fall back to that doesn't rely on it. "
        f"{remedy}."
    )


def _damage_behind(run: Run, step: int) -> str | None:
    """Return what is wrong with a checkpoint, or with a best or averaged one that it needs."""
    problem = run.checkpoints.damage(step)
    if problem:
        return problem
    for needed in sorted(selection.needed_steps(run, run.checkpoints.progress(step))):
        problem = run.checkpoints.damage(needed)
        if problem:
            return problem
    return None


def _require_reachable(run: Run, progress: Progress, steps: int) -> None:
    """Refuse a `train.steps` that the run has passed, or that early stopping makes useless."""
    if steps < progress.step:
        message = (
            f"train.steps was {run.config.train.steps} and is now {steps}, but {run.folder} is "
            f"already at step {progress.step}. Set it to {progress.step} to finish there, or to "
            "more."
        )
        finished = selection.finished_before(run, progress)
        if finished:
            message += (
                f" Until then, commands use the model that it finished at step {finished.step}."
            )
        raise JaxmtError(message)
    longest = max(launch.steps for launch in run.manifest.launches)
    if run.stopped_early(progress) and steps > longest:
        raise JaxmtError(
            f"{run.folder} stopped early at step {progress.step}, so raising train.steps adds "
            "nothing. To train on, start a new run with train.init_from."
        )


def _has_updates_left(run: Run, progress: Progress, steps: int) -> bool:
    return steps > progress.step and not run.stopped_early(progress)


def _record_changes(run: Run, config: Config, progress: Progress, launch: Launch) -> None:
    """Write the manifest and the config, if they have changed."""
    manifest = run.manifest
    has_new_length = launch.steps != manifest.launches[-1].steps
    has_updates_left = _has_updates_left(run, progress, launch.steps)
    if has_new_length or (has_updates_left and _has_new_conditions(manifest, launch)):
        manifest = manifest.relaunched(launch)
    finished = _finished_models(run, progress, launch.steps)
    manifest = manifest.model_copy(update={"finished": finished})
    if config.data != run.config.data:
        manifest = manifest.model_copy(update={"files_sha256": files_sha256(config.data)})

    # The manifest comes first, so that a finished model is protected before training passes it.
    if manifest != run.manifest:
        storage.write_json(run.folder / MANIFEST, manifest.model_dump())
    if config != run.config:
        storage.write_text(run.folder / CONFIG, dump_config(config))


def _has_new_conditions(manifest: Manifest, launch: Launch) -> bool:
    """Return whether the manifest records other conditions for any step that is still to come."""
    recorded = [manifest.launch_of(launch.after_step + 1)]
    recorded += [later for later in manifest.launches if later.after_step >= launch.after_step]
    return any(earlier.conditions() != launch.conditions() for earlier in recorded)


def _finished_models(run: Run, progress: Progress, steps: int) -> list[Finished]:
    """Return the models that the run finished before `steps`, whose checkpoints must be kept."""
    finished = [model for model in run.manifest.finished if model.step != steps]
    is_extended = run.is_finished(progress) and _has_updates_left(run, progress, steps)
    is_recorded = any(model.step == progress.step for model in finished)
    if is_extended and not is_recorded:
        kept = selection.needed_steps(run, progress) | selection.wanted_steps(run, progress)
        finished.append(Finished(step=progress.step, final=run.weight_steps(), kept=sorted(kept)))
    return finished
