"""`jaxmt study` and `jaxmt report`: the whole study, one job of it, or only its plan."""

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
from jaxmt.studies.jobs import Job
from jaxmt.studies.maps import alignment_maps
from jaxmt.studies.plan import Plan, describe_plan
from jaxmt.studies.results import analyse
from jaxmt.studies.runner import run_here, run_study
from jaxmt.studies.spec import Study, StudyLike, load_study
from jaxmt.studies.stored import read_results, write_results
from jaxmt.system import storage
from jaxmt.system.storage import FilePath

log = logging.getLogger(__name__)


def plan_study(study: StudyLike, out: FilePath, overrides: Overrides = ()) -> list[Job]:
    """Checks every variant and prepares the shared data. It trains nothing."""
    return Plan(load_study(study, overrides), output_path(out)).jobs()


def study_job(study: StudyLike, out: FilePath, index: int, overrides: Overrides = ()) -> Job:
    """Runs one job of the plan, as one task of a job array does. It writes no report."""
    plan, folder = _checked_plan(study, out, overrides)
    jobs = plan.jobs()
    if not 0 <= index < len(jobs):
        raise JaxmtError(f"There is no job {index}. This study's jobs are 0 to {len(jobs) - 1}.")
    if (job := jobs[index]).held_up:
        trials = [
            number for number, each in enumerate(jobs) if each.trial and each.variant == job.variant
        ]
        raise JaxmtError(
            f"Job {index} needs its variant's trials, jobs {trials[0]} to {trials[-1]}. Run those first."
        )
    if not (folder / RESOLVED_STUDY).exists():
        _mark_study_folder(plan.study, folder)
    run_here(plan, [job])
    return job


def study(
    study: StudyLike,
    out: FilePath,
    overrides: Overrides = (),
    gpus: Sequence[int | str] = (),
    train: bool = True,
    callbacks: Sequence[Callback] = (),
    workers: int | None = None,
) -> Report:
    """Runs whatever is missing, and writes the report. With `train=False`, it reports on what there is.

    `workers` jobs run side by side: by default one for each of `gpus`, or on a CPU as many as are faster.
    """
    if workers is not None and workers < max(len(gpus), 1):
        raise JaxmtError(
            f"`workers` (--workers) is at least 1, and at least one for each of `gpus`, not {workers}."
        )
    limits.require_within(limits.WORKERS, workers or 0, "The number of workers")
    if callbacks and (gpus or (workers or 1) > 1):
        raise JaxmtError(
            "`callbacks` can't reach worker processes. Leave out those, or `gpus` and `workers`."
        )
    plan, folder = _checked_plan(study, out, overrides)
    log.info(describe_plan(plan.jobs()))
    if not train and not any(job.status == "done" for job in plan.jobs()):
        raise JaxmtError(
            f"No run has finished in {folder}. To rebuild a page from {RESULTS}, use `jaxmt report`."
        )
    _mark_study_folder(plan.study, folder)
    if train:
        run_study(plan, workers, gpus, callbacks)
    results, examples = analyse(plan)
    write_results(folder, results, {"disagreements": examples, "maps": alignment_maps(plan)})
    return write_report(folder)


def report(out: FilePath, columns: Sequence[str] = ()) -> Report:
    """Rebuilds a study's page, tables and figures from results.json and, if it is there, examples.json.

    `columns` chooses those of table.tex, such as `["bleu", "bleu-difference", "parameters"]`.
    """
    return write_report(out, columns)


def _checked_plan(study: StudyLike, out: FilePath, overrides: Overrides) -> tuple[Plan, Path]:
    loaded, folder = load_study(study, overrides), output_path(out)
    _require_study_folder(folder)
    plan = Plan(loaded, folder)
    _require_same_study(loaded, plan.jobs(), folder)
    return plan, folder


def _require_study_folder(out: Path) -> None:
    if out.exists() and not is_study(out) and (out.is_file() or any(out.glob("[!.]*"))):
        raise JaxmtError(
            f"{out} exists and is not a jaxmt study. Give `out` (--out) a new or empty folder."
        )


def _require_same_study(study: Study, jobs: Sequence[Job], out: Path) -> None:
    """A study may be edited in any way, but one with another title and none of the runs is another study."""
    done = [job for job in jobs if job.record()]  # damage shows before training
    if (
        (out / RESULTS).exists()
        and (title := read_results(out)["title"]) != study.title
        and not done
    ):
        raise JaxmtError(
            f"{out} holds the results of another study, '{title}'. Give `out` (--out) a new folder."
        )


def _mark_study_folder(study: Study, out: Path) -> None:
    storage.write_text(out / RESOLVED_STUDY, dump_yaml(study.as_file()))
