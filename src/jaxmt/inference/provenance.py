"""Fingerprints the code that translates and scores, so that no result is reused for other code."""

from functools import cache

import jax
import jax.numpy as jnp

from jaxmt.assembly.fingerprints import example_ids, fingerprint
from jaxmt.assembly.source_hashes import package_sha256
from jaxmt.assembly.trace_hashes import traced_sha256
from jaxmt.config import Config, registry
from jaxmt.decoding.stepper import Stepper
from jaxmt.models.base import Params, Seq2Seq, param_shapes
from jaxmt.system.fingerprint import Fingerprint, Fingerprints

SEARCH = ("decoding/*.py", "inference/programs.py", "models/cache.py")
"""These files of the package make up the compiled search."""
AROUND_SEARCH = (
    "inference/*.py",
    "evaluation/*metrics.py",
    "evaluation/registry.py",
    "evaluation/score*.py",
    "evaluation/sentences.py",
    "data/tokenizing/*.py",
    "data/writing_systems.py",
    "data/sentences.py",
    "data/text.py",
)
"""These files hold the other code between a line of text and its score."""


@cache
def translation_code() -> Fingerprints:
    """Fingerprint the source of search, and of all else between a line of text and its score."""
    return {
        "search": Fingerprint.of_hash(package_sha256(SEARCH)),
        "around_search": Fingerprint.of_hash(package_sha256(AROUND_SEARCH)),
    }


def step_fingerprint(config: Config, model: Seq2Seq) -> Fingerprint:
    """Fingerprint a model's decoding step.

    A custom model has its own code for this step, and the fingerprints of training never see it.
    """
    beams = 2
    max_length = 4

    def first_step(params: Params, source: jax.Array) -> jax.Array:
        stepper = Stepper([model], [params])
        state = stepper.start(stepper.encode(source), beams, max_length)
        previous_tokens = jnp.zeros((len(source), beams), jnp.int32)
        logits, _ = stepper.step(state, previous_tokens, jnp.int32(0))
        return logits

    example_source = example_ids()[0]
    traced = traced_sha256(first_step, param_shapes(model), example_source)
    return fingerprint(traced, registry.custom_parts("model", config.model))
