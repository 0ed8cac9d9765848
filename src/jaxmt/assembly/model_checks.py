"""Tries a user's model against promises 3 and 4. The tests do that for jaxmt's own models."""

import logging
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxmt.decoding.stepper import Stepper
from jaxmt.errors import JaxmtError
from jaxmt.kernels.flax_dropout import intercept_dropout
from jaxmt.models.base import Params, Seq2Seq, init_params, param_shapes
from jaxmt.models.cache import DecoderState
from jaxmt.models.dropout import Dropout
from jaxmt.models.sequences import previous_tokens
from jaxmt.tokens import EOS, PAD

log = logging.getLogger(__name__)

Sentence = list[int]

TOLERANCE = 1e-3
"""The largest accepted change of a logit, as a share of the logits' standard deviation."""
FAULTS = {
    "not finite": (
        "gives logits that are not finite. Padding can leave a query with no key to attend to, so "
        "guard any division by a sum of weights."
    ),
    "padded": (
        "gives a sentence other logits when it is padded or has neighbours in its batch. Mask the "
        "padding wherever it mixes positions, and never mix rows."
    ),
    "packed": (
        "gives a sentence other logits when it shares a row with another. Keep to the mask "
        "wherever it mixes positions, or give its class `packs = False`."
    ),
    "stepwise": (
        "gives other logits token by token than for a whole sentence, so search would not find "
        "what it was trained to write. The decoder must see no later token, and earlier ones only "
        "through its attention or its state."
    ),
}


def require_promises(model: Seq2Seq) -> None:
    """Refuse a model whose logits depend on padding, on packing, or on decoding step by step."""

    def trial() -> dict[str, Array]:
        params = init_params(model, jax.random.key(0))
        return _gaps(model, jax.tree.map(_disturbed, params))

    with jax.default_matmul_precision("highest"):
        gaps = jax.device_get(jax.jit(trial)())
    for name, fault in FAULTS.items():
        if gaps.get(name, 0) > TOLERANCE:
            raise JaxmtError(f"With your parts, the model {fault}")
    _warn_of_idle_dropout(model)


def _disturbed(weights: Array) -> Array:
    """Add a small pattern, since a weight that starts at zero would hide what it multiplies."""
    pattern = jnp.cos(jnp.arange(weights.size) * 1.7).reshape(weights.shape)
    return weights + 0.02 * pattern


def _gaps(model: Seq2Seq, params: Params) -> dict[str, Array]:
    """Return how far each way of running one pair is from running it alone."""
    rng = np.random.default_rng(0)

    def sentence(words: int) -> Sentence:
        return [*rng.integers(EOS + 1, model.vocab_size, words).tolist(), EOS]

    def logits(sources: list[Sentence], targets: list[Sentence]) -> Array:
        return model.apply({"params": params}, _padded(sources), _padded(targets))

    source = sentence(4)
    target = sentence(3)
    other = sentence(5)
    alone = logits([source], [target])[0]
    ways = {
        "padded": logits([other * 2, source], [other * 2, target])[1, : len(target)],
        "stepwise": _stepwise_logits(model, params, source, target),
    }
    if model.packs:
        ways["packed"] = logits([other + source], [other + target])[0, len(other) :]
    gaps = {name: jnp.abs(each - alone).max() / alone.std() for name, each in ways.items()}
    # Here the target's padding has no padding in the source to attend to.
    gaps["not finite"] = jnp.sum(~jnp.isfinite(logits([source], [[*target, PAD]])))
    return gaps


def _padded(sentences: list[Sentence]) -> Array:
    length = max(len(ids) for ids in sentences)
    return jnp.array([ids + [PAD] * (length - len(ids)) for ids in sentences])


def _stepwise_logits(model: Seq2Seq, params: Params, source: Sentence, target: Sentence) -> Array:
    """Feed the target to two beams token by token, and return the second beam's logits."""
    stepper = Stepper([model], [params])

    def step(state: DecoderState, inputs: tuple[Array, Array]) -> tuple[DecoderState, Array]:
        token, position = inputs
        logits, state = stepper.step(state, jnp.full((1, 2), token), position)
        return state, logits[0, 1]

    state = stepper.start(stepper.encode(jnp.array([source])), 2, len(target))
    tokens = previous_tokens(jnp.array([target]))[0]
    _, logits = lax.scan(step, state, (tokens, jnp.arange(len(target))))
    return logits


def _warn_of_idle_dropout(model: Seq2Seq) -> None:
    """Warn of dropout that gets `deterministic=True` in training, as from a flag's default."""
    idle = []

    def note(
        layer: nn.Dropout,
        call: Callable,
        inputs: Array,
        deterministic: bool | None = None,
        **_: Any,
    ) -> Array:
        if layer.rate and (layer.deterministic if deterministic is None else deterministic):
            idle.append("/".join(layer.path))
        return inputs

    def training_pass(params: Params) -> None:
        ids = jnp.full((1, 1), EOS)
        key = jax.random.key(0)
        model.apply({"params": params}, ids, ids, rngs={"dropout": key, "noise": key})

    shapes = param_shapes(model)
    with intercept_dropout(note, Dropout, nn.Dropout):
        jax.eval_shape(training_pass, shapes)
    if idle:
        log.warning(
            f"The dropout at {idle[0]} gets deterministic=True in training too, so it never drops "
            "anything. Leave `deterministic` out, and it is on in training and off elsewhere."
        )
