"""The records that a study keeps beside its runs, so that the runs can be deleted."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import cast

import numpy as np

from jaxmt.config.schema import DecodeConfig
from jaxmt.data.eval_sets import EvalSet
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.metrics import Scorer
from jaxmt.evaluation.registry import metric_code, metrics_of
from jaxmt.inference.scoring import count_characters
from jaxmt.migration.study_folders import upgraded_run_record
from jaxmt.runs.logs import MetricsRow
from jaxmt.runs.run import Run
from jaxmt.studies.identity import short_hash
from jaxmt.studies.result_files import DAMAGE
from jaxmt.studies.results import Curve, Stored, Training
from jaxmt.system import storage
from jaxmt.system.fingerprint import Fingerprints

RECORD = "variant.json"
CURVE_POINTS = 60


class FolderRecord(Stored):
    """This is variant.json, which says what the runs in its folder are trained with."""

    training: str
    computation: Fingerprints
    is_migrated: bool = False
    """An earlier release began this folder."""
    first_key: str | None = None
    """This is the key of any translations that the folder's records hold without one."""


class Evaluation(Stored):
    """This holds a model's output on one set, from which any metric can be computed."""

    translations: list[str]
    perplexity: float
    code: Fingerprints
    log_probs: list[float] | None = None
    """These are the log-probabilities of the references, whose lengths are in `tokens`."""
    tokens: list[int] | None = None
    split_lines: int = 0
    no_unk: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)
    is_migrated: bool = False
    custom_counts: dict[str, list[list[float]]] = {}  # noqa: RUF012
    """These are the counts of users' metrics, which may be costly, by `custom_count_keys`."""

    def counts(self, held: EvalSet, decode: DecodeConfig) -> dict[str, np.ndarray]:
        """Return each measure's statistics on the set, as [line, count]."""
        counts = {}
        for name, key in custom_count_keys(decode.metrics, held).items():
            if key in self.custom_counts:
                counts[name] = np.array(self.custom_counts[key])
        others = [name for name in decode.metrics if name not in counts]
        counts |= Scorer.of(held, decode.bleu_tokenizer, others).counts(self.translations)
        if self.log_probs is not None and self.tokens is not None:
            characters = [count_characters(line) for line in held.references[0]]
            counts["perplexity"] = np.column_stack([self.log_probs, self.tokens])
            counts["character_perplexity"] = np.column_stack([self.log_probs, characters])
        return counts


class RunRecord(Training):
    """This is seed-N.json: a finished training, and its output by `evaluation_key`."""

    stamp: str
    """This names the run, so that a copy of the file is noticed."""
    evaluations: dict[str, Evaluation] = {}  # noqa: RUF012


def custom_count_keys(metrics: Iterable[str], held: EvalSet) -> dict[str, str]:
    """Return a hash of the code and the references for each user's metric whose code is known."""
    known = {name: code for name, code in metric_code(metrics).items() if code}
    return {name: short_hash([name, code, held.references]) for name, code in known.items()}


def stamp_of(folder: Path) -> str:
    """Return a run's hash and seed, which stay the same if its variant's folder is renamed."""
    return f"{folder.parent.name[-12:]}/{folder.name}"


def read_run_record(folder: Path, first_key: str | None) -> RunRecord | None:
    """Return the record beside a run's folder, or None if the run has not finished."""
    path = folder.with_suffix(".json")
    if not path.exists():
        return None
    remedy = "Delete it: the study then writes it again from the run beside it."
    stored = storage.read_json(path, remedy=remedy)
    try:
        upgraded = upgraded_run_record(stored, first_key)
        record = RunRecord.model_validate({"stamp": stamp_of(folder), **upgraded})
    except DAMAGE:
        raise JaxmtError(f"{path} is damaged. {remedy}") from None
    if record.stamp != stamp_of(folder):
        raise JaxmtError(
            f"{path} is a copy of another run's result, {record.stamp}, and one run can't count "
            "twice. Delete it, and the study makes the right one."
        )
    return record


def record_run(run: Run) -> RunRecord:
    """Return all that a study needs of a finished run, besides its translations."""
    rows = run.metrics()
    steps = [row for row in rows if "loss" in row]
    stride = math.ceil(len(steps) / CURVE_POINTS) or 1
    curves = {"loss": _curve(steps[::-stride][::-1], "loss")}
    for name in metrics_of(run.config):
        curves[f"valid_{name}"] = _curve(rows, f"valid_{name}")
    facts = {
        **run.info(),
        "tokenizer_sha256": run.manifest.tokenizer_sha256,
        "train_sha256": run.manifest.data_sha256["train"],
        "environment": run.manifest.launches[-1].environment,
        "curves": curves,
        "stamp": stamp_of(run.folder),
    }
    return RunRecord.model_validate(facts)


def _curve(rows: list[MetricsRow], key: str) -> Curve:
    points = [cast(dict[str, float], row) for row in rows if key in row]
    return Curve(
        tokens=[point["tokens"] for point in points],
        seconds=[round(point["seconds"], 3) for point in points],
        value=[round(point[key], 3) for point in points],
    )
