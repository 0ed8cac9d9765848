"""Reads and writes a study's results, and keeps any that new ones would lose."""

import logging
import shutil
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Strict, TypeAdapter

from jaxmt.errors import JaxmtError
from jaxmt.migration.study_layout import upgraded_examples, upgraded_layout
from jaxmt.runs.outputs import REPORT_FILES, RESULTS, next_earlier
from jaxmt.studies.results import PERPLEXITIES, RESULTS_FORMAT, Examples, JobState, StudyResults
from jaxmt.system import storage

log = logging.getLogger(__name__)

EXAMPLES = "examples.json"
JOBS = "jobs.json"
DAMAGE = (ValueError, LookupError, TypeError, AttributeError)
"""Converting a JSON value of the wrong shape raises one of these."""


class _Format(BaseModel):
    jaxmt_results: Annotated[int, Strict()]


def load_results(path: Path) -> StudyResults:
    """Return the results in a study's folder or in a results.json, of any format so far."""
    file = path if path.is_file() else path / RESULTS
    if not file.is_file():
        raise JaxmtError(
            f"{path} has no {RESULTS} from `jaxmt study`. Run the study into it first."
        )
    remedy = "Restore it from a copy, or delete it and run the study again."
    stored = storage.read_json(file, _Format, remedy)
    if stored["jaxmt_results"] > RESULTS_FORMAT:
        raise JaxmtError(f"{file} was written by a newer jaxmt. Upgrade to open it.")
    try:
        return StudyResults.model_validate(upgraded_layout(stored))
    except DAMAGE:
        raise JaxmtError(f"{file} is damaged. {remedy}") from None


def load_examples(folder: Path) -> Examples | None:
    """Return the sentences of a study's report, or None if it has no examples.json."""
    file = folder / EXAMPLES
    if not file.exists():
        return None
    remedy = "Delete it, or run the study again with `train=False` (--no-train)."
    stored = storage.read_json(file, remedy=remedy)
    try:
        return Examples.model_validate(upgraded_examples(stored))
    except DAMAGE:
        raise JaxmtError(f"{file} is damaged. {remedy}") from None


def load_jobs(folder: Path) -> list[JobState]:
    """Return a study's jobs as they last stood, or none if it has no jobs.json."""
    file = folder / JOBS
    if not file.exists():
        return []
    stored = storage.read_json(file, list[JobState], "Delete it: the study writes it again.")
    return TypeAdapter(list[JobState]).validate_python(stored)


def write_results(folder: Path, results: StudyResults, examples: Examples) -> None:
    """Write the results. A report with a score that they lack is first copied aside, whole."""
    if (folder / RESULTS).exists() and _loses_scores(load_results(folder), results):
        kept = next_earlier(folder)
        with storage.staged(kept) as scratch:
            scratch.mkdir()
            for name in REPORT_FILES:
                if (folder / name).is_dir():
                    shutil.copytree(folder / name, scratch / name)
                elif (folder / name).exists():
                    shutil.copy(folder / name, scratch / name)
        log.warning(
            f"The earlier results hold runs that this study lacks. They are kept in {kept}."
        )
    storage.write_json(folder / RESULTS, results.model_dump())
    storage.write_json(folder / EXAMPLES, examples.model_dump())


def _loses_scores(old: StudyResults, new: StudyResults) -> bool:
    return not _finished_scores(old) <= _finished_scores(new)


def _finished_scores(results: StudyResults) -> set[tuple[str, str, float]]:
    """Return every score of a translation, with its metric and the hash of its run's weights."""
    weights = {(x.variant, x.seed): x.training.params_sha256 for x in results.runs if x.training}
    views = list(results.tests.values())
    for test_set in results.tests.values():
        views += test_set.by_direction.values()
    found = set()
    for view in views:
        for name, variant in view.variants.items():
            for run in variant.runs:
                metrics = run.scores.keys() - PERPLEXITIES.keys()
                found |= {(weights[name, run.seed], key, run.scores[key]) for key in metrics}
    return found
