"""`jaxmt train`: data to tokenizer to model to test scores."""

import logging
from contextlib import ExitStack
from pathlib import Path

import jax

from jaxmt import parallel, runtime, storage
from jaxmt.config.loading import ConfigLike, Overrides, load_config
from jaxmt.data.corpus import Corpus, open_corpus
from jaxmt.data.text import FilePath
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.model import translate_and_score
from jaxmt.models.base import count_params
from jaxmt.models.building import build_model
from jaxmt.runs.checkpoints import Progress
from jaxmt.runs.logs import EVENTS
from jaxmt.runs.run import TEST, Run
from jaxmt.runs.translator import Translator
from jaxmt.training.launch import claim, launch
from jaxmt.training.loop import Loop
from jaxmt.training.updates import Updates

log = logging.getLogger(__name__)


def train(config: ConfigLike, out: FilePath, overrides: Overrides = (), profile: bool = False) -> Run:
    """Trains `config` into the folder `out`, or resumes it there, and scores the test set.

    With `profile`, a JAX profiler trace of ten updates goes beside the TensorBoard events.
    """
    config, folder = load_config(config, overrides), Path(out).absolute()
    build_model(config.model, config.tokenizer.vocab_size)  # refuses unknown names before any slow work
    runtime.choose_gpu_kernels(config.train.deterministic)
    runtime.use_compilation_cache()
    try:
        with ExitStack() as stack:
            parallel.on_main_host(lambda: stack.enter_context(claim(folder)))
            corpus = parallel.on_every_host(lambda: open_corpus(config.data))
            parallel.on_main_host(lambda: launch(folder, config, corpus))
            run = parallel.on_every_host(lambda: Run(folder))
            progress = run.progress() if run.checkpoints.steps() else Progress()
            tested = parallel.on_every_host(run.test_scores)
            if run.is_finished(progress):
                log.info(f"{folder} has finished training, at step {progress.step}.")
            else:
                _train(run, corpus, progress, profile)
            if corpus.test and not tested:
                _test(run, corpus)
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
    for split, count in corpus.overlap.items():
        if count:
            log.warning(f"Overlap: {count:,} of the {pairs[split]:,} {split} sources are also in the training data.")
    log.info(
        f"{count_params(loop.state.params):,} parameters, {run.config.train.precision} products, "
        f"on {len(devices)} × {devices[0].device_kind}"
    )
    if progress.step:
        log.info(f"Resuming from step {progress.step}.")
    loop.finish((run.folder / EVENTS).parent if profile else None)
    if run.stopped_early(progress):
        log.info(f"Stopped early at step {progress.step}: no new best in {run.config.train.patience} validations.")


def _test(run: Run, corpus: Corpus) -> None:
    log.info(f"Translating the {len(corpus.test):,} test sentences")
    sources, references = zip(*corpus.test, strict=True)
    translator = parallel.on_every_host(lambda: Translator.load(run))
    translations, scores = translate_and_score(translator, sources, references)

    def write() -> None:
        with storage.staged(run.folder / TEST) as scratch:
            for name, lines in ("source", sources), ("reference", references), ("translation", translations):
                storage.write_text(scratch / f"{name}.txt", "".join(line + "\n" for line in lines))
            storage.write_json(scratch / "scores.json", {**scores, "checkpoints": run.weight_steps()})

    parallel.on_main_host(write)
