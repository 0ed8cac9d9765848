"""A job: one variant with one seed, trained if need be and then scored. Several jobs can share a run."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from jaxmt.config import Config
from jaxmt.data.corpus import Corpus
from jaxmt.errors import JaxmtError
from jaxmt.inference.scoring import translate_and_score
from jaxmt.inference.translator import Translator
from jaxmt.runs.outputs import CONFIG, next_earlier
from jaxmt.runs.run import Run
from jaxmt.studies.identity import weights_of
from jaxmt.studies.stored import Record, read_job_result, record_run
from jaxmt.system import storage
from jaxmt.system.locks import locked
from jaxmt.training.callbacks import Callback
from jaxmt.training.testing import is_scored, keep_scores
from jaxmt.training.train import train_run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    variant: str
    config: Config
    folder: Path
    training: Config
    """The run's own config, which differs from `config` if the run is shared."""
    keys: dict[str, str]
    """The sets to score, each with its key among the result's evaluations."""
    named_after_it: bool = False
    """Whether the folder's name is this variant's whole identity."""
    trial: dict[str, Any] | None = None
    """The settings that it tries, when tuning."""
    held_up: str | None = None
    """`waiting` for its variant's trials, or `failed` if they all did."""

    def __str__(self) -> str:
        return ", ".join([self.variant, *(f"{key}={x}" for key, x in (self.trial or {}).items())])

    @property
    def result(self) -> Path:
        """Beside the run and not in it, so that the run can be deleted to save space."""
        return self.folder.with_suffix(".json")

    @property
    def failure(self) -> Path:
        return self.folder.with_suffix(".error")

    @property
    def maps(self) -> Path:
        return self.folder.with_suffix(".maps")

    @property
    def status(self) -> str:
        if self.held_up or self.evaluations().keys() == self.keys.keys():
            return self.held_up or "done"
        states = {"failed": self.failure, "unscored": self.result, "interrupted": self.folder}
        return next((state for state, path in states.items() if path.exists()), "missing")

    @property
    def stamp(self) -> str:
        return f"{self.folder.parent.name[-12:]}/{self.folder.name}"

    def record(self) -> Record:
        record = read_job_result(self.result) if self.result.exists() else {}
        if record.get("stamp", self.stamp) != self.stamp:
            raise JaxmtError(
                f"{self.result} is a copy of another run's result, {record['stamp']}, and one run can't count twice. "
                "Delete it, and the study makes the right one."
            )
        return record

    def evaluations(self) -> dict[str, Record]:
        """Those that are made, by set."""
        record = self.record()
        made = {name: each for name, key in self.keys.items() if (each := record.get("evaluations", {}).get(key))}
        if "translations" in record and "test" in self.keys and self.named_after_it:  # all that format 1 kept
            made.setdefault(
                "test", {key: record[key] for key in ("translations", "perplexity", "no_unk_bleu") if key in record}
            )
        return made

    def can_be_scored(self) -> bool:
        """False if its run has pruned the checkpoints that it needs."""
        if self.status == "done" or not (self.folder / CONFIG).exists() or not Run(self.folder).checkpoints.steps():
            return True
        try:
            return not Run(self.folder).lacking(weights_of(self.config))
        except JaxmtError:
            return not weights_of(self.config).startswith("best") or self.named_after_it


def run_job(job: Job, corpus: Corpus, callbacks: Sequence[Callback] = ()) -> None:
    """A failure is recorded and not raised, so that the study goes on."""
    job.folder.parent.mkdir(parents=True, exist_ok=True)
    with locked(job.folder.with_name(f".{job.folder.name}.lock")):
        job.failure.unlink(missing_ok=True)
        try:
            if job.status != "done":
                _score(job, train_run(_as_begun(job), job.folder, corpus, callbacks=callbacks, test=False), corpus)
        except Exception as error:
            expected = isinstance(error, JaxmtError)
            message = str(error) if expected else f"{type(error).__name__}: {error}"
            log.error(f"Failed: {message}", exc_info=not expected)
            storage.write_text(job.failure, message)


def _as_begun(job: Job) -> Config:
    """A run that another variant began keeps that one's way of choosing weights, and names these beside it."""
    config = job.training
    if not (job.folder / CONFIG).exists():
        return config
    begun = Run(job.folder).config.train
    keep = tuple(dict.fromkeys([*begun.keep, *config.train.keep]))
    train = config.train.model_copy(update={**begun.model_dump(include={"average_last", "select_by"}), "keep": keep})
    resumed = config.model_copy(update={"train": train})
    if weights_of(resumed) == weights_of(config):
        return resumed
    return resumed.model_copy(update={"decode": config.decode.model_copy(update={"weights": weights_of(config)})})


def _score(job: Job, run: Run, corpus: Corpus) -> None:
    record, facts = job.record(), record_run(run)
    if record.get("params_sha256", facts["params_sha256"]) != facts["params_sha256"]:
        kept = next_earlier(job.folder.parent) / job.result.name
        storage.write_json(kept, record)
        log.warning(f"The run was deleted, and trained again to other bits. Its earlier result is kept in {kept}.")
        record = {}
        job.maps.unlink(missing_ok=True)
    made = job.evaluations() if record else {}
    record = {**facts, "evaluations": {}, **record, "stamp": job.stamp}
    load, decode = (
        cache(lambda: Translator.load(run, weights_of(job.config))),
        job.config.decode.model_dump(exclude={"weights"}),
    )
    is_runs_own = (decode, weights_of(job.config)) == (
        run.config.decode.model_dump(exclude={"weights"}),
        weights_of(run.config),
    )
    for name in (name for name in job.keys if name not in made):
        held = corpus.held[name]
        log.info(f"Translating the {len(held.pairs):,} sentences of {name}")
        found = translate_and_score(load(), held.sources, held.references, **decode)
        if is_runs_own and name != "valid" and not is_scored(run, name, held):
            keep_scores(run, name, held, found)
        record["evaluations"][job.keys[name]] = {
            **{key: found.scores[key] for key in ("bleu", "chrf", "perplexity")},
            **({"no_unk_bleu": found.scores["no_unk"]["bleu"]} if found.scores.get("no_unk") else {}),
            "translations": found.translations,
            "log_probs": [each.log_prob for each in found.forced],
            "tokens": [each.tokens for each in found.forced],
        }
        storage.write_json(job.result, record)
