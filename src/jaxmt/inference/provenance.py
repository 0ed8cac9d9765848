"""Fingerprints of the code that translates and scores, so that stored results are reused only under it."""

from functools import cache

import jax
import jax.numpy as jnp

from jaxmt.assembly.fingerprints import (
    Fingerprint,
    Fingerprints,
    example_ids,
    fingerprint,
    package_sha256,
    traced_sha256,
)
from jaxmt.config import Config, registry
from jaxmt.decoding.stepper import Stepper
from jaxmt.models.base import Params, Seq2Seq, param_shapes

SEARCH = "decoding/*.py", "inference/programs.py", "models/cache.py"
AROUND_SEARCH = (
    *("inference/*.py", "evaluation/metrics.py", "evaluation/sentences.py"),
    *("data/tokenizing/*.py", "data/writing_systems.py", "data/sentences.py", "data/text.py"),
)


@cache
def translation_code() -> Fingerprints:
    """Fingerprint the source of search, and of all else between a line of text and its score."""
    return {
        "search": Fingerprint.of_hash(package_sha256(SEARCH)),
        "around_search": Fingerprint.of_hash(package_sha256(AROUND_SEARCH)),
    }


def step_fingerprint(config: Config, model: Seq2Seq) -> Fingerprint:
    """Fingerprint a model's decoding step, which training never runs and a user's model writes itself."""

    def first_step(params: Params, source: jax.Array) -> jax.Array:
        stepper = Stepper([model], [params])
        state = stepper.start(stepper.encode(source), 2, 4)
        logits, _ = stepper.step(state, jnp.zeros((len(source), 2), jnp.int32), jnp.int32(0))
        return logits

    traced = traced_sha256(first_step, param_shapes(model), example_ids()[0])
    return fingerprint(traced, registry.custom_parts("model", config.model))
