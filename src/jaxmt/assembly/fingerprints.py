"""Makes fingerprints of what code computes, so that results are reused only under the same code."""

from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.metadata import version

import jax
import jax.numpy as jnp
import numpy as np

from jaxmt.assembly.models import build_model
from jaxmt.assembly.source_hashes import custom_source_sha256, package_files, source_sha256
from jaxmt.assembly.trace_hashes import traced_sha256
from jaxmt.config import Config, registry
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.models.base import Params, Seq2Seq, init_params, param_shapes
from jaxmt.part import Part
from jaxmt.system import hashing
from jaxmt.system.fingerprint import Fingerprint
from jaxmt.training.dropout import dropout_by_row

TRACING_LIBRARIES = ("jax", "flax", "optax")
"""Another version of any of these can trace the same code to other operations."""

_TRAINING_SOURCE = (
    "kernels/*.py",
    "models/*.py",
    "assembly/binding.py",
    "assembly/built_in.py",
    "assembly/models.py",
    "assembly/training.py",
    "training/dropout.py",
    "training/freezing.py",
    "training/losses.py",
    "training/optimizers.py",
    "training/schedules.py",
    "training/step.py",
)
"""These files of jaxmt decide what a model computes and how it is trained."""


def fingerprint(traced: object, custom_parts: Iterable[Part]) -> Fingerprint:
    """Return a fingerprint from the hashes of some traces, and the user's parts that they ran.

    `traced` is any JSON value.
    """
    return Fingerprint(
        traced=hashing.json_sha256(traced),
        libraries=", ".join(f"{name} {version(name)}" for name in TRACING_LIBRARIES),
        jaxmt_source=_jaxmt_source(),
        own_source=custom_source_sha256(part.make for part in custom_parts),
    )


def model_fingerprint(config: Config, tokenizer: Tokenizer) -> Fingerprint:
    """Return the fingerprint of the model and the tokenizer, which turn weights into output."""
    model = build_model(config.model, tokenizer.size)
    custom_parts = [
        *registry.custom_parts("model", config.model),
        *registry.custom_parts("tokenizer", config.tokenizer),
    ]
    return fingerprint([_forward_sha256(model), tokenizer.probe_outputs()], custom_parts)


def initialisation_sha256(model: Seq2Seq) -> str:
    """Return the hash of the operations that draw a model's initial weights."""
    return traced_sha256(lambda: init_params(model, jax.random.key(0)))


def example_ids() -> tuple[np.ndarray, np.ndarray]:
    """Return the source and target ids that every fingerprint is traced on."""
    return np.zeros((3, 7), np.int32), np.zeros((3, 5), np.int32)


@lru_cache(64)
def _forward_sha256(model: Seq2Seq) -> str:
    """Return the hash of a model's forward pass.

    A model with custom parts is also traced as it trains. Opening a run then notices an edit to an
    auxiliary loss or to dropout.
    """

    def apply_in_training(
        variables: dict[str, Params], source: jax.Array, target: jax.Array
    ) -> object:
        key = jax.random.key(0)
        rngs = {"dropout": key, "noise": key}
        with dropout_by_row(key, jnp.arange(len(source))):
            return model.apply(variables, source, target, rngs=rngs, mutable="losses")

    variables = {"params": param_shapes(model)}
    sha256 = traced_sha256(model.apply, variables, *example_ids())
    if model.build:
        sha256 += traced_sha256(apply_in_training, variables, *example_ids())
    return sha256


@cache
def _jaxmt_source() -> str:
    return source_sha256(package_files(_TRAINING_SOURCE))
