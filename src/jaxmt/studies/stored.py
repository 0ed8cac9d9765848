"""A study's files: what each must hold, and how results are replaced without being lost."""

import logging
import math
import shutil
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, Strict, model_validator

from jaxmt.config import Config
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.groups import Difference
from jaxmt.migration.study_folders import upgraded_job_result
from jaxmt.migration.study_results import RESULTS_FORMAT, retested_results
from jaxmt.runs.outputs import REPORT_FILES, RESULTS, next_earlier
from jaxmt.runs.run import Run
from jaxmt.system import storage
from jaxmt.system.fingerprint import Fingerprints

log = logging.getLogger(__name__)

EXAMPLES = "examples.json"
RECORD = "variant.json"
CURVE_POINTS = 60
_FROM_INFO = "parameters", "tokens", "seconds", "step", "params_sha256", "precision", "in_force"
_OF_ONE_SET = "as_given", "no_unk_bleu", "character_perplexity", "split_lines"
RUN_FACTS = *_FROM_INFO, "tokenizer_sha256", "train_sha256", "environment", "curves"

Record = dict[str, Any]
Number = Annotated[float, Strict()]


class _Trained(BaseModel):
    parameters: Number
    tokens: Number
    seconds: Number
    params_sha256: str
    tokenizer_sha256: str
    train_sha256: str
    precision: str
    environment: Record
    curves: dict[str, dict[str, list[Number]]]


class _Run(_Trained):
    bleu: Number
    chrf: Number
    perplexity: Number
    signature: str
    chrf_signature: str


class _Evaluation(BaseModel):
    translations: list[str]
    bleu: Number
    chrf: Number
    perplexity: Number
    code: Fingerprints
    log_probs: list[Number] | None = None
    tokens: list[int] | None = None


class _JobResult(_Trained):
    evaluations: dict[str, _Evaluation]


class Borrowed(BaseModel):
    """What a variant took from other runs, so that the study outlives them."""

    paths: list[str]
    settings: str
    params_sha256: str | None


class Trained(BaseModel):
    """What the runs in a variant's folder are trained with."""

    training: str
    computation: Fingerprints
    borrowed: Borrowed | None = None
    first_key: str | None = None
    """The key of any translations that the folder's results hold without one."""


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


def read_records(runs: Path) -> dict[Path, Record | None]:
    """Return the stored record of each variant's folder, or None for one without."""
    folders = sorted(path for path in runs.glob("*") if path.is_dir())
    return {
        x: storage.read_json(x / RECORD, Trained) if (x / RECORD).exists() else None
        for x in folders
    }


def read_job_result(path: Path, config: Config, first_key: str | None = None) -> Record:
    remedy = "Delete it: the study then writes it again from the run beside it."
    stored = storage.read_json(path, _Trained, remedy)
    try:
        result = upgraded_job_result(stored, first_key)
        _JobResult.model_validate(result)
    except (ValueError, TypeError, AttributeError):
        raise JaxmtError(f"{path} is damaged. {remedy}") from None
    return result


def record_run(run: Run) -> Record:
    """All that a study needs of a run, besides its translations."""
    info = dict(run.info())
    metrics = run.metrics()
    training = [row for row in metrics if "loss" in row]
    stride = math.ceil(len(training) / CURVE_POINTS) or 1
    return {
        **{key: info[key] for key in _FROM_INFO},
        "tokenizer_sha256": run.manifest.tokenizer_sha256,
        "train_sha256": run.manifest.data_sha256["train"],
        "environment": run.manifest.launches[-1].environment,
        "curves": {
            "loss": _curve(training[::-stride][::-1], "loss"),
            "valid_bleu": _curve([row for row in metrics if "valid_bleu" in row], "valid_bleu"),
        },
    }


def _curve(rows: list[Record], key: str) -> dict[str, list[float]]:
    columns = {"tokens": "tokens", "seconds": "seconds", "value": key}
    return {name: [round(row[column], 3) for row in rows] for name, column in columns.items()}


def read_examples(folder: Path) -> Record:
    path, remedy = (
        folder / EXAMPLES,
        "Delete it, or run the study again with `train=False` (--no-train).",
    )
    return storage.read_json(path, dict[str, list[Record]], remedy) if path.exists() else {}


def read_results(folder: Path) -> Record:
    path, remedy = folder / RESULTS, "Restore it from a copy, or delete it and run the study again."
    if not path.is_file():
        raise JaxmtError(
            f"{folder} has no {RESULTS} from `jaxmt study`. Run the study into it first."
        )
    if storage.read_json(path, _Format, remedy)["jaxmt_results"] > RESULTS_FORMAT:
        raise JaxmtError(f"{path} was written by a newer jaxmt. Upgrade to open it.")
    return retested_results(storage.read_json(path, _Results, remedy))


def on_each_set(results: Record) -> dict[str, Record]:
    """The results as they would be with each test set by itself."""
    views = {results["scored_on"]: results}
    for name, scores in results["tests"].items():
        views[name] = results | scores
        for key in "variants", "runs":
            # The other set's own keys must not show through where this one lacks them.
            shared = (
                {k: x for k, x in row.items() if k not in _OF_ONE_SET} for row in results[key]
            )
            views[name][key] = [row | own for row, own in zip(shared, scores[key], strict=True)]
    return views


def write_results(folder: Path, results: Record, examples: Record) -> None:
    """A report with a finished run that the new one lacks is first copied aside, whole."""
    if (folder / RESULTS).exists() and not finished_runs(read_results(folder)) <= finished_runs(
        results
    ):
        with storage.staged(kept := next_earlier(folder)) as scratch:
            scratch.mkdir()
            for path in (folder / name for name in REPORT_FILES if (folder / name).exists()):
                (shutil.copytree if path.is_dir() else shutil.copy)(path, scratch / path.name)
        log.warning(
            f"The earlier results hold runs that this study lacks. They are kept in {kept}."
        )
    storage.write_json(folder / RESULTS, results)
    storage.write_json(folder / EXAMPLES, examples)


def finished_runs(results: Record) -> set[tuple[str, float, float]]:
    runs = (
        run
        for view in on_each_set(results).values()
        for run in view["runs"]
        if run["status"] == "done"
    )
    return {(run["params_sha256"], run["bleu"], run["chrf"]) for run in runs}
