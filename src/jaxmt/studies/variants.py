"""Prepares a variant's tokenizer and data, and works out what it will have seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxmt.assembly.flops import training_flops_per_token
from jaxmt.assembly.models import build_model
from jaxmt.assembly.training import rates_used, step_settings
from jaxmt.assembly.training_fingerprints import computation_of
from jaxmt.assembly.unused_keys import without_effect
from jaxmt.config import Config
from jaxmt.data.batches import BatchPlan
from jaxmt.data.corpus import Corpus
from jaxmt.data.training_set import TrainingSet
from jaxmt.inference.provenance import step_fingerprint, translation_code
from jaxmt.lifecycle.preflight import prepare
from jaxmt.lifecycle.updates import plan_batches
from jaxmt.lifecycle.warm_start import Start
from jaxmt.models.base import Seq2Seq
from jaxmt.studies.identity import comparable_settings, evaluation_key, training_key
from jaxmt.studies.results import Settings
from jaxmt.system.fingerprint import Fingerprint, Fingerprints


@dataclass(frozen=True, eq=False)
class Variant:
    """This is a config whose inputs all exist. Seeds with the same inputs share one."""

    config: Config
    """This names files and runs in place of other variants."""
    steps: int
    corpus: Corpus
    start: Start
    data: TrainingSet
    model: Seq2Seq
    key: str
    """This is its `training_key`."""
    needs: tuple[str, ...]
    """These are the hashes of the jobs that it needs."""
    seen: dict[str, np.ndarray]
    """This marks each set's pairs that it, its parents or its teachers train on."""
    is_seen_known: bool
    """This is False if the data of a parent or a teacher is unknown."""

    @cached_property
    def computation(self) -> Fingerprints:
        """Fingerprint the code that trains it, which takes seconds for a large model."""
        config = self.config.with_steps(self.steps).resolved("float32")
        batches = Fingerprint.of_hash(self.batches(seed=0).sha256(self.steps))
        return {**computation_of(config, self.start.tokenizer), "batches": batches}

    @cached_property
    def translation_code(self) -> Fingerprints:
        """Fingerprint the code that takes its weights to translations and scores."""
        return {**translation_code(), "step": step_fingerprint(self.config, self.model)}

    @cached_property
    def evaluation_keys(self) -> dict[str, str]:
        """Return the `evaluation_key` of each set."""
        sets = self.corpus.eval_sets
        return {name: evaluation_key(self.config, held) for name, held in sets.items()}

    @cached_property
    def flops_per_token(self) -> float:
        """Return the FLOPs of training for each target token, on a pair of the mean lengths."""
        lengths = map(round, self.data.mean_lengths())
        passes = step_settings(self.config.train).loss.passes
        return passes * training_flops_per_token(self.model, *lengths)

    def batches(self, seed: int) -> BatchPlan:
        """Return the batches that it gets with a seed."""
        config = self.config.model_copy(update={"seed": seed})
        return plan_batches(config, self.data, self.model.packs)


def prepare_variant(config: Config, corpus: Corpus, start: Start, needs: Sequence[str]) -> Variant:
    """Check that a config can be trained. `needs` are the hashes of the jobs that it needs."""
    prepared = prepare(config, corpus, start)
    with_parents = prepared.seen()
    trained = prepared.data.hashes() if with_parents is None else with_parents
    return Variant(
        config=config,
        steps=prepared.config.train.steps,
        corpus=corpus,
        start=start,
        data=prepared.data,
        model=build_model(config.model, start.tokenizer.size),
        key=training_key(config, corpus, start, needs),
        needs=tuple(needs),
        seen={name: held.seen_in(trained) for name, held in corpus.eval_sets.items()},
        is_seen_known=with_parents is not None,
    )


def settings_in_force(config: Config, steps: int | None) -> Settings:
    """Return the settings that have an effect, with the defaults that follow others filled in.

    `steps` are those that a budget stands for, if they are known yet.
    """
    budget = {f"train.{key}": value for key, value in config.train.budget.items()}
    if steps is not None:
        config = config.with_steps(steps)
    config = config.resolved(config.train.precision)
    model = build_model(config.model, config.tokenizer.vocab_size)
    rates = rates_used(config.train, getattr(model, "width", None))
    if "learning_rate" in rates and not config.train.learning_rate:
        rates["learning_rate"] = float(f"{rates['learning_rate']:.3g}")
    settings = comparable_settings(config) | budget
    settings |= {f"train.{key}": value for key, value in rates.items()}
    idle = without_effect(config)
    return {key: value for key, value in settings.items() if key not in idle}
