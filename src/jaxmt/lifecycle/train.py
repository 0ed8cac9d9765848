"""One run, from its config to its test scores."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import jax

from jaxmt.config import Config
from jaxmt.data.corpus import Corpus, open_corpus
from jaxmt.errors import JaxmtError, advice_on_memory
from jaxmt.lifecycle.callbacks import Callback
from jaxmt.lifecycle.launch import claim, held_out_of, launch, require_finished_as
from jaxmt.lifecycle.loop import Loop
from jaxmt.lifecycle.test_scores import score_test_sets
from jaxmt.lifecycle.updates import LESS_MEMORY, Updates
from jaxmt.lifecycle.uploads import home_at
from jaxmt.models.base import count_params
from jaxmt.runs.checkpoints import Progress
from jaxmt.runs.logs import EVENTS
from jaxmt.runs.outputs import is_run
from jaxmt.runs.run import Run
from jaxmt.system import parallel, runtime, storage

log = logging.getLogger(__name__)

MANY_EPOCHS = 500
OVERLAPS = {"train": "the training data", "parent": "the training data behind train.init_from"}


def train_run(
    config: Config,
    out: storage.FilePath,
    corpus: Corpus | None = None,
    profile: bool = False,
    callbacks: Sequence[Callback] = (),
    test: bool = True,
) -> Run:
    """`corpus` is the config's own, from a caller that has read it already."""
    runtime.configure(config.train.deterministic)
    if not storage.is_url(out) and is_run(Path(out)) and not os.access(out, os.W_OK):
        run = Run(out)
        require_finished_as(
            run, config, corpus or open_corpus(config.data, held_out_of(run.folder, config))
        )
        return run
    try:
        with advice_on_memory(LESS_MEMORY), ExitStack() as stack:
            home = stack.enter_context(home_at(out))
            folder = home.folder
            parallel.on_main_host(lambda: stack.enter_context(claim(folder)))
            held_out = parallel.from_each_host(
                parallel.on_main_host(lambda: held_out_of(folder, config))
            )[0]
            opened = parallel.on_every_host(lambda: corpus or open_corpus(config.data, held_out))
            plan = parallel.on_main_host(lambda: launch(folder, config, opened))
            home.share()
            run = parallel.on_every_host(lambda: Run(folder))
            progress = run.progress() if run.checkpoints.steps() else Progress()
            if run.is_finished(progress):
                log.info(f"{folder} has finished training, at step {progress.step}.")
            else:
                updates = parallel.on_every_host(lambda: Updates(run, opened, plan))
                _train(
                    parallel.on_every_host(
                        lambda: Loop(updates, opened, progress, callbacks, home.saved)
                    ),
                    opened,
                    profile,
                )
                home.share()
            if test:
                score_test_sets(run, opened)
    except OSError as error:
        raise JaxmtError(
            f"Could not write to disk: {error}. Checkpoints saved earlier are intact. Free some space or fix "
            f"the permissions (of the run and {storage.cache_folder()}), and run the same command to resume."
        ) from error
    return run


def _train(loop: Loop, corpus: Corpus, profile: bool) -> None:
    run, progress = loop.run, loop.progress
    pairs, devices = run.manifest.pairs, jax.devices()
    log.info(
        f"{pairs['kept']:,} training pairs ({pairs['empty']:,} empty and {pairs['too_long']:,} too long were "
        f"dropped), {pairs['valid']:,} for validation, {pairs['test']:,} for testing"
    )
    if pairs.get("withheld"):
        log.info(
            f"{pairs['withheld']:,} more share a sentence with a held-out pair, and are left out."
        )
    for split, (key, where) in product(("valid", "test"), OVERLAPS.items()):
        if count := pairs.get(f"{split}_in_{key}"):
            log.warning(
                f"Overlap: {count:,} of the {pairs[split]:,} {split} pairs share a sentence with {where}."
            )
    for name, held in corpus.tests.items():
        if count := int(held.seen_in(corpus.held["valid"].hashes).sum()):
            log.warning(
                f"Overlap: {count:,} of the {len(held.pairs):,} pairs of {name} share a sentence with validation."
            )
    log.info(
        f"{count_params(loop.state.params):,} parameters, {run.config.train.precision} products, "
        f"on {len(devices)} × {devices[0].device_kind}"
    )
    plan = loop.updates.plan
    epochs = run.steps * plan.tokens_per_step() / plan.data.epoch_tokens
    log.info(f"{run.steps:,} steps, or {epochs:,.1f} epochs")
    if any(source.weight != 1 for source in corpus.config.train):
        log.info(f"By the sources' weights, an epoch draws {plan.data.epoch_pairs:,.0f} pairs.")
    reached = (
        pairs["kept"] if progress.step else plan.pairs_reached(run.steps)
    )  # resuming has to be quick
    if reached < pairs["kept"]:
        log.info(f"These steps reach {reached:,} of the {pairs['kept']:,} pairs.")
    if epochs > MANY_EPOCHS and run.steps > MANY_EPOCHS:
        log.warning(
            "That is far more than a corpus of this size can use. `jaxmt init` writes a config that suits it."
        )
    in_force = run.manifest.launches[-1].in_force
    rates = (f"{key} {in_force[key]:.4g}" for key in ("learning_rate", "warmup") if key in in_force)
    log.info(", ".join([run.config.train.optimizer.name, *rates]))
    if in_force["without_effect"]:
        log.info(f"Inherited, and without effect here: {', '.join(in_force['without_effect'])}")
    if progress.step:
        log.info(f"Resuming from step {progress.step}.")
    loop.finish((run.folder / EVENTS).parent if profile else None)
    if run.stopped_early(progress):
        log.info(
            f"Stopped early at step {progress.step}: no new best in {run.config.train.patience} validations."
        )
