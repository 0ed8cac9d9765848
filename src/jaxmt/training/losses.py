"""The losses, which give one value for each target token, and a batch's whole objective."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PyTree

from jaxmt.errors import JaxmtError
from jaxmt.kernels.loss import summed_loss
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.models.sequences import Ids, Vectors
from jaxmt.tokens import PAD
from jaxmt.training.dropout import dropout_by_row

Logits = Float[Array, "batch length vocab"]
PerToken = Float[Array, "batch length"]

# These are folded into an update's key. So are the rows' numbers, which are always smaller.
SECOND_PASS_STREAM = 2**31 - 1
ENCODER_STREAM = 2**31 - 2
DECODER_STREAM = 2**31 - 3


def cross_entropy(logits: Logits, targets: Ids, label_smoothing: float) -> PerToken:
    """Compute the cross-entropy with label smoothing (Vaswani §5.4).

    Args:
        logits: The model's scores for every token of the vocabulary.
        targets: The true tokens.
        label_smoothing: ε. The wanted distribution has 1 - ε on the target, plus ε / V everywhere.

    Returns:
        One loss for each token. The caller leaves out the padding.
    """
    wanted = optax.smooth_labels(jax.nn.one_hot(targets, logits.shape[-1]), label_smoothing)
    return optax.softmax_cross_entropy(logits, wanted)


def r_drop(
    logits: Logits, targets: Ids, second_logits: Logits, label_smoothing: float, alpha: float = 5.0
) -> PerToken:
    """Compute R-Drop (Liang et al. 2021): two passes with other dropout masks should agree.

    Args:
        logits: Those of the first pass.
        targets: The true tokens.
        second_logits: Those of the second pass.
        label_smoothing: As in `cross_entropy`.
        alpha: The weight of the passes' disagreement.

    Returns:
        Half of the paper's loss for each token, which keeps the scale of one cross-entropy.
    """
    first = jax.nn.log_softmax(logits)
    second = jax.nn.log_softmax(second_logits)
    both_divergences = jnp.sum((jnp.exp(first) - jnp.exp(second)) * (first - second), axis=-1)
    fit = cross_entropy(logits, targets, label_smoothing)
    fit += cross_entropy(second_logits, targets, label_smoothing)
    return (fit + alpha / 2 * both_divergences) / 2


@dataclass(frozen=True)
class Loss:
    """A loss function, with what the training step has to know of it.

    Attributes:
        function: Maps `(logits, targets)` to one value for each token.
        kernel_smoothing: If this is set, a kernel that never holds all the logits may stand in for
            `function`. It computes `cross_entropy` with this label smoothing.
        passes: With 2, `function` also gets `second_logits`, from a pass with other dropout masks.
    """

    function: Callable[..., PerToken]
    kernel_smoothing: float | None = None
    passes: Literal[1, 2] = 1


def objective(
    model: Seq2Seq,
    loss: Loss,
    key: Array,
    params: Params,
    source: Ids,
    target: Ids,
    rows: Int[Array, "batch"],
) -> Float[Array, ""]:
    """Compute what training minimises: the loss, plus all that the model sows into "losses".

    Args:
        model: The model.
        loss: The loss.
        key: This update's random key, for dropout.
        params: The model's weights.
        source: Rows of source ids.
        target: Rows of target ids.
        rows: Each row's number in the whole batch, which decides its dropout masks.

    Returns:
        The sum over the tokens that are not padding.

    Raises:
        JaxmtError: If a loss does not have one value for each token.
    """
    hidden, sown_losses = forward(model, params, source, target, key, rows)
    output_layer = model.bind({"params": params}).output_layer()
    if loss.kernel_smoothing is not None and model.numerics.fast_gradients:
        total = summed_loss(model.numerics, loss.kernel_smoothing, hidden, output_layer, target)
        return sum(sown_losses, total)

    second_pass = {}
    if loss.passes == 2:
        second_key = jax.random.fold_in(key, SECOND_PASS_STREAM)
        second_hidden, more_losses = forward(model, params, source, target, second_key, rows)
        second_pass["second_logits"] = output_layer.logits(second_hidden, model.numerics)
        sown_losses = [each / 2 for each in sown_losses + more_losses]
    logits = output_layer.logits(hidden, model.numerics)
    per_token = loss.function(logits, target, **second_pass)
    return sum(sown_losses, _sum_over_tokens(per_token, target, f"The loss {loss.function}"))


def forward(
    model: Seq2Seq, params: Params, source: Ids, target: Ids, key: Array, rows: Int[Array, "batch"]
) -> tuple[Vectors, list[Array]]:
    """Run the model with dropout. Return the decoder's vectors, and the sum of each sown loss.

    The encoder and the decoder run separately, so that it is known whose tokens a sown loss has.
    """

    def run(method: str, stream: int, *arguments: PyTree) -> tuple[PyTree, dict[str, Array]]:
        dropout_key = jax.random.fold_in(key, stream)
        # A user's part can draw from this key, which unlike the other differs between devices.
        noise_key = jax.random.fold_in(dropout_key, rows[0])
        rngs = {"dropout": dropout_key, "noise": noise_key}
        result, sown = model.apply(
            {"params": params}, *arguments, method=method, rngs=rngs, mutable="losses"
        )
        return result, _by_name(sown.get("losses", {}))

    sums = []
    with dropout_by_row(key, rows):  # A row gets the same masks on whichever device it is.
        memory, sown = run("encode", ENCODER_STREAM, source)
        for name, values in sown.items():
            sums.append(_sum_over_tokens(values, source, f"The sown loss {name}"))
        hidden, sown = run("decode", DECODER_STREAM, memory, target)
        for name, values in sown.items():
            ids = model.decoded_ids(source, target)  # In most models, this is the target.
            sums.append(_sum_over_tokens(values, ids, f"The sown loss {name}"))
    return hidden, sums


def _by_name(sown: PyTree) -> dict[str, Array]:
    """Flatten a collection. A name is the module's path, the loss's name and the call's number."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): values
        for path, values in jax.tree.leaves_with_path(sown)
    }


def _sum_over_tokens(values: Array, ids: Ids, name: str) -> Array:
    """Sum one value for each token, leaving out the padding."""
    if jnp.shape(values)[:2] != ids.shape or jnp.size(values) != ids.size:
        raise JaxmtError(
            f"{name} has the shape {jnp.shape(values)}, but must have one value for each token, "
            f"{ids.shape}, so that padding can be left out. Reduce only the other axes; or if it "
            "doesn't depend on the tokens, broadcast it."
        )
    is_token = ids != PAD
    per_token = values.reshape(ids.shape).astype(jnp.float32)
    return jnp.sum(jnp.where(is_token, per_token, 0))
