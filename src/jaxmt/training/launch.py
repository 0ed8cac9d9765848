"""Readies a folder for training: creates the run, or checks that it may continue and from where."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from jaxmt import runtime, storage
from jaxmt.config import Config, dump_config, flatten
from jaxmt.config.data import SPLITS
from jaxmt.data.corpus import Corpus
from jaxmt.data.tokenizer import tokenizer_file
from jaxmt.errors import JaxmtError
from jaxmt.runs.checkpoints import Checkpoints, Progress, params_sha256
from jaxmt.runs.manifest import Launch, Manifest
from jaxmt.runs.run import CONFIG, MANIFEST, TEST, Run, has_manifest
from jaxmt.training.preflight import prepare, starting_point
from jaxmt.training.updates import fresh_state, require_same_data, training_model

log = logging.getLogger(__name__)

LOCK = ".lock"


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Holds the folder for this process. The lock dies with the process, however that ends."""
    existed = folder.exists()
    if existed and not has_manifest(folder) and (folder.is_file() or _contents(folder)):
        raise JaxmtError(f"{folder} exists and is not a jaxmt run. Give --out a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise JaxmtError(f"Another process is training {folder}. Wait for it, or stop it first.") from None
    try:
        for parent in folder, folder / "checkpoints":
            for leftover in parent.glob(storage.PARTIAL + "*"):
                storage.remove(leftover)
        yield
    finally:
        if not existed and not _contents(folder):
            storage.remove(folder)
        lock.release()


def _contents(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.name != LOCK and not path.name.startswith(storage.PARTIAL)]


def launch(folder: Path, config: Config, corpus: Corpus) -> None:
    if (folder / CONFIG).exists():
        _continue_run(Run(folder), config, corpus)
    else:
        _create_run(folder, config.with_precision(runtime.fastest_precision()), corpus)


def _create_run(folder: Path, config: Config, corpus: Corpus) -> None:
    tokenizer, params, pairs = prepare(config, corpus)
    manifest = Manifest(
        data_sha256=corpus.sha256,
        tokenizer_sha256=storage.bytes_sha256(tokenizer.data),
        pairs=pairs,
        launches=[Launch.now(0, config.train)],
    )
    if Checkpoints(folder / "checkpoints").steps() not in ([], [0]):
        raise JaxmtError(f"{folder} has checkpoints but no {CONFIG}. Restore that file, or use a new folder.")
    # The manifest comes first, to mark the folder as ours, and the config last, to mark it complete.
    storage.write_json(folder / MANIFEST, manifest.model_dump())
    storage.write_bytes(folder / tokenizer_file(config.tokenizer), tokenizer.data)
    if params is not None:  # kept, so that this run can be replayed without its parent
        state = fresh_state(training_model(config, tokenizer.size), config, params)
        Checkpoints(folder / "checkpoints").save(Progress(), *state)
    storage.write_text(folder / CONFIG, dump_config(config))


def _continue_run(run: Run, config: Config, corpus: Corpus) -> None:
    config = config.with_precision(run.config.train.precision)
    _require_same_config(run, config)
    require_same_data(run, corpus)
    progress = _resume_point(run)
    if config.train.steps > run.config.train.steps and run.stopped_early(progress):
        raise JaxmtError(
            f"{run.folder} stopped early at step {progress.step}, so raising train.steps adds nothing. "
            "To train on, start a new run with train.init_from."
        )
    # The config is written before the manifest; after a kill between the two, this is still true.
    extended = config.train.steps > run.manifest.launches[-1].steps
    if config != run.config:
        storage.write_text(run.folder / CONFIG, dump_config(config))
    if extended or not run.is_finished(progress):
        now = Launch.now(progress.step, config.train)
        since = [launch for launch in run.manifest.launches if launch.after_step >= progress.step]
        relevant = [run.manifest.launch_of(progress.step + 1), *since]
        if extended or any(launch.conditions() != now.conditions() for launch in relevant):
            storage.write_json(run.folder / MANIFEST, run.manifest.relaunched(now).model_dump())
        storage.remove(run.folder / TEST)


def _require_same_config(run: Run, config: Config) -> None:
    old, new = flatten(run.config), flatten(config)
    # Data is compared by content, so files may move.
    free = {"train.steps", "train.accumulation", *(f"data.{split}" for split in SPLITS)}
    parent = new["train.init_from"]
    moved = parent and old["train.init_from"] not in (None, parent)
    if moved and params_sha256(starting_point(parent)[1]) == run.checkpoints.progress(0).params_sha256:
        free.add("train.init_from")
    keys = ["model.kind"] if old["model.kind"] != new["model.kind"] else dict.fromkeys([*old, *new])
    changed = [key for key in keys if key not in free and old.get(key) != new.get(key)]
    if new["train.steps"] < old["train.steps"]:
        changed.append("train.steps")
    if changed:
        listed = "; ".join(f"{key} was {old.get(key)} and is now {new.get(key)}" for key in changed)
        raise JaxmtError(
            f"{run.folder} was started with another config: {listed}. Only raising train.steps continues a run. "
            "Undo the change, or train into a new folder."
        )


def _resume_point(run: Run) -> Progress:
    """The newest checkpoint that is intact, as are the best and averaged ones that it relies on."""
    checkpoints, problems = run.checkpoints, list[str]()
    steps = checkpoints.steps()
    for step in reversed(steps):
        problem = checkpoints.damage(step)
        if not problem:
            damages = map(checkpoints.damage, sorted(run.needed_steps(checkpoints.progress(step))))
            problem = next(filter(None, damages), None)
        if not problem:
            for message in dict.fromkeys(problems):
                log.warning(f"{message}. Falling back to step {step}.")
            for later in steps[steps.index(step) + 1 :]:
                checkpoints.set_aside(later)
            return checkpoints.progress(step)
        problems.append(problem)
    if problems:
        intact = [checkpoints.path(step) for step in steps if not checkpoints.damage(step)]
        way_on = f", with train.init_from: {intact[-1]} to keep that checkpoint's weights" if intact else ""
        raise JaxmtError(
            f"{problems[0]}, and there is no intact one to fall back to that doesn't rely on it. "
            f"Restore it from a copy, or train into a new folder{way_on}."
        )
    return Progress()
