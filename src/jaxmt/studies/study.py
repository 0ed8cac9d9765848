"""From a study file to results.json: the whole study, one job of it, or only its plan."""

import logging
from collections.abc import Sequence
from pathlib import Path

from jaxmt import storage
from jaxmt.config.loading import Overrides, dump_yaml
from jaxmt.data.text import FilePath
from jaxmt.errors import JaxmtError
from jaxmt.studies.alignments import alignment_maps
from jaxmt.studies.plan import Job, describe_plan, plan_jobs
from jaxmt.studies.results import EXAMPLES, RESULTS, analyse
from jaxmt.studies.runner import RESOLVED, run_here, run_on_gpus
from jaxmt.studies.spec import Study, StudyLike, load_study

log = logging.getLogger(__name__)


def plan_study(study: StudyLike, out: FilePath, overrides: Overrides = ()) -> list[Job]:
    """Checks every variant and prepares the shared data. It trains nothing."""
    return plan_jobs(load_study(study, overrides), Path(out).absolute())[0]


def study_job(study: StudyLike, out: FilePath, index: int, overrides: Overrides = ()) -> Job:
    """Runs one job of the plan, as one task of a job array does. It writes no report."""
    loaded, folder = load_study(study, overrides), Path(out).absolute()
    _require_study_folder(folder)
    jobs, _ = plan_jobs(loaded, folder)
    if not 0 <= index < len(jobs):
        raise JaxmtError(f"There is no job {index}. This study's jobs are 0 to {len(jobs) - 1}.")
    if not (folder / RESOLVED).exists():
        _mark_study_folder(loaded, folder)
    run_here([jobs[index]])
    return jobs[index]


def run_study(study: StudyLike, out: FilePath, overrides: Overrides, gpus: Sequence[int | str], train: bool) -> None:
    """Runs whatever is missing, if `train`, and writes the results and examples of the runs that have finished."""
    loaded, folder = load_study(study, overrides), Path(out).absolute()
    _require_study_folder(folder)
    jobs, corpus = plan_jobs(loaded, folder)
    log.info(describe_plan(jobs))
    if not train and not any(job.status == "done" for job in jobs):
        raise JaxmtError(f"No run has finished in {folder}. To rebuild a page from {RESULTS}, use `jaxmt report`.")
    _mark_study_folder(loaded, folder)
    if train and gpus:
        run_on_gpus(jobs, folder, gpus)
    elif train:
        run_here(jobs)
    results, examples = analyse(loaded, jobs, corpus)
    storage.write_json(folder / RESULTS, results)
    storage.write_json(folder / EXAMPLES, {"disagreements": examples, "maps": alignment_maps(loaded, jobs, corpus)})


def _require_study_folder(out: Path) -> None:
    if not out.exists() or (out / RESOLVED).exists():
        return
    if (out / RESULTS).is_file() and b'"jaxmt_results"' in (out / RESULTS).read_bytes():
        return
    if out.is_file() or any(not path.name.startswith(".") for path in out.iterdir()):
        raise JaxmtError(f"{out} exists and is not a jaxmt study. Give --out a new or empty folder.")


def _mark_study_folder(study: Study, out: Path) -> None:
    storage.write_text(out / RESOLVED, dump_yaml(study.as_file()))
