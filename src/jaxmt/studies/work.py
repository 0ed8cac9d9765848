"""The three kinds of work: to train, to translate, and to score. A worker can do any of them."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxmt.config import Config
from jaxmt.config.data import DataConfig, config_key
from jaxmt.data.corpus import Corpus
from jaxmt.errors import Diverged, JaxmtError
from jaxmt.evaluation.scores import values_of
from jaxmt.inference.scoring import evaluate_set
from jaxmt.inference.translator import Translator
from jaxmt.lifecycle.callbacks import Callback
from jaxmt.lifecycle.generated_text import GeneratedText
from jaxmt.lifecycle.test_scores import is_scored, keep_scores
from jaxmt.lifecycle.train import train_run
from jaxmt.lifecycle.warm_start import start_of
from jaxmt.runs import selection
from jaxmt.runs.outputs import CONFIG, next_earlier
from jaxmt.runs.run import Run
from jaxmt.studies.identity import short_hash, weights_of
from jaxmt.studies.results import Status
from jaxmt.studies.stored import (
    Evaluation,
    RunRecord,
    custom_count_keys,
    read_run_record,
    record_run,
    stamp_of,
)
from jaxmt.system import storage
from jaxmt.system.fingerprint import Fingerprints, first_changed
from jaxmt.system.locks import locked

log = logging.getLogger(__name__)

OpenCorpus = Callable[[DataConfig], Corpus]


@dataclass(frozen=True)
class Work(ABC):
    """This is what a job does. Its folder's name holds the hash of its inputs."""

    folder: Path

    def beside(self, suffix: str) -> Path:
        """Return a file that lies beside the folder, and so outlives it."""
        return self.folder.with_suffix(suffix)

    def record(self) -> RunRecord | None:
        """Read the record of the model that this work trains or scores, if there is one."""
        return None

    def status(self, record: RunRecord | None) -> Status:
        """Say how far the work has come, given its `record`."""
        if self._is_done(record):
            return "done"
        if self.beside(".error").exists():
            return "failed"
        if record:
            return "unscored"
        return "interrupted" if self.folder.exists() else "missing"

    def attempt(self, corpus_of: OpenCorpus, callbacks: Sequence[Callback] = ()) -> None:
        """Do what is left. A failure is written down and not raised, so that the study goes on."""
        with storage.writing(self.folder.parent):
            self.folder.parent.mkdir(parents=True, exist_ok=True)
        with locked(self.folder.with_name(f".{self.folder.name}.lock")):
            self.beside(".error").unlink(missing_ok=True)
            try:
                self.run(corpus_of, callbacks)
            except Exception as error:
                is_expected = isinstance(error, JaxmtError)
                message = str(error) if is_expected else f"{type(error).__name__}: {error}"
                log.error(f"Failed: {message}", exc_info=not is_expected)
                mark = Diverged.MARK if isinstance(error, Diverged) else ""
                storage.write_text(self.beside(".error"), mark + message)

    @abstractmethod
    def run(self, corpus_of: OpenCorpus, callbacks: Sequence[Callback]) -> None:
        """Do what is left of the work."""

    @abstractmethod
    def _is_done(self, record: RunRecord | None) -> bool: ...


@dataclass(frozen=True)
class Train(Work):
    """This trains one run, which several variants may share."""

    config: Config
    data_sha256: dict[str, str]
    """These are the hashes of the text that it was planned with. It runs on no other."""
    start_sha256: tuple[str | None, str]
    """These are those of the weights and the tokenizer that it was planned to start from."""
    parent: "Train | None"
    first_key: str | None

    @property
    def has_run(self) -> bool:
        """Return whether the run has been started, and not been deleted."""
        return (self.folder / CONFIG).exists()

    def record(self) -> RunRecord | None:
        """Read the record of the finished training, if there is one."""
        return read_run_record(self.folder, self.first_key)

    def _is_done(self, record: RunRecord | None) -> bool:
        return record is not None

    def run(self, corpus_of: OpenCorpus, callbacks: Sequence[Callback]) -> None:
        """Train to the end, and record the result beside the run."""
        corpus = corpus_of(self.config.data)
        self.require_planned_data(corpus)
        if not self.has_run:
            if self.parent:
                self.parent.restore(corpus_of, callbacks)
            self._require_planned_start(corpus)
        run = train_run(self._as_begun(), self.folder, corpus, callbacks=callbacks, test=False)

        record = record_run(run)
        earlier = self.record()
        if earlier and earlier.params_sha256 == record.params_sha256:
            return
        if earlier:
            kept = next_earlier(self.folder.parent) / self.beside(".json").name
            storage.write_json(kept, earlier.model_dump())
            log.warning(
                "The run was deleted, and trained again to other bits. "
                f"Its earlier result is kept in {kept}."
            )
        self.beside(".maps").unlink(missing_ok=True)
        storage.write_json(self.beside(".json"), record.model_dump())

    def restore(self, corpus_of: OpenCorpus, callbacks: Sequence[Callback]) -> None:
        """Train the run again if other work needs its weights, and they have been deleted."""
        with locked(self.folder.with_name(f".{self.folder.name}.lock")):
            if not self.has_finished_run():
                log.info(f"{self.folder} has been deleted, so it is trained again.")
                self.run(corpus_of, callbacks)

    def has_finished_run(self) -> bool:
        """Return whether the run's final weights are there."""
        if not self.has_run:
            return False
        run = Run(self.folder)
        return bool(run.checkpoints.steps()) and run.is_finished(run.progress())

    def keeps(self, weights: str) -> bool:
        """Return whether the run has these weights, or can still come to have them."""
        if not self.has_run or not Run(self.folder).checkpoints.steps():
            return True
        run = Run(self.folder)
        try:
            return not selection.missing_steps(run, weights)
        except JaxmtError:
            return weights == weights_of(run.config) or not weights.startswith("best")

    def require_planned_data(self, corpus: Corpus) -> None:
        """Refuse a corpus whose text has changed since the job was planned."""
        found = corpus.content_sha256
        changed = [split for split, planned in self.data_sha256.items() if found[split] != planned]
        if changed:
            keys = " and ".join(map(config_key, changed))
            raise JaxmtError(
                f"The text of {keys} has changed since the study was started. "
                "Restore it, or run the study again to plan it for the new text."
            )

    def _require_planned_start(self, corpus: Corpus) -> None:
        borrows = self.config.train.init_from or self.config.tokenizer.pinned
        if borrows and start_of(self.config, corpus).sha256() != self.start_sha256:
            raise JaxmtError(
                "The weights of train.init_from, or the tokenizer, have changed since the study "
                "was started. Restore them, or run the study again to plan it for the new ones."
            )

    def _as_begun(self) -> Config:
        """Return the config with the way of choosing weights that its run began with."""
        config = self.config
        if not self.has_run:
            return config
        begun = Run(self.folder).config.train
        selecting = begun.model_dump(include={"average_last", "select_by"})
        keep = tuple(dict.fromkeys([*begun.keep, *config.train.keep]))
        train = config.train.model_copy(update={**selecting, "keep": keep})
        resumed = config.model_copy(update={"train": train})
        if weights_of(resumed) == weights_of(config):
            return resumed
        decode = config.decode.model_copy(update={"weights": weights_of(config)})
        return resumed.model_copy(update={"decode": decode})


@dataclass(frozen=True)
class Translate(Work):
    """This has a teacher write one side of a training source."""

    text: GeneratedText
    teacher: Train | None
    """This is None for a run outside the study."""

    def _is_done(self, record: RunRecord | None) -> bool:
        return self.text.file.exists()

    def run(self, corpus_of: OpenCorpus, callbacks: Sequence[Callback]) -> None:
        """Translate the lines that are left. A deleted teacher is first trained again."""
        if self.teacher and not self.text.file.exists():
            planned = self.teacher.record()
            self.teacher.restore(corpus_of, callbacks)
            _require_same_weights(planned, self.teacher.record())
        self.text.write()


@dataclass(frozen=True)
class Score(Work):
    """This translates the test sets with one run, which it first trains, or with an ensemble."""

    trainings: tuple[Train, ...]
    config: Config
    """This is the variant's own config, which differs from the run's if that is shared."""
    keys: dict[str, str]
    """This has the `evaluation_key` of each set to translate."""
    code: Fingerprints

    def record(self) -> RunRecord | None:
        """Read the record that holds the model's translations, if there is one."""
        return read_run_record(self.folder, self.trainings[0].first_key)

    def evaluations(self, record: RunRecord | None) -> dict[str, Evaluation]:
        """Return the output on each set that need not be translated again.

        An upgrade must not cost a training, so an earlier release's output stands if its run is
        deleted. The tables then say so.
        """
        stored = record.evaluations if record else {}
        current = {}
        for name, key in self.keys.items():
            if key in stored:
                stands = stored[key].is_migrated and not self.trainings[0].has_run
                if stands or not first_changed(stored[key].code, self.code):
                    current[name] = stored[key]
        return current

    def _is_done(self, record: RunRecord | None) -> bool:
        return record is not None and self.evaluations(record).keys() == self.keys.keys()

    def run(self, corpus_of: OpenCorpus, callbacks: Sequence[Callback]) -> None:
        """Translate each set that lacks a current translation, and record it at once."""
        if self._is_done(self.record()):  # Another process has done it meanwhile.
            return
        record = self._trained(corpus_of, callbacks)
        corpus = corpus_of(self.config.data)
        folders = [training.folder for training in self.trainings]
        translator = Translator.load(folders, weights_of(self.config))
        translator = translator.with_settings(self.config.decode)
        current = self.evaluations(record)
        for name, key in self.keys.items():
            if name in current:
                continue
            if key in record.evaluations:  # The maps show the translations that are replaced.
                self.beside(".maps").unlink(missing_ok=True)
            record.evaluations[key] = self._evaluate(translator, corpus, name)
            storage.write_json(self.beside(".json"), record.model_dump())

    def _trained(self, corpus_of: OpenCorpus, callbacks: Sequence[Callback]) -> RunRecord:
        """Make sure that the weights are there, and return the record to add the output to."""
        if len(self.trainings) == 1:
            self.trainings[0].run(corpus_of, callbacks)
            record = self.record()
            assert record
            return record
        members = []
        for training in self.trainings:
            planned = training.record()
            training.restore(corpus_of, callbacks)
            members.append(_require_same_weights(planned, training.record()))
        self.trainings[0].require_planned_data(corpus_of(self.config.data))
        return self.record() or _ensemble_record(members, self.folder)

    def _evaluate(self, translator: Translator, corpus: Corpus, name: str) -> Evaluation:
        held = corpus.eval_sets[name]
        log.info(f"Translating the {len(held.pairs):,} sentences of {name}")
        found = evaluate_set(translator, held)
        if name != "valid" and len(self.trainings) == 1:
            run = Run(self.folder)
            if _decodes_alike(run.config, self.config) and not is_scored(run, name, held):
                keep_scores(run, corpus, name, found)
        count_keys = custom_count_keys(self.config.decode.metrics, held)
        return Evaluation(
            translations=found.translations,
            perplexity=found.scores["perplexity"],
            code=self.code,
            log_probs=[forced.log_prob for forced in found.forced],
            tokens=[forced.tokens for forced in found.forced],
            split_lines=found.scores["split_lines"],
            no_unk=values_of(found.scores.get("no_unk") or {}),
            custom_counts={key: found.counts[x].tolist() for x, key in count_keys.items()},
        )


def _decodes_alike(first: Config, second: Config) -> bool:
    settings = [config.decode.model_dump(exclude={"weights"}) for config in (first, second)]
    return settings[0] == settings[1] and weights_of(first) == weights_of(second)


def _require_same_weights(planned: RunRecord | None, found: RunRecord | None) -> RunRecord:
    if not (planned and found and planned.params_sha256 == found.params_sha256):
        raise JaxmtError("A run that it needs was trained to other bits. Run the study again.")
    return found


def _ensemble_record(members: Sequence[RunRecord], folder: Path) -> RunRecord:
    """Return a record with the members' summed costs."""
    update: dict[str, object] = {
        "parameters": sum(member.parameters for member in members),
        "tokens": sum(member.tokens for member in members),
        "seconds": sum(member.seconds for member in members),
        "params_sha256": short_hash([member.params_sha256 for member in members]),
        "curves": {},
        "evaluations": {},
        "stamp": stamp_of(folder),
    }
    return members[0].model_copy(update=update)
