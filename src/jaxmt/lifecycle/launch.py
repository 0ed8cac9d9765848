"""Decides whether training in a folder starts a new run or resumes the one that is there."""

from pathlib import Path

from jaxmt.config import Config
from jaxmt.data.batches import BatchPlan
from jaxmt.data.corpus import Corpus
from jaxmt.data.held_out import HeldOut
from jaxmt.errors import JaxmtError
from jaxmt.lifecycle.new_run import create_run, has_test_scores
from jaxmt.lifecycle.resume import resume_run
from jaxmt.lifecycle.same_experiment import as_run_resolved, require_same_config, require_same_data
from jaxmt.lifecycle.test_scores import has_scores_of
from jaxmt.migration.continuing import kept_held_out
from jaxmt.runs.logs import read_steps
from jaxmt.runs.outputs import CONFIG
from jaxmt.runs.run import Run
from jaxmt.system import runtime


def launch(folder: Path, config: Config, corpus: Corpus) -> BatchPlan | None:
    """Make a folder ready to train this config. Return the batch plan if the run is new."""
    run = _existing_run(folder)
    if run and run.manifest.imported:
        raise JaxmtError(
            f"{folder} is an imported model, which stays as it is. Fine-tune it into a new folder."
        )
    if run and not _starts_again(run, config, corpus):
        resume_run(run, config, corpus)
        return None
    return create_run(folder, config.resolved(runtime.fastest_precision()), corpus)


def held_out_of(folder: Path, config: Config) -> HeldOut | None:
    """Return the sentences that the run in a folder must keep holding out, if it records any."""
    run = _existing_run(folder)
    if run and not run.manifest.imported and _holds_work(run):
        return kept_held_out(run, config.data)
    return None


def require_nothing_to_do(run: Run, config: Config, corpus: Corpus) -> None:
    """Refuse a read-only run, unless it is already trained and scored as this config asks."""
    config = as_run_resolved(run, config)
    require_same_config(run, config)
    require_same_data(run, corpus)
    is_scored = all(has_scores_of(run, name, test_set) for name, test_set in corpus.tests.items())
    has_same_length = not config.train.budget and config.train.steps == run.config.train.steps
    has_same_decoding = config.decode == run.config.decode
    is_trained = bool(run.checkpoints.steps()) and run.is_finished(run.progress())
    if not (has_same_length and has_same_decoding and is_trained and is_scored):
        raise JaxmtError(
            f"{run.folder} is read-only, and has training or scoring left to do. "
            "Train a copy of it."
        )


def _existing_run(folder: Path) -> Run | None:
    return Run(folder) if (folder / CONFIG).exists() else None


def _starts_again(run: Run, config: Config, corpus: Corpus) -> bool:
    """Return whether a new run replaces this one.

    Only a run that holds no work is replaced, and only if the config, the data or the stored format
    has changed.
    """
    if _holds_work(run):
        return False
    return (
        as_run_resolved(run, config) != run.config
        or corpus.sha256 != run.manifest.data_sha256
        or run.manifest.migration is not None
    )


def _holds_work(run: Run) -> bool:
    """Return whether a run has ever got as far as a checkpoint or a test score."""
    # Checkpoints that were set aside count too. Step 0 is only a copy of a parent's weights.
    has_checkpoint = any(path.name != "0" for path in run.checkpoints.folder.glob("[!.]*"))
    if has_checkpoint or has_test_scores(run.folder):
        return True
    return len(read_steps(run.folder)) > run.config.train.checkpoint_every
