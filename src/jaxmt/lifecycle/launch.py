"""Readies a folder for training: creates the run, or checks that it may continue and from where."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from jaxmt.assembly.fingerprints import changed
from jaxmt.assembly.model_checks import require_promises
from jaxmt.assembly.models import build_model
from jaxmt.assembly.training import bound_part, rates_used, step_settings
from jaxmt.assembly.training_fingerprints import computation_of
from jaxmt.assembly.unused_keys import without_effect
from jaxmt.config import Config, dump_config, flatten
from jaxmt.config.data import SPLITS
from jaxmt.config.schema import SAME_EXPERIMENT
from jaxmt.data.batches import BatchPlan
from jaxmt.data.checks import check_sources
from jaxmt.data.corpus import Corpus
from jaxmt.data.held_out import HeldOut
from jaxmt.data.locate_data import files_sha256
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.data.tokenizing.kinds import tokenizer_file
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.metrics import bleu_metric, settle_tokenizer
from jaxmt.lifecycle.preflight import prepare, require_heads, require_readable
from jaxmt.lifecycle.test_scores import has_scores_of
from jaxmt.lifecycle.updates import fresh_state, require_same_data, training_model
from jaxmt.lifecycle.warm_start import initial_params, pinned_tokenizer, starting_point
from jaxmt.migration.continuing import kept_held_out, stored_upgrade
from jaxmt.runs.checkpoints import Checkpoints, Progress, params_sha256
from jaxmt.runs.logs import EVENTS, METRICS, STEPS, read_steps
from jaxmt.runs.manifest import Finished, Launch, Manifest, current_environment
from jaxmt.runs.outputs import CONFIG, MANIFEST, is_run
from jaxmt.runs.run import SEEN, TEST, TESTS, Run
from jaxmt.system import runtime, storage
from jaxmt.system.locks import locked

log = logging.getLogger(__name__)

LOCK = ".lock"


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Holds the folder for this process. The lock dies with the process, however that ends."""
    existed = folder.exists()
    if existed and not is_run(folder) and (folder.is_file() or _contents(folder)):
        raise JaxmtError(
            f"{folder} exists and is not a jaxmt run. Give `out` (--out) a new or empty folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with locked(
            folder / LOCK, f"Another process is training {folder}. Wait for it, or stop it first."
        ):
            for parent in folder, folder / "checkpoints":
                for leftover in parent.glob(storage.PARTIAL + "*"):
                    storage.remove(leftover)
            try:
                yield
            finally:
                if not existed and not _contents(folder):
                    (folder / LOCK).unlink(missing_ok=True)
    finally:  # after the lock is closed: until then NFS keeps a trace of it in the folder
        if not existed:
            with suppress(OSError):
                folder.rmdir()


def _contents(folder: Path) -> list[Path]:
    return [
        path
        for path in folder.iterdir()
        if not path.name.startswith((LOCK, storage.PARTIAL, ".nfs"))
    ]


def launch(folder: Path, config: Config, corpus: Corpus) -> BatchPlan | None:
    """Returns the batch plan if creating the run made it."""
    run = Run(folder) if (folder / CONFIG).exists() else None
    if run and run.manifest.imported:
        raise JaxmtError(
            f"{folder} is an imported model, which stays as it is. Fine-tune it into a new folder."
        )
    if run and not _gives_way(run, config, corpus):
        _continue_run(run, config, corpus)
        return None
    return _create_run(folder, config.settled(runtime.fastest_precision()), corpus)


def held_out_of(folder: Path, config: Config) -> HeldOut | None:
    """Return the sentences that the run in this folder has to go on holding out, if it has any of its own."""
    run = Run(folder) if (folder / CONFIG).exists() else None
    if run and not run.manifest.imported and _holds_work(run):
        return kept_held_out(run, config.data)
    return None


def require_finished_as(run: Run, config: Config, corpus: Corpus) -> None:
    """Refuse a run that can't be written to, unless it has nothing left to do under this config."""
    config = config.settled_like(run.config)
    _require_same_config(run, config)
    require_same_data(run, corpus)
    asks_the_same = (
        config.train.steps == run.config.train.steps and config.decode == run.config.decode
    )
    is_scored = all(has_scores_of(run, name, held) for name, held in corpus.tests.items())
    if not (
        asks_the_same and run.checkpoints.steps() and run.is_finished(run.progress()) and is_scored
    ):
        raise JaxmtError(
            f"{run.folder} is read-only, and has training or scoring left to do. Train a copy of it."
        )


def _holds_work(run: Run) -> bool:
    saved = [path for path in run.checkpoints.folder.glob("[!.]*") if path.name != "0"]
    is_scored = (run.folder / TEST).exists() or (run.folder / TESTS).exists()
    return (
        bool(saved) or is_scored or len(read_steps(run.folder)) > run.config.train.checkpoint_every
    )


def _gives_way(run: Run, config: Config, corpus: Corpus) -> bool:
    """A run that never got as far as a checkpoint holds no work, so another config or release may start it afresh."""
    if _holds_work(run):
        return False
    is_same = (
        config.settled_like(run.config) == run.config and corpus.sha256 == run.manifest.data_sha256
    )
    return not is_same or run.manifest.migration is not None


def _create_run(folder: Path, config: Config, corpus: Corpus) -> BatchPlan:
    prepared, checkpoints = prepare(config, corpus), Checkpoints(folder / "checkpoints")
    tokenizer, params = prepared.start.tokenizer, initial_params(config, prepared.start)
    first = _launch_now(0, config, tokenizer, prepared.width)
    if (model := build_model(config.model, tokenizer.size)).build:
        require_promises(model)
    manifest = Manifest(
        data_sha256=corpus.sha256,
        files_sha256=files_sha256(config.data),
        tokenizer_sha256=storage.bytes_sha256(tokenizer.data),
        pairs=prepared.pairs,
        launches=[first],
        validation=config.decode.model_copy(
            update={"bleu_tokenizer": prepared.bleu_tokenizer, "mask_heads": ""}
        ),
        longest_source=prepared.longest_source,
        width=prepared.width,
        tags=tokenizer.tags,
    )
    if (
        checkpoints.steps() not in ([], [0])
        or (folder / TEST).exists()
        or (folder / TESTS).exists()
    ):
        raise JaxmtError(
            f"{folder} has checkpoints or scores but no {CONFIG}. Restore that file, or use a new folder."
        )
    for earlier_attempt in (
        CONFIG,
        "checkpoints",
        "tokenizer.model",
        "tokenizer.json",
        SEEN,
        METRICS,
        STEPS,
        EVENTS,
    ):
        storage.remove(folder / earlier_attempt)
    # The manifest comes first, to mark the folder as ours, and the config last, to mark it complete.
    storage.write_json(folder / MANIFEST, manifest.model_dump())
    storage.write_bytes(folder / tokenizer_file(config.tokenizer), tokenizer.data)
    if (seen := prepared.seen()) is not None:
        with storage.staged(folder / SEEN) as scratch, scratch.open("wb") as file:
            np.save(file, seen)
    if params is not None:  # kept, so that this run can be replayed without its parent
        state = fresh_state(training_model(config, tokenizer.size), config, params)
        checkpoints.save(Progress(), *state)
    storage.write_text(folder / CONFIG, dump_config(config))
    return prepared.plan


def _launch_now(after_step: int, config: Config, tokenizer: Tokenizer, width: int | None) -> Launch:
    train = config.train
    optimizer = bound_part(train, "optimizer")
    in_force = {
        **rates_used(train, width),
        "optimizer": {
            name: x
            for name, x in (optimizer.defaults() | optimizer.options).items()
            if isinstance(x, int | float | str)
        },
        "without_effect": sorted(without_effect(config)),
    }
    return Launch(
        after_step=after_step,
        steps=train.steps,
        accumulation=train.accumulation,
        rematerialize=train.rematerialize,
        log_every=train.log_every,
        environment=current_environment(),
        in_force=in_force,
        computation=computation_of(config, tokenizer, width=width),
    )


def _require_same_computation(run: Run) -> None:
    """A user's edit stops the run. An upgrade of jaxmt must not, so that is only recorded."""
    last = run.manifest.launches[-1]
    old, new = (
        last.computation,
        computation_of(run.config, run.tokenizer, last.steps, run.manifest.width),
    )
    if not (what := changed(old, new)):
        return
    if old[what].differs_in_own_code(new[what]):
        raise JaxmtError(
            f"Your code has changed the {what} computation since {run.folder} was started. Restore the code, "
            "or train into a new folder, with train.init_from to keep the weights."
        )
    log.warning(
        f"jaxmt's {what} computation is not what it was for the earlier steps. The manifest records both."
    )


def _continue_run(run: Run, config: Config, corpus: Corpus) -> None:
    config = config.settled_like(run.config)
    _require_same_config(run, config)
    require_same_data(run, corpus)
    bleu_metric(settle_tokenizer(config.decode.bleu_tokenizer, corpus.held["valid"].references[0]))
    if added := {
        name for name, each in config.data.tests.items() if each != run.config.data.tests.get(name)
    }:
        check_sources(config.data, passed=config.data.splits.keys() - added)
        require_readable(corpus, run.tokenizer, sorted(added))
    if (weights := config.decode.weights) != run.config.decode.weights and run.checkpoints.steps():
        _require_kept(run, weights, config.train.steps)
    require_heads(config, build_model(config.model, run.tokenizer.size))
    progress, problems = _resume_point(run)
    if problems and config.train.steps != run.config.train.steps:
        raise JaxmtError(
            f"{problems[0]}. Restore it, or rebuild it by training with train.steps: {run.config.train.steps} "
            "before you change that."
        )
    _require_reachable(run, progress, config.train.steps)
    now = _launch_now(progress.step, config, run.tokenizer, run.manifest.width)
    trains_on = config.train.steps > progress.step and not run.stopped_early(progress)
    if trains_on:
        _require_same_computation(run)
    for problem in dict.fromkeys(problems):
        log.warning(f"{problem}. Falling back to step {progress.step}.")
    for later in (step for step in run.checkpoints.steps() if step > progress.step):
        run.checkpoints.set_aside(later)
    run = stored_upgrade(run, corpus, progress.step, trains_on)
    # The manifest comes first, so that a finished model is protected before anything can train past it.
    manifest = _relaunched(run, progress, now)
    if config.data != run.config.data:
        manifest = manifest.model_copy(update={"files_sha256": files_sha256(config.data)})
    if manifest != run.manifest:
        storage.write_json(run.folder / MANIFEST, manifest.model_dump())
    if config != run.config:
        storage.write_text(run.folder / CONFIG, dump_config(config))


def _require_kept(run: Run, weights: str, steps: int) -> None:
    if lacking := run.lacking(weights) or [
        step for step in run.weight_steps(weights) if step > steps
    ]:
        raise JaxmtError(
            f"decode.weights needs step {lacking[0]}, and {run.folder} has kept only {run.checkpoints.steps()}. "
            "Choose among those, or train into a new folder with train.keep."
        )


def _require_reachable(run: Run, progress: Progress, steps: int) -> None:
    if steps < progress.step:
        finished = run.finished_before(progress)
        kept = (
            f" Until then, commands use the model that it finished at step {finished.step}."
            if finished
            else ""
        )
        raise JaxmtError(
            f"train.steps was {run.config.train.steps} and is now {steps}, but {run.folder} is already at step "
            f"{progress.step}. Set it to {progress.step} to finish there, or to more.{kept}"
        )
    if run.stopped_early(progress) and steps > max(
        launch.steps for launch in run.manifest.launches
    ):
        raise JaxmtError(
            f"{run.folder} stopped early at step {progress.step}, so raising train.steps adds nothing. "
            "To train on, start a new run with train.init_from."
        )


def _relaunched(run: Run, progress: Progress, now: Launch) -> Manifest:
    """The manifest, with any change of length or conditions, and with the finished model that is trained past."""
    manifest = run.manifest
    goes_on = now.steps > progress.step and not run.stopped_early(progress)
    finished = [each for each in manifest.finished if each.step != now.steps]
    if (
        goes_on
        and run.is_finished(progress)
        and progress.step not in (each.step for each in finished)
    ):
        kept = run.needed_steps(progress) | run.wanted_steps(progress)
        finished.append(Finished(step=progress.step, final=run.weight_steps(), kept=sorted(kept)))
    since = [launch for launch in manifest.launches if launch.after_step >= progress.step]
    moved = any(
        launch.conditions() != now.conditions()
        for launch in (manifest.launch_of(progress.step + 1), *since)
    )
    if now.steps != manifest.launches[-1].steps or (goes_on and moved):
        manifest = manifest.relaunched(now)
    return manifest.model_copy(update={"finished": finished})


def _require_same_config(run: Run, config: Config) -> None:
    old, new = flatten(run.config), flatten(config)
    # Data is compared by content, so files may move.
    free = {"train.steps", *SAME_EXPERIMENT, *(f"data.{split}" for split in SPLITS)}
    free |= {key for key in (*old, *new) if key.startswith(("decode.", "data.tests."))}
    free |= without_effect(run.config).keys() | without_effect(config).keys()
    pinned = config.tokenizer.pinned
    if (
        pinned
        and old["tokenizer.pinned"] not in (None, pinned)
        and pinned_tokenizer(config).data == run.tokenizer.data
    ):
        free.add("tokenizer.pinned")
    parent = new["train.init_from"]
    moved = parent and old["train.init_from"] not in (None, parent)
    if (
        moved
        and params_sha256(starting_point(parent)[1]) == run.checkpoints.progress(0).params_sha256
    ):
        free.add("train.init_from")
    keys = ["model.kind"] if old["model.kind"] != new["model.kind"] else dict.fromkeys([*old, *new])
    differing = [key for key in keys if key not in free and old.get(key) != new.get(key)]
    if differing:
        listed = "; ".join(
            f"{key} was {old.get(key)} and is now {new.get(key)}" for key in differing
        )
        raise JaxmtError(
            f"{run.folder} was started with another config: {listed}. Only train.steps, "
            f"{', '.join(SAME_EXPERIMENT)}, data.tests and `decode` may change on a run. "
            "Undo the change, or train into a new folder."
        )


def _resume_point(run: Run) -> tuple[Progress, list[str]]:
    """The newest checkpoint that is intact, as are those that it relies on; and why no later one."""
    checkpoints, problems = run.checkpoints, list[str]()
    steps = checkpoints.steps()
    for step in reversed(steps):
        problem = checkpoints.damage(step)
        if not problem:
            damages = map(checkpoints.damage, sorted(run.needed_steps(checkpoints.progress(step))))
            problem = next(filter(None, damages), None)
        if not problem:
            return checkpoints.progress(step), problems
        problems.append(problem)
    if problems:
        intact = [checkpoints.path(step) for step in steps if not checkpoints.damage(step)]
        way_on = (
            f", with train.init_from: {intact[-1]} to keep that checkpoint's weights"
            if intact
            else ""
        )
        raise JaxmtError(
            f"{problems[0]}, and there is no intact one to fall back to that doesn't rely on it. "
            f"Restore it from a copy, or train into a new folder{way_on}."
        )
    return Progress(), []
