"""Takes one run from its config to its test scores."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from jaxmt.config import Config
from jaxmt.data.batches import BatchPlan
from jaxmt.data.corpus import Corpus, open_corpus
from jaxmt.errors import JaxmtError, advice_on_memory
from jaxmt.lifecycle.callbacks import Callback
from jaxmt.lifecycle.claim import claim
from jaxmt.lifecycle.fit import fit
from jaxmt.lifecycle.generated_text import with_generated_text
from jaxmt.lifecycle.launch import held_out_of, launch, require_nothing_to_do
from jaxmt.lifecycle.run_updates import RunUpdates
from jaxmt.lifecycle.test_scores import score_test_sets
from jaxmt.lifecycle.updates import LESS_MEMORY
from jaxmt.lifecycle.uploads import open_run_storage
from jaxmt.runs.checkpoints import Progress
from jaxmt.runs.outputs import is_run
from jaxmt.runs.run import Run
from jaxmt.system import parallel, runtime
from jaxmt.system.paths import FilePath, cache_folder, is_url

log = logging.getLogger(__name__)


def train_run(
    config: Config,
    out: FilePath,
    corpus: Corpus | None = None,
    profile: bool = False,
    callbacks: Sequence[Callback] = (),
    test: bool = True,
) -> Run:
    """Create or resume the run at `out`, train it to its end and, with `test`, score its test sets.

    A caller that has already opened the config's corpus passes it, so that it is read only once.
    That caller has also had any `translated_by` text written.
    """
    runtime.configure(config.train.deterministic)
    if callable(callbacks):
        callbacks = [callbacks]
    if not is_url(out) and is_run(Path(out)) and not os.access(out, os.W_OK):
        return _read_only_run(Run(out), config, corpus)
    try:
        with advice_on_memory(LESS_MEMORY), ExitStack() as stack:
            storage = stack.enter_context(open_run_storage(out))
            folder = storage.folder
            parallel.on_main_host(lambda: stack.enter_context(claim(folder)))
            if corpus is None:
                config = parallel.on_every_host(partial(with_generated_text, config))
            corpus = _open_on_every_host(folder, config, corpus)
            plan = parallel.on_main_host(lambda: launch(folder, config, corpus))
            storage.share()

            run = parallel.on_every_host(lambda: Run(folder))
            progress = run.progress() if run.checkpoints.steps() else Progress()
            if run.is_finished(progress):
                log.info(f"{folder} has finished training, at step {progress.step}.")
            else:
                _train(run, corpus, plan, progress, callbacks, storage.start_upload, profile)
                storage.share()
            if test:
                score_test_sets(run, corpus)
    except OSError as error:
        raise JaxmtError(
            f"Could not write to disk: {error}. Checkpoints saved earlier are intact. Free some "
            f"space or fix the permissions (of the run and {cache_folder()}), and run the same "
            "command to resume."
        ) from error
    return run


def _read_only_run(run: Run, config: Config, corpus: Corpus | None) -> Run:
    """Return a run that can't be written to, if this config asks for nothing more of it."""
    if corpus is None:
        config = with_generated_text(config)
        corpus = open_corpus(config.data, held_out_of(run.folder, config))
    require_nothing_to_do(run, config, corpus)
    return run


def _open_on_every_host(folder: Path, config: Config, corpus: Corpus | None) -> Corpus:
    """Open the corpus, unless it is given, with the held-out sentences of the main host's run."""
    on_this_host = parallel.on_main_host(lambda: held_out_of(folder, config))
    held_out = parallel.from_each_host(on_this_host)[0]
    return parallel.on_every_host(lambda: corpus or open_corpus(config.data, held_out))


def _train(
    run: Run,
    corpus: Corpus,
    plan: BatchPlan | None,
    progress: Progress,
    callbacks: Sequence[Callback],
    after_save: Callable[[], None],
    profile: bool,
) -> None:
    """Make the updates that an unfinished run has left, and say so if it stops early."""
    updates = parallel.on_every_host(lambda: RunUpdates(run, corpus, plan))
    fit(updates, corpus, progress, callbacks=callbacks, after_save=after_save, profile=profile)
    if run.stopped_early(progress):
        patience = run.config.train.patience
        log.info(f"Stopped early at step {progress.step}: no new best in {patience} validations.")
