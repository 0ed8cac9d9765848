"""A job: one variant with one seed, trained if need be and then scored.

Several jobs can share a run.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from jaxmt.config import Config
from jaxmt.config.data import DataConfig, config_key
from jaxmt.data.corpus import Corpus
from jaxmt.errors import Diverged, JaxmtError
from jaxmt.evaluation.groups import has_diverged
from jaxmt.inference.scoring import translate_and_score
from jaxmt.inference.translator import Translator
from jaxmt.lifecycle.callbacks import Callback
from jaxmt.lifecycle.test_scores import is_scored, keep_scores
from jaxmt.lifecycle.train import train_run
from jaxmt.lifecycle.warm_start import start_of
from jaxmt.migration.study_folders import upgraded_error
from jaxmt.runs import selection
from jaxmt.runs.outputs import CONFIG, next_earlier
from jaxmt.runs.run import Run
from jaxmt.studies.identity import weights_of
from jaxmt.studies.stored import Record, read_job_result, record_run
from jaxmt.system import storage
from jaxmt.system.fingerprint import Fingerprint, Fingerprints, first_changed
from jaxmt.system.locks import locked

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
    data_sha256: dict[str, str]
    """The hashes of the text that the study was planned with. The job runs on no other."""
    start_sha256: tuple[str | None, str]
    """Those of the weights and the tokenizer that it was planned to start from."""
    code: Fingerprints
    """The code that translates and scores. Translations that other code made are made again."""
    first_key: str | None = None
    """The key of any translations that its result holds without one."""
    trial: dict[str, Any] | None = None
    """The settings that it tries, when tuning."""
    held_up: str | None = None
    """`waiting` for its variant's trials, or `failed` if they give no choice."""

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
        record = (
            read_job_result(self.result, self.config, self.first_key)
            if self.result.exists()
            else {}
        )
        if record.get("stamp", self.stamp) != self.stamp:
            raise JaxmtError(
                f"{self.result} is a copy of another run's result, {record['stamp']}, "
                "and one run can't count twice. "
                "Delete it, and the study makes the right one."
            )
        return record

    def stored_evaluations(self) -> dict[str, Record]:
        """Return the stored translations and scores by set, whatever code made them."""
        stored = self.record().get("evaluations", {})
        return {name: stored[key] for name, key in self.keys.items() if key in stored}

    def evaluations(self) -> dict[str, Record]:
        """Return those that need not be made again.

        An upgrade must not cost a training, so those of an earlier release stand if their run is
        deleted. The tables then say so.
        """
        is_deleted = not (self.folder / CONFIG).exists()
        return {
            name: made
            for name, made in self.stored_evaluations().items()
            if not self.has_other_code(made) or (is_deleted and made.get("is_migrated"))
        }

    def has_other_code(self, evaluation: Record) -> bool:
        recorded = {name: Fingerprint(**each) for name, each in evaluation["code"].items()}
        return first_changed(recorded, self.code) is not None

    @property
    def has_diverged(self) -> bool:
        """Whether its loss was not finite, or its finished model is far worse than guessing."""
        if self.held_up:
            return False
        if self.status == "done":
            return all(has_diverged(made["perplexity"]) for made in self.evaluations().values())
        return self.status == "failed" and self.error.startswith(Diverged.MARK)

    @property
    def error(self) -> str:
        """The message of a job that has failed."""
        return upgraded_error(self.failure.read_text("utf-8", "replace"))

    def can_be_scored(self) -> bool:
        """False if its run has pruned the checkpoints that it needs."""
        if (
            self.status == "done"
            or not (self.folder / CONFIG).exists()
            or not Run(self.folder).checkpoints.steps()
        ):
            return True
        weights = weights_of(self.config)
        try:
            return not selection.missing_steps(Run(self.folder), weights)
        except JaxmtError:
            return weights == weights_of(Run(self.folder).config) or not weights.startswith("best")


def run_job(
    job: Job, corpus_of: Callable[[DataConfig], Corpus], callbacks: Sequence[Callback] = ()
) -> None:
    """A failure is recorded and not raised, so that the study goes on."""
    with storage.writing(job.folder.parent):
        job.folder.parent.mkdir(parents=True, exist_ok=True)
    with locked(job.folder.with_name(f".{job.folder.name}.lock")):
        job.failure.unlink(missing_ok=True)
        try:
            if job.status != "done":
                corpus = corpus_of(job.config.data)
                _require_planned_data(job, corpus)
                _require_planned_start(job, corpus)
                _score(
                    job,
                    train_run(_as_begun(job), job.folder, corpus, callbacks=callbacks, test=False),
                    corpus,
                )
        except Exception as error:
            expected = isinstance(error, JaxmtError)
            message = str(error) if expected else f"{type(error).__name__}: {error}"
            log.error(f"Failed: {message}", exc_info=not expected)
            storage.write_text(
                job.failure, Diverged.MARK + message if isinstance(error, Diverged) else message
            )


def _require_planned_data(job: Job, corpus: Corpus) -> None:
    found = corpus.content_sha256
    differing = [
        config_key(split) for split, planned in job.data_sha256.items() if found[split] != planned
    ]
    if differing:
        raise JaxmtError(
            f"The text of {' and '.join(differing)} has changed since the study was started. "
            "Restore it, or run the study again to plan it for the new text."
        )


def _require_planned_start(job: Job, corpus: Corpus) -> None:
    config = job.config
    borrowed = config.train.init_from or config.tokenizer.pinned
    if (
        borrowed
        and not (job.folder / CONFIG).exists()
        and start_of(config, corpus).sha256() != job.start_sha256
    ):
        raise JaxmtError(
            "The weights of train.init_from, or the tokenizer, "
            "have changed since the study was started. "
            "Restore them, or run the study again to plan it for the new ones."
        )


def _as_begun(job: Job) -> Config:
    """A run that another variant began keeps that one's way of choosing weights, and names these
    beside it."""
    config = job.training
    if not (job.folder / CONFIG).exists():
        return config
    begun = Run(job.folder).config.train
    keep = tuple(dict.fromkeys([*begun.keep, *config.train.keep]))
    train = config.train.model_copy(
        update={**begun.model_dump(include={"average_last", "select_by"}), "keep": keep}
    )
    resumed = config.model_copy(update={"train": train})
    if weights_of(resumed) == weights_of(config):
        return resumed
    return resumed.model_copy(
        update={"decode": config.decode.model_copy(update={"weights": weights_of(config)})}
    )


def _score(job: Job, run: Run, corpus: Corpus) -> None:
    record, facts = job.record(), record_run(run)
    if record.get("params_sha256", facts["params_sha256"]) != facts["params_sha256"]:
        kept = next_earlier(job.folder.parent) / job.result.name
        storage.write_json(kept, record)
        log.warning(
            "The run was deleted, and trained again to other bits. "
            f"Its earlier result is kept in {kept}."
        )
        record = {}
        job.maps.unlink(missing_ok=True)
    made = job.evaluations() if record else {}
    if (
        record and made.keys() != job.stored_evaluations().keys()
    ):  # the maps show the translations that are replaced
        job.maps.unlink(missing_ok=True)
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
        held = corpus.eval_sets[name]
        log.info(f"Translating the {len(held.pairs):,} sentences of {name}")
        found = translate_and_score(load(), held.sources, held.references, **decode)
        if is_runs_own and name != "valid" and not is_scored(run, name, held):
            keep_scores(run, corpus, name, found)
        no_unk = found.scores.get("no_unk")
        record["evaluations"][job.keys[name]] = {
            **{key: found.scores[key] for key in ("bleu", "chrf", "perplexity")},
            **({"no_unk_bleu": no_unk["bleu"]} if no_unk else {}),
            "translations": found.translations,
            "split_lines": found.scores["split_lines"],
            "code": {name: each.model_dump() for name, each in job.code.items()},
            "log_probs": [each.log_prob for each in found.forced],
            "tokens": [each.tokens for each in found.forced],
        }
        storage.write_json(job.result, record)
