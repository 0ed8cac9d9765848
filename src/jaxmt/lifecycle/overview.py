"""What `train` reports before its first update: the data, the model and the length of training."""

import logging

import jax

from jaxmt.data.batches import BatchPlan
from jaxmt.data.corpus import Corpus
from jaxmt.data.filters import describe_filtered
from jaxmt.data.training_set import TrainingSet
from jaxmt.runs.run import Run

log = logging.getLogger(__name__)

MANY_EPOCHS = 500
OVERLAPS = {
    "train": "the training data",
    "parent": "the training data behind train.init_from or translated_by",
}


def log_overview(run: Run, corpus: Corpus, plan: BatchPlan, parameters: int, step: int) -> None:
    """Describe a run that is about to train from `step`, and warn of likely mistakes."""
    if corpus.filtered:
        log.info(describe_filtered(corpus.filtered, corpus.survey["passed"]))
    _log_pairs(run.manifest.pairs)
    _warn_of_overlap(run.manifest.pairs, corpus)
    devices = jax.devices()
    log.info(
        f"{parameters:,} parameters, {run.config.train.precision} matmuls, "
        f"on {len(devices)} × {devices[0].device_kind}"
    )
    _log_length(run, corpus, plan, is_resumed=step > 0)
    _log_optimizer(run)
    if step:
        log.info(f"Resuming from step {step}.")


def _log_pairs(pairs: dict[str, int]) -> None:
    log.info(
        f"{pairs['kept']:,} training pairs ({pairs['empty']:,} empty and {pairs['too_long']:,} "
        f"too long were dropped), {pairs['valid']:,} for validation, {pairs['test']:,} for testing"
    )
    if pairs.get("withheld"):
        log.info(
            f"{pairs['withheld']:,} more share a sentence with a held-out pair, and are left out."
        )


def _warn_of_overlap(pairs: dict[str, int], corpus: Corpus) -> None:
    for split in ("valid", "test"):
        for key, description in OVERLAPS.items():
            count = pairs.get(f"{split}_in_{key}")
            if count:
                log.warning(
                    f"Overlap: {count:,} of the {pairs[split]:,} {split} pairs share a sentence "
                    f"with {description}."
                )
    for name, test_set in corpus.tests.items():
        count = int(test_set.seen_in(corpus.eval_sets["valid"].hashes).sum())
        if count:
            log.warning(
                f"Overlap: {count:,} of the {len(test_set.pairs):,} pairs of {name} share a "
                "sentence with validation."
            )


def _log_length(run: Run, corpus: Corpus, plan: BatchPlan, is_resumed: bool) -> None:
    epochs = run.steps / plan.steps_for_epochs(1)
    log.info(f"{run.steps:,} steps, or {epochs:,.1f} epochs")
    if any(source.weight != 1 for source in corpus.config.train):
        log.info(f"By the sources' weights, an epoch draws {plan.data.epoch_pairs:,.0f} pairs.")
    if len(plan.data.directions) > 1:
        _log_directions(plan.data, epochs)
    if not is_resumed:  # Counting takes time, and resuming has to be quick.
        kept = run.manifest.pairs["kept"]
        reached = plan.pairs_reached(run.steps)
        if reached < kept:
            log.info(f"These steps reach {reached:,} of the {kept:,} pairs.")
    if epochs > MANY_EPOCHS and run.steps > MANY_EPOCHS:
        log.warning(
            "That is far more than a corpus of this size can use. "
            "`jaxmt init` writes a config that suits it."
        )


def _log_directions(data: TrainingSet, epochs: float) -> None:
    """Log each direction's pairs, its share of the batches, and how often its pairs are seen."""
    width = max(len("direction"), *(len(str(each.direction)) for each in data.directions))
    log.info(f"{'direction':<{width}} {'pairs':>11} {'share':>7} {'epochs':>8}")
    for direction, pairs, share in data.directions:
        own_epochs = epochs * data.epoch_pairs * share / max(pairs, 1)
        log.info(f"{direction!s:<{width}} {pairs:>11,} {share:>7.1%} {own_epochs:>8,.2f}")


def _log_optimizer(run: Run) -> None:
    in_force = run.manifest.launches[-1].in_force
    settings = [run.config.train.optimizer.name]
    for key in ("learning_rate", "warmup"):
        if key in in_force:
            settings.append(f"{key} {in_force[key]:.4g}")
    log.info(", ".join(settings))
    if in_force["without_effect"]:
        log.info(f"Inherited, and without effect here: {', '.join(in_force['without_effect'])}")
