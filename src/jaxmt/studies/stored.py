"""A study's files: what each must hold, and how results are replaced without being lost."""

import logging
import shutil
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, Strict, model_validator

from jaxmt.errors import JaxmtError
from jaxmt.evaluation.significance import WIDEST_GAP, Difference
from jaxmt.runs.outputs import REPORT_FILES, RESULTS, next_earlier
from jaxmt.system import storage

log = logging.getLogger(__name__)

EXAMPLES = "examples.json"
FORMAT = 2

Record = dict[str, Any]
Number = Annotated[float, Strict()]


class _Run(BaseModel):
    bleu: Number
    chrf: Number
    perplexity: Number
    parameters: Number
    tokens: Number
    seconds: Number
    signature: str
    chrf_signature: str
    params_sha256: str
    tokenizer_sha256: str
    train_sha256: str
    precision: str
    environment: Record
    curves: dict[str, dict[str, list[Number]]]


class _JobResult(_Run):
    translations: list[str]


class _Job(BaseModel, extra="allow"):
    variant: str
    seed: int
    status: str

    @model_validator(mode="after")
    def _check(self) -> "_Job":
        if self.status == "done":
            _Run.model_validate(self.model_extra)
        return self


class _Variant(BaseModel):
    name: str
    changes: Record
    runs: int
    versus_baseline: dict[str, Difference]


class _Format(BaseModel):
    jaxmt_results: Annotated[int, Strict()]


class _Results(BaseModel):
    title: str
    question: str
    baseline: str
    seeds: list[int]
    test_sentences: int
    length_bands: list[Record]
    variants: Annotated[list[_Variant], Field(min_length=1)]
    runs: list[_Job]


def read_job_result(path: Path) -> Record:
    return storage.read_json(path, _JobResult, "Delete it: the study then writes it again from the run beside it.")


def read_examples(folder: Path) -> Record:
    path, remedy = folder / EXAMPLES, "Delete it, or run the study again with `train=False` (--no-train)."
    return storage.read_json(path, dict[str, list[Record]], remedy) if path.exists() else {}


def read_results(folder: Path) -> Record:
    path, remedy = folder / RESULTS, "Restore it from a copy, or delete it and run the study again."
    if not path.is_file():
        raise JaxmtError(f"{folder} has no {RESULTS} from `jaxmt study`. Run the study into it first.")
    if (version := storage.read_json(path, _Format, remedy)["jaxmt_results"]) > FORMAT:
        raise JaxmtError(f"{path} was written by a newer jaxmt. Upgrade to open it.")
    results = storage.read_json(path, _Results, remedy)
    if version == 1:  # it counted words in any script, and let an interval reach past the scores' range
        results["length_unit"] = "words"
        for versus in (each for variant in results["variants"] for each in variant["versus_baseline"].values()):
            for key in "low", "high", "smallest_detectable":
                versus[key] = min(max(versus[key], -WIDEST_GAP), WIDEST_GAP)
    return results


def write_results(folder: Path, results: Record, examples: Record) -> None:
    """A report with a finished run that the new one lacks is first copied aside, whole."""
    if (folder / RESULTS).exists() and not finished_runs(read_results(folder)) <= finished_runs(results):
        with storage.staged(kept := next_earlier(folder)) as scratch:
            scratch.mkdir()
            for path in (folder / name for name in REPORT_FILES if (folder / name).exists()):
                (shutil.copytree if path.is_dir() else shutil.copy)(path, scratch / path.name)
        log.warning(f"The earlier results hold runs that this study lacks. They are kept in {kept}.")
    storage.write_json(folder / RESULTS, results)
    storage.write_json(folder / EXAMPLES, examples)


def finished_runs(results: Record) -> set[tuple[str, float, float]]:
    return {(run["params_sha256"], run["bleu"], run["chrf"]) for run in results["runs"] if run["status"] == "done"}
