"""`jaxmt train`: data to tokenizer to model to test scores."""

import logging
from contextlib import ExitStack
from itertools import product

import jax

from jaxmt import parallel, runtime, storage
from jaxmt.config.loading import ConfigLike, Overrides, load_config
from jaxmt.data.corpus import Corpus, open_corpus
from jaxmt.errors import JaxmtError, advice_on_memory
from jaxmt.models.base import count_params
from jaxmt.models.building import build_model
from jaxmt.runs.checkpoints import Progress
from jaxmt.runs.logs import EVENTS
from jaxmt.runs.outputs import outside_runs
from jaxmt.runs.run import Run
from jaxmt.storage import FilePath
from jaxmt.training.launch import claim, launch
from jaxmt.training.loop import Loop
from jaxmt.training.testing import score_test_set
from jaxmt.training.updates import LESS_MEMORY, Updates

log = logging.getLogger(__name__)

OVERLAPS = {"train": "the training data", "parent": "the training data behind train.init_from"}


def train(config: ConfigLike, out: FilePath, overrides: Overrides = (), profile: bool = False) -> Run:
    """Trains `config` into the folder `out`, or resumes it there, and scores the test set.

    With `profile`, a JAX profiler trace of ten updates goes beside the TensorBoard events.
    """
    config, folder = load_config(config, overrides), outside_runs(out)
    build_model(config.model, config.tokenizer.vocab_size)  # refuses unknown names before any slow work
    runtime.choose_gpu_kernels(config.train.deterministic)
    runtime.use_compilation_cache()
    try:
        with advice_on_memory(LESS_MEMORY), ExitStack() as stack:
            parallel.on_main_host(lambda: stack.enter_context(claim(folder)))
            corpus = parallel.on_every_host(lambda: open_corpus(config.data))
            parallel.on_main_host(lambda: launch(folder, config, corpus))
            run = parallel.on_every_host(lambda: Run(folder))
            progress = run.progress() if run.checkpoints.steps() else Progress()
            if run.is_finished(progress):
                log.info(f"{folder} has finished training, at step {progress.step}.")
            else:
                _train(run, corpus, progress, profile)
            if corpus.test:
                score_test_set(run, corpus)
    except OSError as error:
        raise JaxmtError(
            f"Could not write to disk: {error}. Checkpoints saved earlier are intact. Free some space or fix "
            f"the permissions (of {folder} and {storage.cache_folder()}), and run the same command to resume."
        ) from error
    return run


def _train(run: Run, corpus: Corpus, progress: Progress, profile: bool) -> None:
    loop = parallel.on_every_host(lambda: Loop(Updates(run, corpus), corpus, progress))
    pairs, devices = run.manifest.pairs, jax.devices()
    log.info(
        f"{pairs['kept']:,} training pairs ({pairs['empty']:,} empty and {pairs['too_long']:,} too long were "
        f"dropped), {pairs['valid']:,} for validation, {pairs['test']:,} for testing"
    )
    for split, (key, where) in product(("valid", "test"), OVERLAPS.items()):
        if count := pairs.get(f"{split}_in_{key}"):
            log.warning(f"Overlap: {count:,} of the {pairs[split]:,} {split} sources are also in {where}.")
    log.info(
        f"{count_params(loop.state.params):,} parameters, {run.config.train.precision} products, "
        f"on {len(devices)} × {devices[0].device_kind}"
    )
    if progress.step:
        log.info(f"Resuming from step {progress.step}.")
    loop.finish((run.folder / EVENTS).parent if profile else None)
    if run.stopped_early(progress):
        log.info(f"Stopped early at step {progress.step}: no new best in {run.config.train.patience} validations.")
