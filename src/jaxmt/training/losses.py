"""The losses, one value for each target token, and a batch's whole objective."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from jaxmt.config import registry
from jaxmt.errors import JaxmtError
from jaxmt.kernels.loss import summed_loss
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.models.dropout import dropout_by_row, not_by_row
from jaxmt.models.sequences import Ids, Vectors
from jaxmt.part import Part
from jaxmt.tokens import PAD

Logits = Float[Array, "batch length vocab"]
PerToken = Float[Array, "batch length"]


@dataclass(frozen=True)
class Loss:
    """A loss function, with what the training step has to know of it."""

    function: Callable[..., PerToken]
    """Maps `(logits, targets)` to one value for each token."""
    label_smoothing: float | None = None
    """Set this only if `function` is `cross_entropy` with it. A faster kernel then stands in."""
    passes: int = 1
    """With 2, `function` also gets the `second_logits` of a pass with other dropout masks."""


def cross_entropy(logits: Logits, targets: Ids, label_smoothing: float) -> PerToken:
    """Vaswani §5.4: against (1 - ε) on the target, plus ε / V everywhere."""
    wanted = optax.smooth_labels(jax.nn.one_hot(targets, logits.shape[-1]), label_smoothing)
    return optax.softmax_cross_entropy(logits, wanted)


def r_drop(
    logits: Logits, targets: Ids, second_logits: Logits, label_smoothing: float, alpha: float = 5.0
) -> PerToken:
    """Liang et al. 2021: two passes with other dropout masks should agree. Halved, to stay a loss per token."""
    first, second = jax.nn.log_softmax(logits), jax.nn.log_softmax(second_logits)
    both_divergences = jnp.sum((jnp.exp(first) - jnp.exp(second)) * (first - second), axis=-1)
    fit = cross_entropy(logits, targets, label_smoothing) + cross_entropy(
        second_logits, targets, label_smoothing
    )
    return (fit + alpha / 2 * both_divergences) / 2


registry.LOSS.built_in |= {"cross_entropy": cross_entropy, "r_drop": r_drop}

# Beyond any row's number, with which a key is folded too.
_SECOND_PASS, _ENCODER, _DECODER = (2**31 - n for n in (1, 2, 3))


def objective(
    model: Seq2Seq,
    loss: Loss | Part,
    key: Array,
    params: Params,
    source: Ids,
    target: Ids,
    rows: Int[Array, "batch"],
) -> Float[Array, ""]:
    """The loss and all that the model sows into "losses", summed over the tokens that are not padding."""
    if not isinstance(loss, Loss):  # TRANSITIONAL
        loss = Loss(
            loss,
            loss.options["label_smoothing"] if loss.make is cross_entropy else None,
            1 + loss.takes("second_logits"),
        )
    hidden, sown = forward(model, params, source, target, key, rows)
    layer = model.bind({"params": params}).output_layer()
    if loss.label_smoothing is not None and model.numerics.fast_gradients:
        return sum(
            sown,
            summed_loss(model.numerics, loss.label_smoothing, hidden, layer, target),
        )
    others = {}
    if loss.passes == 2:
        second, more = forward(
            model, params, source, target, jax.random.fold_in(key, _SECOND_PASS), rows
        )
        others["second_logits"] = layer.logits(second, model.numerics)
        sown = [each / 2 for each in (*sown, *more)]
    values = loss.function(layer.logits(hidden, model.numerics), target, **others)
    return sum(sown, _over_tokens(values, target, f"The loss {loss.function}"))


def forward(
    model: Seq2Seq, params: Params, source: Ids, target: Ids, key: Array, rows: Int[Array, "batch"]
) -> tuple[Vectors, list[Array]]:
    """A training pass. Each side runs by itself, so that what it sows is matched with its own tokens."""

    def run(method: str, stream: int, *arguments: Any) -> tuple[Any, list[Array]]:
        shared = jax.random.fold_in(key, stream)
        rngs = {"dropout": shared, "noise": jax.random.fold_in(shared, rows[0])}
        result, sown = model.apply(
            {"params": params}, *arguments, method=method, rngs=rngs, mutable="losses"
        )
        named = (
            (jax.tree_util.keystr(path[1:-1], simple=True, separator="/"), x)
            for path, x in jax.tree.leaves_with_path(sown)
        )
        return result, [
            _over_tokens(values, arguments[-1], f"The sown loss {name}") for name, values in named
        ]

    def with_rows(count: int) -> Any:
        ids = (jnp.zeros((count, side.shape[1]), jnp.int32) for side in (source, target))
        return model.apply(
            {"params": params}, *ids, method="hidden", rngs={"dropout": key, "noise": key}
        )

    with dropout_by_row(key, rows, not_by_row(with_rows) if model.build else ()):
        memory, of_source = run("encode", _ENCODER, source)
        hidden, of_target = run("decode", _DECODER, memory, target)
    return hidden, of_source + of_target


def _over_tokens(values: Array, ids: Ids, name: str) -> Array:
    if jnp.shape(values) not in (ids.shape, (*ids.shape, 1)):
        raise JaxmtError(
            f"{name} has the shape {jnp.shape(values)}, but must have one value for each token, {ids.shape}, so that "
            "padding can be left out. Reduce only the other axes; or if it doesn't depend on the tokens, broadcast it."
        )
    return jnp.sum(jnp.where(ids != PAD, values.reshape(ids.shape).astype(jnp.float32), 0))
