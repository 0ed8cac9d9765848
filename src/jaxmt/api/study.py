"""`jaxmt study`: the whole study, one job of it, or only its plan."""

import logging
from collections.abc import Sequence
from pathlib import Path

from jaxmt import limits
from jaxmt.config.loading import Overrides
from jaxmt.config.yaml import dump_yaml
from jaxmt.errors import JaxmtError
from jaxmt.lifecycle.callbacks import Callback
from jaxmt.reports.study import Report, write_report
from jaxmt.runs.outputs import RESOLVED_STUDY, RESULTS, is_study, output_path
from jaxmt.studies.analysis import analyse
from jaxmt.studies.jobs import Job, describe_plan
from jaxmt.studies.maps import alignment_maps
from jaxmt.studies.plan import Plan
from jaxmt.studies.result_files import load_results, write_results
from jaxmt.studies.results import Examples
from jaxmt.studies.runner import automatic_workers, run_jobs
from jaxmt.studies.spec import Study, StudyLike, load_study
from jaxmt.system import storage
from jaxmt.system.paths import FilePath

log = logging.getLogger(__name__)


def plan_study(study: StudyLike, out: FilePath, overrides: Overrides = ()) -> list[Job]:
    """Check every variant and prepare the shared data, without training.

    Args:
        study: A YAML file, the name of a shipped study, or a mapping with the file's keys.
        out: The study's folder.
        overrides: Settings to change in every variant, such as `["train.steps=100"]`.

    Returns:
        The study's jobs with their status, in the order that `study_job` numbers them.

    Raises:
        JaxmtError: If the study, a variant's config or its data is invalid.
    """
    plan = Plan(load_study(study, overrides), output_path(out))
    return plan.jobs


def study_job(study: StudyLike, out: FilePath, index: int, overrides: Overrides = ()) -> Job:
    """Run one job of a study, as one task of a job array does. This writes no report.

    Args:
        study: A YAML file, the name of a shipped study, or a mapping with the file's keys.
        out: The study's folder.
        index: The job's place in the list that `plan_study` returns, from 0.
        overrides: Settings to change in every variant, such as `["train.steps=100"]`.

    Returns:
        The job. Its `status` is "done" if it succeeded.

    Raises:
        JaxmtError: If the study is invalid, `out` holds something else, there is no such job, or
            the job needs others that have not finished.
    """
    plan, folder = _checked_plan(study, out, overrides)
    if not 0 <= index < len(plan.jobs):
        last = len(plan.jobs) - 1
        raise JaxmtError(f"There is no job {index}. This study's jobs are 0 to {last}.")
    job = plan.jobs[index]
    if not job.work:
        raise JaxmtError(_why_held_up(job, plan.jobs))
    if not (folder / RESOLVED_STUDY).exists():
        _write_study_file(plan.study, folder)
    run_jobs(plan, [index])
    return plan.jobs[index]


def study(
    study: StudyLike,
    out: FilePath,
    overrides: Overrides = (),
    gpus: Sequence[int | str] = (),
    train: bool = True,
    callbacks: Sequence[Callback] = (),
    workers: int | None = None,
) -> Report:
    """Train each variant with each seed, compare them, and write the report.

    Finished runs are reused, so a second call resumes the study.

    Args:
        study: A YAML file, the name of a shipped study, or a mapping with the file's keys.
        out: The study's folder.
        overrides: Settings to change in every variant, such as `["train.steps=100"]`.
        gpus: The GPUs to spread worker processes over.
        train: If False, nothing is trained, and the report covers the runs that have finished.
        callbacks: Functions that receive each run's training events, as for `train`.
        workers: The number of jobs to run at once. By default there is one for each of `gpus`, or
            on a CPU as many as save time.

    Returns:
        The results. A run that failed is listed there, and does not stop the others.

    Raises:
        JaxmtError: If the study is invalid, `out` holds something else, `workers` is out of range,
            `callbacks` come with worker processes, or `train` is False and no run has finished.
    """
    _check_workers(workers, gpus, callbacks)
    plan, folder = _checked_plan(study, out, overrides)
    log.info(describe_plan(plan.jobs, command=None))
    if not train and not any(job.status == "done" for job in plan.jobs):
        raise JaxmtError(
            f"No run has finished in {folder}. "
            f"To rebuild a page from {RESULTS}, use `jaxmt report`."
        )
    _write_study_file(plan.study, folder)
    if train:
        count = workers or len(gpus) or (1 if callbacks else automatic_workers(plan))
        run_jobs(plan, range(len(plan.jobs)), count, gpus, callbacks)
    results, disagreements = analyse(plan)
    examples = Examples(disagreements=disagreements, maps=alignment_maps(plan))
    write_results(folder, results, examples)
    return write_report(folder)


def _why_held_up(job: Job, jobs: Sequence[Job]) -> str:
    if job.error:
        return f"Job {job.number} can't run. {job.error}"
    unfinished = [str(number) for number in job.needs if jobs[number].status != "done"]
    return f"Job {job.number} needs other jobs. Run these first: {', '.join(unfinished)}."


def _check_workers(
    workers: int | None, gpus: Sequence[int | str], callbacks: Sequence[Callback]
) -> None:
    has_worker_processes = bool(gpus)
    if workers is not None:
        if workers < max(len(gpus), 1):
            raise JaxmtError(
                f"`workers` (--workers) is {workers}. "
                "Give at least 1, and at least one for each of `gpus`."
            )
        limits.require_within(limits.WORKERS, workers, "The number of workers")
        has_worker_processes = has_worker_processes or workers > 1
    if callbacks and has_worker_processes:
        raise JaxmtError(
            "`callbacks` can't reach worker processes. "
            "Leave out `callbacks`, or leave out `gpus` and `workers`."
        )


def _checked_plan(study: StudyLike, out: FilePath, overrides: Overrides) -> tuple[Plan, Path]:
    """Return the study's plan and its folder, which must hold this study or nothing."""
    loaded = load_study(study, overrides)
    folder = output_path(out)
    _require_study_folder(folder)
    plan = Plan(loaded, folder)
    _require_same_study(loaded, plan.jobs, folder)
    return plan, folder


def _require_study_folder(folder: Path) -> None:
    if not folder.exists() or is_study(folder):
        return
    has_visible_files = any(folder.glob("[!.]*"))
    if folder.is_file() or has_visible_files:
        raise JaxmtError(
            f"{folder} exists and is not a jaxmt study. Give `out` (--out) a new or empty folder."
        )


def _require_same_study(study: Study, jobs: Sequence[Job], folder: Path) -> None:
    """Refuse a folder with another title and none of these runs. Any other edit is allowed."""
    if not (folder / RESULTS).exists():
        return
    title = load_results(folder).title
    if title != study.title and not any(job.record for job in jobs):
        raise JaxmtError(
            f"{folder} holds the results of another study, '{title}'. "
            "Give `out` (--out) a new folder."
        )


def _write_study_file(study: Study, folder: Path) -> None:
    """Write the resolved study, which also marks the folder as a study's."""
    storage.write_text(folder / RESOLVED_STUDY, dump_yaml(study.as_file()))
