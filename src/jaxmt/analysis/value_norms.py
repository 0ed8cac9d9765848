"""The size of what each key carries, by which attention is weighted (Kobayashi et al. 2020)."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmt.models.base import AttentionMaps, Params, Seq2Seq
from jaxmt.models.maps import sown_attention
from jaxmt.models.sequences import Ids


def weights_and_norms(
    model: Seq2Seq, params: Params, source: Ids, target: Ids
) -> tuple[AttentionMaps, AttentionMaps]:
    """Return the attention maps, and the keys' norms as maps with one row of queries."""
    sown = sown_attention(model, params, source, target)
    bound = model.bind({"params": params})
    return bound.attention_maps(sown), bound.attention_maps(_norms_for_weights(sown, params))


def _norms_for_weights(sown: dict[str, Any], params: Params) -> dict[str, Any]:
    """Return what a module and its submodules sowed, with norms in the place of their weights."""
    replaced = dict(sown)
    for name, inner in sown.items():
        if isinstance(inner, Mapping):
            replaced[name] = _norms_for_weights(dict(inner), params.get(name, {}))
    if "weights" in sown and "values" in sown:
        replaced["weights"] = tuple(_norms(values, params) for values in sown["values"])
    elif "weights" in sown:  # A user's part need not sow its values.
        replaced["weights"] = tuple(jnp.ones_like(each[..., :1, :]) for each in sown["weights"])
    return replaced


def _norms(values: Float[Array, "... keys size"], params: Params) -> Float[Array, "... 1 keys"]:
    """Return the size of what a weight of 1 on each key would add to the output.

    That is ‖v W_i^O‖ in multi-head attention, and ‖v‖ where the values are not projected.
    """
    if values.ndim == 4 and "output" in params:
        kernel = params["output"]["kernel"]
        heads = values.shape[1]
        values = jnp.matmul(values, kernel.reshape(heads, -1, kernel.shape[1]), precision="highest")
    return jnp.linalg.norm(values, axis=-1)[..., None, :]
