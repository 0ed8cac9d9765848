"""A study's files: what each must hold, and how results are replaced without being lost."""

import logging
import math
import shutil
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, Strict, model_validator

from jaxmt.errors import JaxmtError
from jaxmt.evaluation.significance import WIDEST_GAP, Difference, Noise
from jaxmt.runs.outputs import REPORT_FILES, RESULTS, next_earlier
from jaxmt.runs.run import Run
from jaxmt.system import storage

log = logging.getLogger(__name__)

EXAMPLES = "examples.json"
FORMAT = 2
CURVE_POINTS = 60
_FROM_INFO = "parameters", "tokens", "seconds", "step", "params_sha256", "precision", "in_force"
_OF_ONE_SET = "as_given", "no_unk_bleu", "character_perplexity"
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


class _Translated(BaseModel):
    translations: list[str]
    perplexity: Number


class _Evaluation(_Translated):
    bleu: Number
    chrf: Number
    log_probs: list[Number]
    tokens: list[int]


class _JobResult(_Trained):
    stamp: str
    evaluations: dict[str, _Evaluation]


class _JobResultOfFormat1(_Trained, _Translated):
    pass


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
    remedy = "Delete it: the study then writes it again from the run beside it."
    return storage.read_json(path, _JobResult | _JobResultOfFormat1, remedy)


def record_run(run: Run) -> Record:
    """All that a study needs of a run, besides its translations."""
    info, metrics = run.info(), run.metrics()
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
    path, remedy = folder / EXAMPLES, "Delete it, or run the study again with `train=False` (--no-train)."
    return storage.read_json(path, dict[str, list[Record]], remedy) if path.exists() else {}


def read_results(folder: Path) -> Record:
    path, remedy = folder / RESULTS, "Restore it from a copy, or delete it and run the study again."
    if not path.is_file():
        raise JaxmtError(f"{folder} has no {RESULTS} from `jaxmt study`. Run the study into it first.")
    if (version := storage.read_json(path, _Format, remedy)["jaxmt_results"]) > FORMAT:
        raise JaxmtError(f"{path} was written by a newer jaxmt. Upgrade to open it.")
    results = storage.read_json(path, _Results, remedy)
    if version == 1:
        _upgrade(results)
    return {"scored_on": "test", "baseline_settings": {}, "pairs": [], "tests": {}} | results


def _upgrade(results: Record) -> None:
    """Format 1 counted words in any script, let an interval reach past the scores' range, and planned no seeds."""
    results["length_unit"], variants = "words", results["variants"]
    for variant in variants:
        sides = [each for each in variants if each["name"] in (results["baseline"], variant["name"])]
        for measure, versus in variant["versus_baseline"].items():
            if versus["significant"] is False:
                seeds = [(each[measure]["sd"] ** 2, each["runs"]) for each in sides]
                noise = Noise.with_margin(versus["high"] - versus["difference"], seeds, len(variants) - 1)
                versus["seeds_needed"] = noise.seeds_needed(versus["difference"])
            for key in "low", "high", "smallest_detectable":
                versus[key] = min(max(versus[key], -WIDEST_GAP), WIDEST_GAP)


def on_each_set(results: Record) -> dict[str, Record]:
    """The results as they would be with each test set by itself."""
    views = {results["scored_on"]: results}
    for name, scores in results["tests"].items():
        views[name] = results | scores
        for key in "variants", "runs":
            # The other set's own keys must not show through where this one lacks them.
            shared = ({k: x for k, x in row.items() if k not in _OF_ONE_SET} for row in results[key])
            views[name][key] = [row | own for row, own in zip(shared, scores[key], strict=True)]
    return views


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
    runs = (run for view in on_each_set(results).values() for run in view["runs"] if run["status"] == "done")
    return {(run["params_sha256"], run["bleu"], run["chrf"]) for run in runs}
