"""A gate on each attention head (Michel et al. 2019): Concat(ξ_1 head_1, ..., ξ_h head_h) W^O.

Scaling a head is scaling its rows of W^O. So gates change only the weights, and no program has to
be compiled for them.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float

from jaxmt.errors import JaxmtError
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.models.transformer import ATTENTIONS
from jaxmt.models.transformer_base import TransformerBase

Gates = Mapping[str, Float[Array | np.ndarray, "layers heads"]]
"""The gates of each kind of attention."""
Head = tuple[str, int, int]
"""A head's kind, layer and number, counted from 1."""


def _output_path(kind: str, layer: int) -> tuple[str, ...]:
    """Return where W^O is in the weights."""
    stack, attention = ATTENTIONS[kind]
    return f"{stack}_{layer}", attention, "output", "kernel"


def open_gates(model: Seq2Seq, params: Params) -> dict[str, np.ndarray]:
    """Return gates of 1 for each kind of attention that the model's layers have."""
    gates = {}
    paths = flatten_dict(params)
    for kind in ATTENTIONS:
        layers = 0
        while _output_path(kind, layers) in paths:
            layers += 1
        if layers and isinstance(model, TransformerBase):
            gates[kind] = np.ones((layers, model.heads), np.float32)
    if not gates:
        raise JaxmtError(
            "This model has no multi-head attention, so it has no heads to mask or rank."
        )
    return gates


def gated(params: Params, gates: Gates) -> Params:
    """Return the weights with each head's rows of W^O multiplied by its gate."""
    weights = flatten_dict(params)
    for kind, layers in gates.items():
        for layer, heads in enumerate(layers):
            path = _output_path(kind, layer)
            rows_per_head = len(weights[path]) // len(heads)
            weights[path] = weights[path] * heads.repeat(rows_per_head)[:, None]
    return unflatten_dict(weights)


def closed_gates(model: Seq2Seq, params: Params, heads: Iterable[Head]) -> Gates:
    """Return gates of 0 for these heads, and of 1 for all others."""
    gates = open_gates(model, params)
    for kind, layer, head in heads:
        if kind not in gates:
            raise JaxmtError(
                f"There is no head {kind}:{layer}:{head}. This model has only "
                f"{' and '.join(gates)} attention."
            )
        layers, count = gates[kind].shape
        if layer > layers or head > count:
            raise JaxmtError(
                f"There is no head {kind}:{layer}:{head}. This model's {kind} attention has "
                f"{layers} layers of {count} heads, numbered from 1."
            )
        gates[kind][layer - 1, head - 1] = 0
    return gates


def masked(model: Seq2Seq, params: Params, heads: Sequence[Head]) -> Params:
    """Return the weights with these heads switched off."""
    if not heads:
        return params
    return gated(params, closed_gates(model, params, heads))
