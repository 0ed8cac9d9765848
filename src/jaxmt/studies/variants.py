"""Checks one variant before anything trains, and works out what it will have seen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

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
from jaxmt.studies.identity import Identity, comparable_settings, evaluation_key, identify
from jaxmt.studies.parents import start_in_study
from jaxmt.system.fingerprint import Fingerprint, Fingerprints


@dataclass(frozen=True, eq=False)
class Variant:
    """When tuning, there is one for each combination that is tried."""

    name: str
    tried: dict[str, Any]
    config: Config
    corpus: Corpus
    start: Start
    data: TrainingSet
    model: Seq2Seq
    identity: Identity
    seen: dict[str, np.ndarray]
    """For each set, the pairs that it trains or validates on, or that its parents trained on."""
    computation: Callable[[], Fingerprints]
    """Traced on first use, which takes seconds for a large model."""

    def in_force(self) -> dict[str, Any]:
        """Its settings, with the defaults that depend on others filled in, and without those that
        do nothing."""
        config = self.config.resolved(self.config.train.precision)
        rates = rates_used(config.train, getattr(self.model, "width", None))
        if "learning_rate" in rates and not config.train.learning_rate:
            rates["learning_rate"] = float(f"{rates['learning_rate']:.3g}")
        settings = comparable_settings(config) | {
            f"train.{key}": value for key, value in rates.items()
        }
        return {key: value for key, value in settings.items() if key not in without_effect(config)}

    @cached_property
    def translation_code(self) -> Fingerprints:
        """The fingerprints of the code that takes its weights to translations and scores."""
        return {**translation_code(), "step": step_fingerprint(self.config, self.model)}

    @cached_property
    def evaluation_keys(self) -> dict[str, str]:
        """For each set, the key under which a job stores its translations."""
        return {
            name: evaluation_key(self.config, held) for name, held in self.corpus.eval_sets.items()
        }

    def batches(self, seed: int) -> BatchPlan:
        return plan_batches(
            self.config.model_copy(update={"seed": seed}), self.data, self.model.packs
        )

    def flops_per_token(self) -> float:
        """Of training, on a pair of the mean lengths."""
        lengths = map(round, self.data.mean_lengths())
        return step_settings(self.config.train).loss.passes * training_flops_per_token(
            self.model, *lengths
        )


def prepare_variant(
    name: str, tried: dict[str, Any], config: Config, corpus: Corpus, runs: Path
) -> Variant:
    start = start_in_study(runs, config, corpus)._replace(params=None)
    prepared = prepare(config, corpus, start)
    trained = prepared.data.hashes() if (with_parents := prepared.seen()) is None else with_parents
    seen = {name: held.seen_in(trained) for name, held in corpus.eval_sets.items()}
    seen |= {
        name: seen[name] | held.seen_in(corpus.eval_sets["valid"].hashes)
        for name, held in corpus.tests.items()
    }
    model = build_model(config.model, start.tokenizer.size)

    @cache
    def computation() -> Fingerprints:
        batches = plan_batches(config.model_copy(update={"seed": 0}), prepared.data, model.packs)
        traced = computation_of(config.resolved("float32"), start.tokenizer)
        return {**traced, "batches": Fingerprint.of_hash(batches.sha256(config.train.steps))}

    return Variant(
        name,
        tried,
        config,
        corpus,
        start,
        prepared.data,
        model,
        identify(config, corpus, start),
        seen,
        computation,
    )
