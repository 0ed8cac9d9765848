"""A run folder, opened for reading."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Final

from pydantic import BaseModel

from jaxmt.config.loading import read_stored_config
from jaxmt.config.schema import Config
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.data.tokenizing.kinds import load_tokenizer, tokenizer_file
from jaxmt.errors import JaxmtError
from jaxmt.migration.run_files import RUN_FORMAT, upgraded_manifest
from jaxmt.runs import selection
from jaxmt.runs.bucket import Bucket
from jaxmt.runs.checkpoints import Checkpoints, Progress
from jaxmt.runs.logs import MetricsRow, read_metrics
from jaxmt.runs.manifest import Manifest
from jaxmt.runs.outputs import CONFIG, MANIFEST, is_run
from jaxmt.runs.scores import Provenance, StoredScores, provenance_of, read_scores
from jaxmt.runs.summary import RunInfo, summarize
from jaxmt.system import hashing, storage
from jaxmt.system.paths import FilePath, is_url, local_path

if TYPE_CHECKING:
    from jaxtyping import PyTree

SEEN = "seen.npy"
TEST = "test"
TESTS = "tests"
SCORES = "scores.json"


class Run:
    """A run folder, opened for reading.

    The config and the manifest are read once. Checkpoints, logs and scores are read on each call,
    so they follow a run in a folder while it trains.

    Args:
        folder: The run's folder or URL, or a `Run` to open again.

    Attributes:
        folder: The absolute path of the folder. For a run at a URL, it is a copy on this machine.
        location: The path or URL, as the caller wrote it.
        config: The run's config.
        manifest: What the run was made from, and on what hardware.
        checkpoints: The checkpoints that the run has kept.

    Raises:
        JaxmtError: If the folder is not a run, is damaged, or was written by a newer jaxmt.
    """

    def __init__(self, folder: "FilePath | Run") -> None:
        self.location: Final[str] = folder.location if isinstance(folder, Run) else str(folder)
        self.folder: Final[Path] = _local_folder(folder)
        _require_readable(self.folder)
        stored_manifest = storage.read_json(self.folder / MANIFEST, Manifest)
        self.config: Final[Config] = self._read_config(self.folder / CONFIG)
        self.manifest: Final = Manifest(**upgraded_manifest(stored_manifest, self.config))
        self.checkpoints: Final = Checkpoints(self.folder / "checkpoints")

    def _read_config(self, path: Path) -> Config:
        return read_stored_config(path)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The run's tokenizer, which is checked against its checksum on first use."""
        path = self.folder / tokenizer_file(self.config.tokenizer)
        if not path.is_file() or hashing.file_sha256(path) != self.manifest.tokenizer_sha256:
            raise JaxmtError(
                f"The tokenizer {path} is missing or fails its checksum. Restore it from a copy."
            )
        tokenizer = load_tokenizer(self.config.tokenizer, path.read_bytes())
        return tokenizer.with_tags(self.manifest.tags)

    @property
    def steps(self) -> int:
        """The number of updates that the run is to make, which is 0 for an imported model."""
        # An imported run's `train` section is for the runs that extend it.
        return 0 if self.manifest.imported else self.config.train.steps

    def info(self) -> RunInfo:
        """Summarise the run as of its latest checkpoint.

        Returns:
            What `jaxmt info --json` prints.

        Raises:
            JaxmtError: If that checkpoint or the test scores are damaged.
        """
        return summarize(self)

    def metrics(self) -> list[MetricsRow]:
        """Read the training log, `metrics.jsonl`.

        Returns:
            The rows in order. Each has `step`, and training or validation figures.

        Raises:
            JaxmtError: If the log is damaged.
        """
        return read_metrics(self.folder)

    def progress(self) -> Progress:
        """Read how far training had come at the latest checkpoint.

        Returns:
            The step, the tokens and seconds so far, and the best validation.

        Raises:
            JaxmtError: If there is no checkpoint yet, or the latest is damaged.
        """
        steps = self.checkpoints.steps()
        if not steps:
            raise JaxmtError(
                f"{self.folder} has no checkpoint yet. Wait for one or, if its training has "
                "stopped, run that command again."
            )
        return self.checkpoints.progress(steps[-1])

    def stopped_early(self, progress: Progress) -> bool:
        """Check for early stopping.

        Args:
            progress: A state of this run, such as `run.progress()`.

        Returns:
            Whether `train.patience` validations have passed without a new best.
        """
        patience = self.config.train.patience
        return patience is not None and progress.validations_since_best >= patience

    def is_finished(self, progress: Progress) -> bool:
        """Check whether training is over.

        Args:
            progress: A state of this run, such as `run.progress()`.

        Returns:
            Whether the last step has been validated, or training has stopped early.
        """
        return progress.validated_step >= self.steps or self.stopped_early(progress)

    def weight_steps(self, weights: str | int = "final") -> list[int]:
        """Find the checkpoints behind a choice of weights.

        Args:
            weights: What `--weights` takes, such as `"best"`, `"last-5"` or a step.

        Returns:
            The steps of the checkpoints, in order. The weights are their mean.

        Raises:
            JaxmtError: If the name is unknown, or the run has no such weights.
        """
        return selection.weight_steps(self, weights)

    def params(self, weights: str | int = "final") -> PyTree:
        """Load the model's parameters.

        Args:
            weights: What `--weights` takes, such as `"best"`, `"last-5"` or a step.

        Returns:
            A nested dict of NumPy arrays. With `train.moving_average`, they are the averaged ones.

        Raises:
            JaxmtError: If the run has no such weights, or their checkpoint is missing or damaged.
        """
        tree = "average" if self.config.train.moving_average else "params"
        return self.checkpoints.mean_params(self.weight_steps(weights), tree)

    def test_folder(self, name: str = TEST) -> Path:
        """Locate a test set's translations and scores.

        Args:
            name: `"test"` for `data.test`, or a key of `data.tests`.

        Returns:
            The folder, which exists once the set has been scored.
        """
        return self.folder / TEST if name == TEST else self.folder / TESTS / name

    def test_scores(self, name: str = TEST) -> StoredScores | None:
        """Read a test set's stored scores.

        Args:
            name: `"test"` for `data.test`, or a key of `data.tests`.

        Returns:
            The scores with their signatures, or None if the set has not been scored.

        Raises:
            JaxmtError: If the file of scores is damaged.
        """
        return read_scores(self.test_folder(name) / SCORES)

    def made_with(self, name: str = TEST) -> Provenance | None:
        """Read the record of what produced a test set's stored scores.

        Args:
            name: `"test"` for `data.test`, or a key of `data.tests`.

        Returns:
            The weights, text, settings and code, or None if the set has not been scored.

        Raises:
            JaxmtError: If the file of scores is damaged.
        """
        scores = self.test_scores(name)
        return None if scores is None else provenance_of(scores, self.config)

    def test_translations(self, name: str = TEST) -> list[str]:
        """Read the final weights' translations of a test set.

        Args:
            name: `"test"` for `data.test`, or a key of `data.tests`.

        Returns:
            One translation for each source sentence.

        Raises:
            FileNotFoundError: If the set has not been scored.
        """
        return self.test_lines("translation", name)

    def test_lines(self, kind: str, name: str = TEST) -> list[str]:
        """Read one of the texts that are stored beside a test set's scores.

        Args:
            kind: `"source"`, `"translation"`, `"reference"`, `"reference-2"` and so on, or with
                several languages `"direction"`.
            name: `"test"` for `data.test`, or a key of `data.tests`.

        Returns:
            The lines, without their line ends.

        Raises:
            FileNotFoundError: If the set has not been scored, or has no such text.
        """
        path = self.test_folder(name) / f"{kind}.txt"
        text = path.read_text(encoding="utf-8", errors="replace")
        return text.split("\n")[:-1]


def parent_of(init_from: str) -> tuple[Run, str]:
    """Return the run that `train.init_from` names, and its weights: "final" or a step."""
    path = Path(init_from)
    is_checkpoint = path.parent.name == "checkpoints" and is_run(path.parent.parent)
    if is_checkpoint:
        return Run(path.parent.parent), path.name
    return Run(path), "final"


def _local_folder(location: FilePath | Run) -> Path:
    """Return the run's folder on this machine, after downloading the run if it is at a URL."""
    if isinstance(location, Run):
        return location.folder
    if is_url(location):
        return Bucket(location).opened()
    return local_path(location)


class _Format(BaseModel):
    """The one key that the manifests of all formats share."""

    jaxmt_format: int


def _require_readable(folder: Path) -> None:
    """Refuse a folder that is not a run, or whose format is too new."""
    if not is_run(folder) or not (folder / CONFIG).is_file():
        raise JaxmtError(
            f"{folder} is not a run. Give a folder that `jaxmt train` or `jaxmt import` wrote."
        )
    stored = _Format(**storage.read_json(folder / MANIFEST, _Format))
    if stored.jaxmt_format > RUN_FORMAT:
        raise JaxmtError(f"{folder} was written by a newer jaxmt. Upgrade to open it.")
