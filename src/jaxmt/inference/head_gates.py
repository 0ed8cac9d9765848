"""A gate on each attention head (Michel et al. 2019): Concat(ξ_1 head_1, ..., ξ_h head_h) W^O.

Scaling a head is scaling its rows of W^O. So gates change only the weights, and no program is compiled for them.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float

from jaxmt.errors import JaxmtError
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.models.transformer import ATTENTIONS, Transformer

Gates = Mapping[str, Float[Array | np.ndarray, "layers heads"]]
"""For each kind of attention."""


def _output_path(kind: str, layer: int) -> tuple[str, ...]:
    stack, attention = ATTENTIONS[kind]
    return f"{stack}_{layer}", attention, "output", "kernel"


def open_gates(model: Seq2Seq, params: Params) -> dict[str, np.ndarray]:
    gates, paths = {}, flatten_dict(params)
    if isinstance(model, Transformer):
        depths = {"encoder": model.layers, "decoder": model.decoder_layers or model.layers}
        kinds = (
            kind for kind in ATTENTIONS if _output_path(kind, 0) in paths
        )  # a user's layer may lack one
        gates = {
            kind: np.ones((depths[ATTENTIONS[kind][0]], model.heads), np.float32) for kind in kinds
        }
    if not gates:
        raise JaxmtError(
            "This model has no multi-head attention, so it has no heads to mask or rank."
        )
    return gates


def gated(params: Params, gates: Gates) -> Params:
    weights = flatten_dict(params)
    for kind, layers in gates.items():
        for layer, heads in enumerate(layers):
            kernel = weights[_output_path(kind, layer)]
            weights[_output_path(kind, layer)] = (
                kernel * heads.repeat(len(kernel) // len(heads))[:, None]
            )
    return unflatten_dict(weights)


def closed_gates(model: Seq2Seq, params: Params, heads: Iterable[tuple[str, int, int]]) -> Gates:
    """All are open but those of these (kind, layer, head), from 1."""
    gates = open_gates(model, params)
    for kind, layer, head in heads:
        layers, count = gates[kind].shape if kind in gates else (0, 0)
        if layer > layers or head > count:
            raise JaxmtError(
                f"There is no head {kind}:{layer}:{head}. This model's {kind} attention has {layers} layers "
                f"of {count} heads, numbered from 1."
            )
        gates[kind][layer - 1, head - 1] = 0
    return gates


def masked(model: Seq2Seq, params: Params, heads: Sequence[tuple[str, int, int]]) -> Params:
    return gated(params, closed_gates(model, params, heads)) if heads else params
