"""A run folder, opened for reading."""

from functools import cached_property
from pathlib import Path
from typing import Any

from jaxmt import storage
from jaxmt.config import load_config
from jaxmt.data.text import FilePath
from jaxmt.data.tokenizer import Tokenizer, load_tokenizer, tokenizer_file
from jaxmt.errors import JaxmtError, suggest
from jaxmt.models.base import Params, count_params
from jaxmt.runs.checkpoints import Checkpoints, Progress
from jaxmt.runs.logs import read_metrics
from jaxmt.runs.manifest import FORMAT, Manifest

MANIFEST = "manifest.json"
CONFIG = "config.yaml"
TEST = "test"
WEIGHTS = ("final", "best", "latest", "average")


def has_manifest(folder: Path) -> bool:
    """Other programs write a manifest.json too."""
    return (folder / MANIFEST).is_file() and b'"jaxmt_format"' in (folder / MANIFEST).read_bytes()


class Run:
    def __init__(self, folder: "FilePath | Run") -> None:
        self.folder: Path = folder.folder if isinstance(folder, Run) else Path(folder).absolute()
        if not has_manifest(self.folder) or not (self.folder / CONFIG).is_file():
            raise JaxmtError(f"{self.folder} is not a run. Give a folder that `jaxmt train --out` wrote.")
        try:
            manifest = storage.read_json(self.folder / MANIFEST)
            if manifest["jaxmt_format"] > FORMAT:
                raise JaxmtError(f"{self.folder} was written by a newer jaxmt. Upgrade to open it.")
            self.manifest = Manifest.model_validate(manifest)
        except ValueError:
            raise JaxmtError(f"{self.folder / MANIFEST} is damaged. Restore it from a copy.") from None
        self.config = load_config(self.folder / CONFIG)
        self.checkpoints = Checkpoints(self.folder / "checkpoints")

    @cached_property
    def tokenizer(self) -> Tokenizer:
        path = self.folder / tokenizer_file(self.config.tokenizer)
        if not path.is_file() or storage.file_sha256(path) != self.manifest.tokenizer_sha256:
            raise JaxmtError(f"The tokenizer {path} is missing or fails its checksum. Restore it from a copy.")
        return load_tokenizer(self.config.tokenizer, path.read_bytes())

    def progress(self) -> Progress:
        """Of the latest checkpoint."""
        steps = self.checkpoints.steps()
        if not steps:
            raise JaxmtError(f"{self.folder} has no checkpoint yet. Run its training command again.")
        return self.checkpoints.progress(steps[-1])

    def averaged_steps(self, step: int) -> list[int]:
        """The checkpoints that are averaged if training ends at `step`."""
        train = self.config.train
        return [*range(train.checkpoint_every, step, train.checkpoint_every), step][-train.average_last :]

    def needed_steps(self, progress: Progress) -> set[int]:
        """The checkpoints that a run needs in order to continue from `progress` and to finish."""
        return {*self.averaged_steps(progress.step), *([progress.best.step] if progress.best else [])}

    def weight_steps(self, weights: str | int = "final") -> list[int]:
        """The checkpoints behind a choice of weights. "final" is "average" if configured, else "best"."""
        if str(weights).isdigit():
            return [int(weights)]
        if weights not in WEIGHTS:
            raise JaxmtError(f"Unknown weights '{weights}'. {suggest(str(weights), WEIGHTS)} Or give a step.")
        progress, averages = self.progress(), self.config.train.average_last > 1
        if weights == "average" and not averages:
            raise JaxmtError("This run kept no checkpoints to average. Train with train.average_last above 1.")
        if weights == "average" or (weights == "final" and averages):
            return self.averaged_steps(progress.step)
        return [progress.best.step if progress.best and weights != "latest" else progress.step]

    def params(self, weights: str | int = "final") -> Params:
        return self.checkpoints.mean_params(self.weight_steps(weights))

    def stopped_early(self, progress: Progress) -> bool:
        patience = self.config.train.patience
        return patience is not None and progress.validations_since_best >= patience

    def is_finished(self, progress: Progress) -> bool:
        return progress.validated_step >= self.config.train.steps or self.stopped_early(progress)

    def metrics(self) -> list[dict[str, Any]]:
        return read_metrics(self.folder)

    def test_scores(self) -> dict[str, Any] | None:
        path = self.folder / TEST / "scores.json"
        return storage.read_json(path) if path.exists() else None

    def info(self) -> dict[str, Any]:
        progress = self.progress()
        return {
            "step": progress.step,
            "steps": self.config.train.steps,
            "finished": self.is_finished(progress),
            "stopped_early": self.stopped_early(progress),
            "model": self.config.model.kind,
            "parameters": count_params(self.checkpoints.params(progress.step)),
            "params_sha256": progress.params_sha256,
            "precision": self.config.train.precision,
            "tokens": progress.tokens,
            "seconds": progress.seconds,
            "checkpoints": self.checkpoints.steps(),
            "best": progress.best and progress.best.model_dump(),
            "test": self.test_scores(),
        }
