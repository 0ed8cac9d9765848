"""A trial of a user's model against promises 3 and 4, which jaxmt's own are held to by its tests."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxmt.decoding.stepper import Stepper
from jaxmt.errors import JaxmtError
from jaxmt.models.base import Params, Seq2Seq, init_params
from jaxmt.models.dropout import dropout_off
from jaxmt.models.sequences import previous_tokens
from jaxmt.tokens import EOS, PAD

TOLERANCE = 1e-3
FAULTS = {
    "padded": "gives a sentence other logits when it is padded or has neighbours in its batch. Mask the padding "
    "wherever it mixes positions, and never mix rows.",
    "packed": "gives a sentence other logits when it shares a row with another. Keep to the mask wherever it mixes "
    "positions, or give its class `packs = False`.",
    "stepwise": "gives other logits token by token than for a whole sentence, so search would not find what it was "
    "trained to write. The decoder must see no later token, and earlier ones only through its attention or its state.",
}


def require_promises(model: Seq2Seq) -> None:
    def trial() -> dict[str, Array]:
        params = init_params(model, jax.random.key(0))
        # Disturbed, since a weight that starts at zero would hide whatever it multiplies.
        params = jax.tree.map(
            lambda x: x + 0.02 * jnp.cos(jnp.arange(x.size) * 1.7).reshape(x.shape), params
        )
        return _gaps(model, params)

    with dropout_off(), jax.default_matmul_precision("highest"):
        gaps = jax.device_get(jax.jit(trial)())
    for name, fault in FAULTS.items():
        if gaps.get(name, 0) > TOLERANCE:
            raise JaxmtError(f"With your parts, the model {fault}")


def _gaps(model: Seq2Seq, params: Params) -> dict[str, Array]:
    """How far each way of running one pair is from running it alone, relative to the logits' spread."""
    rng = np.random.default_rng(0)
    source, target, other = ([*rng.integers(EOS + 1, model.vocab_size, n), EOS] for n in (4, 3, 5))

    def logits(*sides: list[list[int]]) -> Array:
        ids = (
            jnp.array([[*row, *[PAD] * (max(map(len, side)) - len(row))] for row in side])
            for side in sides
        )
        return jnp.asarray(model.apply({"params": params}, *ids))

    alone = logits([source], [target])[0]
    others = {"padded": logits([other * 2, source], [other * 2, target])[1, : len(target)]}
    if model.packs:
        others["packed"] = logits([other + source], [other + target])[0, len(other) :]
    stepper = Stepper([model], [params])
    state = stepper.start(stepper.encode(jnp.array([source])), 2, len(target))
    inputs = (
        jnp.repeat(previous_tokens(jnp.array([target])).T[..., None], 2, axis=2),
        jnp.arange(len(target)),
    )
    others["stepwise"] = lax.scan(lambda state, x: stepper.step(state, *x)[::-1], state, inputs)[1][
        :, 0, 1
    ]
    return {name: jnp.abs(each - alone).max() / alone.std() for name, each in others.items()}
