"""Finds the runs and studies below a folder, and reads how each stands.

It reads only small files, checks no checkpoint's weights, and imports no JAX.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import JsonValue

from jaxmt.config.loading import as_settings
from jaxmt.config.paths import with_normalized_paths, with_relative_paths
from jaxmt.config.registry import METRIC
from jaxmt.config.schema import Config
from jaxmt.errors import JaxmtError, suggest
from jaxmt.evaluation.registry import find_metric
from jaxmt.evaluation.scores import values_of
from jaxmt.lifecycle.claim import LOCK
from jaxmt.reports.view import View
from jaxmt.runs.logs import STEP_RECORD, STEPS
from jaxmt.runs.outputs import CONFIG, EARLIER, RESULTS, is_run, is_study
from jaxmt.runs.quick_run import QuickRun
from jaxmt.studies.result_files import load_jobs, load_results
from jaxmt.studies.results import StudyResults
from jaxmt.system.locks import is_locked
from jaxmt.system.paths import FilePath, local_path

VALID = "valid_"
"""The keys of validation scores start with this."""
READING_ATTEMPTS = 3

Kind = Literal["run", "study"]
State = Literal["running", "stopped", "failed", "unreported", "finished", "imported", "damaged"]


@dataclass(frozen=True)
class Listed:
    """A run or a study, as `jaxmt runs` lists it.

    Attributes:
        path: Its folder, starting with the folder that was searched.
        kind: "run" or "study".
        state: `running` while a process works on it; `finished`; `stopped` before its end;
            `imported`; or `damaged`. A study is `failed` if a job is, and `unreported` if all its
            jobs are done but it has no results.json.
        done: A run's updates so far, or a study's finished jobs.
        total: The updates or the jobs that are planned.
        modified: When a file at the top of its folder last changed, in ISO 8601.
        scores: The scores on `data.test` by metric, and those of the best validation as
            `valid_NAME`. A study has the means of `best_variant`.
        best_variant: A study's variant with the best mean in its measure, significant or not.
        settings: A run's values of the config keys in which the listed runs differ.
        error: Why it is `damaged`.
    """

    path: str
    kind: Kind
    state: State
    done: int = 0
    total: int = 0
    modified: str | None = None
    scores: dict[str, float] = field(default_factory=dict)
    best_variant: str | None = None
    settings: dict[str, JsonValue] = field(default_factory=dict)
    error: str | None = None


def list_folder(folder: FilePath, sort: str | None = None) -> list[Listed]:
    """Return the runs and studies in and below a folder, by path unless `sort` names a key."""
    root = local_path(folder)
    if not root.is_dir():
        raise JaxmtError(f"{folder} is not a folder. Give one that holds runs or studies.")
    entries = []
    for path, kind in _find(root, visited=set()):
        name = str(Path(folder) / path.relative_to(root))
        entries.append(_read(path, Listed(name, kind, "damaged")))
    if sort is not None and entries:
        entries = _sorted(entries, sort)
    return _with_differing_settings(entries)


def _find(folder: Path, visited: set[Path]) -> Iterator[tuple[Path, Kind]]:
    """Yield runs and studies in the order of their paths. Links are followed, but only once."""
    resolved = folder.resolve()
    if resolved in visited:
        return
    visited.add(resolved)
    if is_run(folder):
        yield folder, "run"
        return
    holds_study = is_study(folder)
    if holds_study:
        yield folder, "study"
    try:
        with os.scandir(folder) as children:
            names = sorted(child.name for child in children if os.path.isdir(child))  # noqa: PTH112
    except OSError:  # It is another user's, or has just been deleted.
        return
    for name in names:
        if not name.startswith(".") and not (holds_study and name == EARLIER):
            yield from _find(folder / name, visited)


def _read(folder: Path, entry: Listed) -> Listed:
    """Fill in an entry. If that fails, it stays `damaged`, and does not stop the list."""
    read = _read_run if entry.kind == "run" else _read_study
    # Training may prune a checkpoint or replace a file between its being seen and being read.
    for _ in range(READING_ATTEMPTS):
        try:
            return replace(read(folder, entry), modified=_last_change(folder))
        except (JaxmtError, OSError) as error:
            problem = str(error)
    return replace(entry, error=problem)


def _last_change(folder: Path) -> str:
    with os.scandir(folder) as children:
        times = [child.stat(follow_symlinks=False).st_mtime for child in children]
    return datetime.fromtimestamp(max(times)).astimezone().isoformat(timespec="seconds")


def _read_run(folder: Path, entry: Listed) -> Listed:
    is_running = is_locked(folder / LOCK)
    if is_running and not (folder / CONFIG).exists():
        return replace(entry, state="running")  # It is being created.
    run = QuickRun(folder)
    settings = _settings_of(run.config)
    if run.manifest.imported:
        # Its other sections are for the runs that extend it.
        own = {key: settings[key] for key in settings if not key.startswith(("data.", "train."))}
        return replace(entry, state="imported", settings=own)

    progress = run.progress()
    state: State = "stopped"
    if is_running:
        state = "running"
    elif run.is_finished(progress):
        state = "finished"
    scores = values_of(run.test_scores() or {})
    if progress.best:
        best = progress.best.model_dump(exclude={"step"}, exclude_none=True)
        scores |= {VALID + name: value for name, value in best.items()}
    steps_file = folder / STEPS
    updates = steps_file.stat().st_size // STEP_RECORD.itemsize if steps_file.exists() else 0
    done = max(progress.step, updates)
    return replace(entry, state=state, done=done, total=run.steps, scores=scores, settings=settings)


def _settings_of(config: Config) -> dict[str, JsonValue]:
    """Return a config's values under keys such as `train.steps`, with short paths."""
    sections = with_relative_paths(with_normalized_paths(as_settings(config)), Path.cwd())
    settings = {"seed": sections.pop("seed")}
    for name, section in sections.items():
        settings |= {f"{name}.{key}": value for key, value in section.items()}
    return settings


def _read_study(folder: Path, entry: Listed) -> Listed:
    results = load_results(folder) if (folder / RESULTS).exists() else None
    statuses = [job.status for job in load_jobs(folder)]
    if results and not statuses:
        statuses = [run.status for run in results.runs]

    state: State = "finished"
    if any(map(is_locked, folder.glob("*/*/.*.lock"))):  # Each job holds a lock beside its folder.
        state = "running"
    elif "failed" in statuses or "duplicate" in statuses:
        state = "failed"
    elif set(statuses) != {"done"}:
        state = "stopped"
    elif results is None:
        state = "unreported"
    entry = replace(entry, state=state, done=statuses.count("done"), total=len(statuses))
    return _with_best_variant(entry, results) if results else entry


def _with_best_variant(entry: Listed, results: StudyResults) -> Listed:
    view = View(results, results.scored_on)
    scored = view.ranked_variants()
    if not scored:
        return entry
    prefix = VALID if results.scored_on == "valid" else ""
    spreads = view.scores_of(scored[0]).scores
    scores = {prefix + name: spreads[name].mean for name in view.metrics if name in spreads}
    return replace(entry, scores=scores, best_variant=scored[0].name)


def _with_differing_settings(entries: list[Listed]) -> list[Listed]:
    """Keep only the keys that have several values among the runs that have them."""
    values: dict[str, set[str]] = {}
    for entry in entries:
        for key, value in entry.settings.items():
            values.setdefault(key, set()).add(repr(value))
    kept = []
    for entry in entries:
        settings = {key: value for key, value in entry.settings.items() if len(values[key]) > 1}
        kept.append(replace(entry, settings=settings))
    return kept


def _sorted(entries: list[Listed], sort: str) -> list[Listed]:
    """Order the entries by a key, or in reverse if it starts with "-". Those without it go last."""
    key = sort.removeprefix("-")
    having = [entry for entry in entries if key in _sort_values(entry)]
    if not having:
        known = {name for entry in entries for name in _sort_values(entry)}
        raise JaxmtError(f"Nothing here has '{key}' to sort by. {suggest(key, known)}")
    is_score = any(key in entry.scores for entry in having)
    descending = key in ("progress", "modified") or (is_score and _is_higher_better(key))
    having.sort(
        key=lambda entry: _orderable(_sort_values(entry)[key]),
        reverse=descending != sort.startswith("-"),
    )
    return having + [entry for entry in entries if key not in _sort_values(entry)]


def _sort_values(entry: Listed) -> dict[str, JsonValue]:
    values = {**entry.settings, **entry.scores, "path": entry.path, "state": entry.state}
    if entry.total:
        values["progress"] = entry.done / entry.total
    if entry.modified:
        values["modified"] = datetime.fromisoformat(entry.modified).timestamp()
    return values


def _is_higher_better(key: str) -> bool:
    """Look a metric up without importing a user's code, which may well import JAX."""
    name = key.removeprefix(VALID)
    if name in METRIC.built_in or name in METRIC.custom:
        return find_metric(name).higher_is_better
    return name != "loss"


def _orderable(value: JsonValue) -> tuple[bool, float, str]:
    """Return a key by which numbers come first, by size, and then all else, by its text."""
    if isinstance(value, int | float):
        return False, value, ""
    return True, 0, json.dumps(value)
