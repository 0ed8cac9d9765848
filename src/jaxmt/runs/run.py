"""A run folder, opened for reading."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from jaxmt.config.loading import load_stored_config
from jaxmt.config.schema import LAST, STEP_LIST, DecodeConfig, weights_name
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.data.tokenizing.kinds import load_tokenizer, tokenizer_file
from jaxmt.errors import JaxmtError
from jaxmt.migration.run_files import RUN_FORMAT, upgraded_made_with, upgraded_manifest
from jaxmt.models.base import Params, count_params
from jaxmt.runs.bucket import Bucket
from jaxmt.runs.checkpoints import Checkpoints, Progress
from jaxmt.runs.logs import read_metrics, read_steps
from jaxmt.runs.manifest import Finished, Manifest
from jaxmt.runs.outputs import CONFIG, MANIFEST, is_run
from jaxmt.system import storage
from jaxmt.system.storage import FilePath

SEEN = "seen.npy"
TEST, TESTS, SCORES = "test", "tests", "scores.json"


class _Format(BaseModel):
    jaxmt_format: int


class _Scores(BaseModel):
    bleu: float
    chrf: float
    perplexity: float
    signature: str
    chrf_signature: str
    checkpoints: list[int]


class Run:
    def __init__(self, folder: "FilePath | Run") -> None:
        """Of a run at a URL, `folder` is a copy on this machine."""
        self.given: str = folder.given if isinstance(folder, Run) else str(folder)
        folder = folder.folder if isinstance(folder, Run) else folder
        self.folder: Path = (
            Bucket(folder).opened() if storage.is_url(folder) else storage.local_path(folder)
        )
        if not is_run(self.folder) or not (self.folder / CONFIG).is_file():
            raise JaxmtError(
                f"{self.folder} is not a run. Give a folder that `jaxmt train` or `jaxmt import` wrote."
            )
        if _Format(**storage.read_json(self.folder / MANIFEST, _Format)).jaxmt_format > RUN_FORMAT:
            raise JaxmtError(f"{self.folder} was written by a newer jaxmt. Upgrade to open it.")
        stored = storage.read_json(self.folder / MANIFEST, Manifest)
        self.config = load_stored_config(self.folder / CONFIG)
        self.manifest = Manifest(**upgraded_manifest(stored, self.config))
        self.checkpoints = Checkpoints(self.folder / "checkpoints")

    @cached_property
    def tokenizer(self) -> Tokenizer:
        path = self.folder / tokenizer_file(self.config.tokenizer)
        if not path.is_file() or storage.file_sha256(path) != self.manifest.tokenizer_sha256:
            raise JaxmtError(
                f"The tokenizer {path} is missing or fails its checksum. Restore it from a copy."
            )
        return load_tokenizer(self.config.tokenizer, path.read_bytes()).with_tags(
            self.manifest.tags
        )

    @property
    def steps(self) -> int:
        """An imported run's `train` section is for the runs that extend it."""
        return 0 if self.manifest.imported else self.config.train.steps

    def progress(self) -> Progress:
        """Of the latest checkpoint."""
        steps = self.checkpoints.steps()
        if not steps:
            raise JaxmtError(
                f"{self.folder} has no checkpoint yet. Wait for one or, if its training has stopped, "
                "run that command again."
            )
        return self.checkpoints.progress(steps[-1])

    def averaged_steps(self, step: int, count: int | None = None) -> list[int]:
        """The checkpoints that are averaged if training ends at `step`."""
        train = self.config.train
        return [*range(train.checkpoint_every, step, train.checkpoint_every), step][
            -(count or train.average_last) :
        ]

    def needed_steps(self, progress: Progress) -> set[int]:
        """The checkpoints that a run needs in order to continue from `progress` and to finish."""
        return {
            *self.averaged_steps(progress.step),
            *([progress.best.step] if progress.best else []),
        }

    def wanted_steps(self, progress: Progress) -> set[int]:
        """Those that `train.keep` and `decode.weights` ask for besides."""
        wanted = set[int]()
        for name in *self.config.train.keep, self.config.decode.weights:
            with suppress(JaxmtError):  # such as a best that is not known yet
                wanted.update(
                    self.checkpoints.steps() if name == "all" else self.steps_named(name, progress)
                )
        return wanted

    def finished_before(self, progress: Progress) -> Finished | None:
        """While a finished run is being trained further: the model that it had finished."""
        earlier = [each for each in self.manifest.finished if each.step <= progress.step]
        return earlier[-1] if earlier and not self.is_finished(progress) else None

    def weight_steps(self, weights: str | int = "final") -> list[int]:
        """The checkpoints behind a choice of weights."""
        try:
            name = weights_name(weights)
        except ValueError as error:
            raise JaxmtError(f"{error}.") from None
        if name == "final" and (finished := self.finished_before(self.progress())):
            return finished.final
        name = self.config.decode.weights if name == "final" else name
        return self.steps_named(name, Progress() if STEP_LIST.fullmatch(name) else self.progress())

    def steps_named(self, name: str, progress: Progress) -> list[int]:
        """The final weights are the average if one is configured, and else the best."""
        train = self.config.train
        if STEP_LIST.fullmatch(name):
            return sorted({int(step) for step in name.split(",")})
        if last := LAST.fullmatch(name):
            return self.averaged_steps(progress.step, int(last[1]))
        if name == "average" and train.average_last == 1:
            raise JaxmtError(
                "train.average_last is 1. Name what to average, as in last-2 or 80,120."
            )
        if name in ("average", "final") and train.average_last > 1:
            return self.averaged_steps(progress.step)
        if name == "latest" or not progress.best:
            return [progress.step]
        best = (
            progress.best
            if name in ("final", "best", f"best-{train.select_by}")
            else progress.best_by.get(name[5:])
        )
        if not best:
            raise JaxmtError(
                f"{self.folder} knows only its best checkpoint by {train.select_by}. Choose `best`."
            )
        return [best.step]

    def lacking(self, name: str) -> list[int]:
        """The checkpoints behind these weights that have been reached and are not kept."""
        progress, kept = self.progress(), self.checkpoints.steps()
        return [
            step
            for step in self.steps_named(name, progress)
            if step <= progress.step and step not in kept
        ]

    def describe_weights(self, weights: str | int = "final") -> tuple[str, str | None]:
        """Which checkpoints these are and, if they are not what the name suggests, why."""
        steps, train, caveat = self.weight_steps(weights), self.config.train, None
        name = (
            f"step {steps[0]}"
            if len(steps) == 1
            else f"the mean of steps {', '.join(map(str, steps))}"
        )
        last = LAST.fullmatch(self.config.decode.weights if weights == "final" else str(weights))
        if weights not in ("final", "average") and not last:
            return name, None
        progress = self.progress()
        if not self.is_finished(progress):
            caveat = f"training is unfinished, at step {progress.step} of {train.steps}"
            if weights == "final" and (finished := self.finished_before(progress)):
                caveat = (
                    f"this is the model finished at step {finished.step}, since further {caveat}"
                )
        elif last and len(steps) < int(last[1]):
            caveat = f"{last[0]} was asked for, but the run has only {len(steps)} to average"
        elif not last and self.config.decode.weights == "final" and len(steps) < train.average_last:
            caveat = f"train.average_last is {train.average_last}, but the run has only {len(steps)} to average"
        return name, caveat

    def params(self, weights: str | int = "final") -> Params:
        return self.checkpoints.mean_params(
            self.weight_steps(weights), "average" if self.config.train.moving_average else "params"
        )

    def stopped_early(self, progress: Progress) -> bool:
        patience = self.config.train.patience
        return patience is not None and progress.validations_since_best >= patience

    def is_finished(self, progress: Progress) -> bool:
        return progress.validated_step >= self.steps or self.stopped_early(progress)

    def metrics(self) -> list[dict[str, Any]]:
        return read_metrics(self.folder)

    def test_folder(self, name: str = TEST) -> Path:
        return self.folder / TEST if name == TEST else self.folder / TESTS / name

    def test_scores(self, name: str = TEST) -> dict[str, Any] | None:
        """Of `data.test`, or of one of `data.tests`."""
        path, remedy = (
            self.test_folder(name) / SCORES,
            "Delete it, and run the training command to score it again.",
        )
        return storage.read_json(path, _Scores, remedy) if path.exists() else None

    def made_with(self, name: str = TEST) -> dict[str, Any] | None:
        """Return the record of the weights, text, settings and code behind a test set's stored scores."""
        scores = self.test_scores(name)
        return scores and upgraded_made_with(scores, self.config)

    def test_translations(self, name: str = TEST) -> list[str]:
        return self.test_lines("translation", name)

    def test_lines(self, kind: str, name: str = TEST) -> list[str]:
        return (
            (self.test_folder(name) / f"{kind}.txt").read_text("utf-8", "replace").split("\n")[:-1]
        )

    def test_recipe(
        self, steps: list[int], decode: DecodeConfig, texts: Sequence[Sequence[str]]
    ) -> dict[str, Any]:
        """Return all that decides a run's test scores, but for the code. `texts` are sources and references."""
        hashes = [self.checkpoints.progress(step).params_sha256 for step in steps]
        return {
            "weights_sha256": storage.json_sha256(hashes),
            "text_sha256": storage.json_sha256(texts),
            "decode": decode.model_dump(
                exclude={"weights", *([] if decode.mask_heads else ["mask_heads"])}
            ),
        }

    def info(self) -> dict[str, Any]:
        """Describe the run as of its latest checkpoint. `reached_step` also counts the updates since then."""
        is_saved = bool(self.checkpoints.steps())
        progress = self.progress() if is_saved else Progress()
        return {
            "step": progress.step,
            "reached_step": max(progress.step, len(read_steps(self.folder))),
            "steps": self.steps,
            "finished": self.is_finished(progress),
            "stopped_early": self.stopped_early(progress),
            "model": self.config.model.kind,
            **self.manifest.model_dump(include={"imported"}, exclude_none=True),
            "parameters": count_params(self.checkpoints.params(progress.step))
            if is_saved
            else None,
            "params_sha256": progress.params_sha256,
            "precision": self.config.train.precision,
            "in_force": self.manifest.launches[-1].in_force,
            "tokens": progress.tokens,
            "seconds": progress.seconds,
            "checkpoints": self.checkpoints.steps(),
            "finished_before": [
                each.model_dump(exclude={"kept"}) for each in self.manifest.finished
            ],
            "pairs": self.manifest.pairs,
            "tags": list(self.manifest.tags.known),
            "best": progress.best and progress.best.model_dump(exclude_none=True),
            "test": self.test_scores(),
            "tests": {name: self.test_scores(name) for name in self.config.data.tests},
        }


def parent_of(init_from: str) -> tuple[Run, str]:
    """Return the run that `train.init_from` names, and which weights: the final ones, or a checkpoint's."""
    path = Path(init_from)
    is_checkpoint = path.parent.name == "checkpoints" and is_run(path.parent.parent)
    return (Run(path.parent.parent), path.name) if is_checkpoint else (Run(path), "final")
