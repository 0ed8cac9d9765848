"""`jaxmt study` and `jaxmt report`: from a study file to a page with error bars."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from jaxmt import storage
from jaxmt.config.loading import Overrides
from jaxmt.data.text import FilePath
from jaxmt.errors import JaxmtError
from jaxmt.reports import drawing, plots, tables
from jaxmt.reports.maps import draw_maps
from jaxmt.runs.attention import Map
from jaxmt.studies import runner
from jaxmt.studies.alignments import alignment_maps
from jaxmt.studies.plan import Job, plan_jobs
from jaxmt.studies.results import EXAMPLES, FORMAT, RESULTS, Record, analyse
from jaxmt.studies.spec import StudyLike, load_study

log = logging.getLogger(__name__)

PLOTS = {"differences": plots.differences, "learning-curves": plots.learning_curves, "length": plots.bleu_by_length}


@dataclass(frozen=True)
class Report:
    page: Path
    results: Record
    """The content of results.json."""
    examples: list[Record]
    """The sentences on which the variants disagree most."""

    @property
    def runs(self) -> list[Record]:
        """One flat row for each run, for `pandas.DataFrame`."""
        return [{key: x for key, x in run.items() if not isinstance(x, dict)} for run in self.results["runs"]]

    @property
    def variants(self) -> list[Record]:
        """One flat row for each variant, with its difference from the baseline."""
        return tables.variant_rows(self.results)


def plan_study(study: StudyLike, out: FilePath, overrides: Overrides = ()) -> list[Job]:
    """Checks every variant and prepares the shared data. It trains nothing."""
    return plan_jobs(load_study(study, overrides), Path(out).absolute())[0]


def describe_plan(jobs: Sequence[Job]) -> str:
    lines = [f"{i:>4}  {job.status:<12}seed {job.config.seed:<4}{job.variant}" for i, job in enumerate(jobs)]
    return "\n".join([f"{len(jobs)} jobs, {sum(job.status != 'done' for job in jobs)} to run", *lines])


def study_job(study: StudyLike, out: FilePath, index: int, overrides: Overrides = ()) -> Job:
    """Runs one job of the plan, as one task of a job array does. It writes no report."""
    loaded, folder = load_study(study, overrides), Path(out).absolute()
    runner.require_study_folder(folder)
    jobs, _ = plan_jobs(loaded, folder)
    if not 0 <= index < len(jobs):
        raise JaxmtError(f"There is no job {index}. This study's jobs are 0 to {len(jobs) - 1}.")
    if not (folder / runner.RESOLVED).exists():
        runner.mark_study_folder(loaded, folder)
    runner.run_here([jobs[index]])
    return jobs[index]


def study(
    study: StudyLike, out: FilePath, overrides: Overrides = (), gpus: Sequence[int | str] = (), train: bool = True
) -> Report:
    """Runs whatever is missing, and writes the report. With `train=False`, it reports on what there is."""
    loaded, folder = load_study(study, overrides), Path(out).absolute()
    runner.require_study_folder(folder)
    jobs, corpus = plan_jobs(loaded, folder)
    log.info(describe_plan(jobs))
    if not train and not any(job.status == "done" for job in jobs):
        raise JaxmtError(f"No run has finished in {folder}. To rebuild a page from {RESULTS}, use `jaxmt report`.")
    runner.mark_study_folder(loaded, folder)
    if train and gpus:
        runner.run_on_gpus(jobs, folder, gpus)
    elif train:
        runner.run_here(jobs)
    results, examples = analyse(loaded, jobs, corpus)
    storage.write_json(folder / RESULTS, results)
    storage.write_json(folder / EXAMPLES, {"disagreements": examples, "maps": alignment_maps(loaded, jobs, corpus)})
    return report(folder)


def report(out: FilePath) -> Report:
    """Rebuilds the page, tables and figures from results.json and, if it is there, examples.json."""
    folder = Path(out).absolute()
    try:
        results = storage.read_json(folder / RESULTS)
        if results["jaxmt_results"] > FORMAT:
            raise JaxmtError(f"{folder / RESULTS} was written by a newer jaxmt. Upgrade to open it.")
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise JaxmtError(f"{folder} has no {RESULTS} from `jaxmt study`. Run the study into it first.") from None
    examples = storage.read_json(folder / EXAMPLES) if (folder / EXAMPLES).exists() else {}
    for suffix, write in ("csv", tables.comma_separated), ("md", tables.markdown), ("tex", tables.latex):
        storage.write_text(folder / f"table.{suffix}", write(results))
    with drawing.style():
        figures = {name: _write_figure(folder, name, plot(results)) for name, plot in PLOTS.items()}
        for stale in (folder / "figures").glob("alignments-*") if "maps" in examples else ():
            if re.fullmatch(r"alignments-\d+\.(pdf|svg)", stale.name):
                stale.unlink()
        for number, shown in enumerate(examples.get("maps", []), 1):
            figure = draw_maps([Map(**each) for each in shown["maps"]])
            shown["figure"] = _write_figure(folder, f"alignments-{number}", figure)
    page = drawing.render("report.html", results=results, tables=tables, figures=figures, examples=examples)
    storage.write_text(folder / "report.html", page)
    return Report(folder / "report.html", results, examples.get("disagreements", []))


def _write_figure(folder: Path, name: str, figure: Figure | None) -> str | None:
    """Returns it in the form that the page embeds."""
    for file_format in "pdf", "svg":
        path = folder / "figures" / f"{name}.{file_format}"
        if figure:
            storage.write_bytes(path, drawing.figure_bytes(figure, file_format))
        else:
            path.unlink(missing_ok=True)
    return drawing.svg_address(path.read_bytes()) if figure else None
