"""Reads the attention weights out of a model."""

from typing import Any

from jaxmt.models.base import AttentionMaps, Params, Seq2Seq
from jaxmt.models.sequences import Ids


def attention_weights(model: Seq2Seq, params: Params, source: Ids, target: Ids) -> AttentionMaps:
    """Compute the attention weights with which a model predicts a given target.

    Args:
        model: The model.
        params: Its weights.
        source: Rows of ids, which end in EOS and are padded with 0.
        target: Their translations, in the same form.

    Returns:
        Arrays [batch, layers, heads, queries, keys] under "cross", "encoder" and "decoder", as far
        as the model has those. Row i of "cross" is used to predict target token i.
    """
    sown = sown_attention(model, params, source, target)
    return model.bind({"params": params}).attention_maps(sown)


def sown_attention(model: Seq2Seq, params: Params, source: Ids, target: Ids) -> dict[str, Any]:
    """Return what a pass sows into the "attention" collection, nested as the modules are."""
    variables = {"params": params}
    _, sown = model.apply(variables, source, target, method="hidden", mutable="attention")
    return sown.get("attention", {})
