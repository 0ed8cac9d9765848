"""`jaxmt study` and `jaxmt report`: the whole study, one job of it, or only its plan."""

import logging
from collections.abc import Sequence
from pathlib import Path

from jaxmt.config.loading import Overrides
from jaxmt.config.yaml import dump_yaml
from jaxmt.errors import JaxmtError
from jaxmt.reports.study import Report, write_report
from jaxmt.runs.outputs import RESOLVED_STUDY, RESULTS, is_study, output_path
from jaxmt.studies.maps import alignment_maps
from jaxmt.studies.plan import Job, describe_plan, plan_jobs
from jaxmt.studies.results import analyse
from jaxmt.studies.runner import run_here, run_on_gpus
from jaxmt.studies.spec import Study, StudyLike, load_study
from jaxmt.studies.stored import read_job_result, read_results, write_results
from jaxmt.system import storage
from jaxmt.system.storage import FilePath
from jaxmt.training.callbacks import Callback

log = logging.getLogger(__name__)


def plan_study(study: StudyLike, out: FilePath, overrides: Overrides = ()) -> list[Job]:
    """Checks every variant and prepares the shared data. It trains nothing."""
    return plan_jobs(load_study(study, overrides), output_path(out))[0]


def study_job(study: StudyLike, out: FilePath, index: int, overrides: Overrides = ()) -> Job:
    """Runs one job of the plan, as one task of a job array does. It writes no report."""
    loaded, folder = load_study(study, overrides), output_path(out)
    _require_study_folder(folder)
    jobs, _ = plan_jobs(loaded, folder)
    _require_same_study(loaded, jobs, folder)
    if not 0 <= index < len(jobs):
        raise JaxmtError(f"There is no job {index}. This study's jobs are 0 to {len(jobs) - 1}.")
    if not (folder / RESOLVED_STUDY).exists():
        _mark_study_folder(loaded, folder)
    run_here([jobs[index]])
    return jobs[index]


def study(
    study: StudyLike,
    out: FilePath,
    overrides: Overrides = (),
    gpus: Sequence[int | str] = (),
    train: bool = True,
    callbacks: Sequence[Callback] = (),
) -> Report:
    """Runs whatever is missing, and writes the report. With `train=False`, it reports on what there is."""
    if callbacks and gpus:
        raise JaxmtError("`callbacks` can't reach the worker processes of `gpus`. Leave out one of the two.")
    loaded, folder = load_study(study, overrides), output_path(out)
    _require_study_folder(folder)
    jobs, corpus = plan_jobs(loaded, folder)
    _require_same_study(loaded, jobs, folder)
    log.info(describe_plan(jobs))
    if not train and not any(job.status == "done" for job in jobs):
        raise JaxmtError(f"No run has finished in {folder}. To rebuild a page from {RESULTS}, use `jaxmt report`.")
    _mark_study_folder(loaded, folder)
    if train and gpus:
        run_on_gpus(jobs, folder, gpus)
    elif train:
        run_here(jobs, callbacks)
    results, examples = analyse(loaded, jobs, corpus)
    write_results(folder, results, {"disagreements": examples, "maps": alignment_maps(loaded, jobs, corpus)})
    return write_report(folder)


def report(out: FilePath) -> Report:
    """Rebuilds a study's page, tables and figures from results.json and, if it is there, examples.json."""
    return write_report(out)


def _require_study_folder(out: Path) -> None:
    if out.exists() and not is_study(out) and (out.is_file() or any(out.glob("[!.]*"))):
        raise JaxmtError(f"{out} exists and is not a jaxmt study. Give `out` (--out) a new or empty folder.")


def _require_same_study(study: Study, jobs: Sequence[Job], out: Path) -> None:
    """A study may be edited in any way, but one with another title and none of the runs is another study."""
    done = [read_job_result(job.result) for job in jobs if job.status == "done"]  # damage shows before training
    if (out / RESULTS).exists() and (title := read_results(out)["title"]) != study.title and not done:
        raise JaxmtError(f"{out} holds the results of another study, '{title}'. Give `out` (--out) a new folder.")


def _mark_study_folder(study: Study, out: Path) -> None:
    storage.write_text(out / RESOLVED_STUDY, dump_yaml(study.as_file()))
