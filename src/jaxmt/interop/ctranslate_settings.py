"""The model settings that an export to CTranslate2 reproduces.

Everything that is not listed here is refused. So a key, a value or an option that jaxmt gains later
cannot silently give an exported model that computes something else.
"""

import json
from collections.abc import Collection

from jaxmt.config.choice import Choice
from jaxmt.config.model import ModelConfig, TransformerConfig
from jaxmt.errors import JaxmtError

ACTIVATIONS = {
    "relu": "RELU",
    "gelu": "GELUTanh",
    "exact_gelu": "GELU",
    "silu": "SWISH",
    "swiglu": "SWISH",
    "geglu": "GELUTanh",
}
"""This maps each `feed_forward_block` to the name of its activation in CTranslate2."""

_ANY_VALUE = {
    # The export reads these, or they show in the shapes of the weights.
    "layers",
    "decoder_layers",
    "width",
    "heads",
    "key_size",
    "value_size",
    "feed_forward",
    "learned_positions",
    "bias",
    "scale_embeddings",
    "output_bias",
    # These act only in training.
    "dropout",
    "attention_dropout",
    "activation_dropout",
    "word_dropout",
    "layer_drop",
}
"""These keys may have any value."""

_LISTED_VALUES: dict[str, Collection[str]] = {
    "kind": ["transformer"],
    "scoring": ["scaled_dot", "dot"],
    "position_bias": ["none", "t5"],
    "positions": [
        "sinusoidal",
        "split-sinusoidal",
        "fairseq-sinusoidal",
        "learned",
        "rotary",
        "none",
    ],
    "feed_forward_block": ACTIVATIONS,
    "normalization": ["layer", "rms"],
    "norm": ["post", "pre"],
    "tie_embeddings": ["all", "target", "inputs", "none"],
    "decoder_start": ["end", "padding", "unknown", "language"],
}
"""These keys may have the listed values. A key in neither table must keep its default."""

_LISTED_OPTIONS = {
    "normalization": {"epsilon"},
    "position_bias": {"buckets", "max_distance"},
    "feed_forward_block": {"hidden_size", "activation_dropout"},
}
"""A part may have only these options, as in `{name: rms, epsilon: 1e-5}`."""


def require_exportable(config: ModelConfig) -> TransformerConfig:
    """Return the config if CTranslate2 can compute the same model.

    Raises:
        JaxmtError: If it cannot. The message names the setting.
    """
    if config.kind != "transformer":
        raise _unsupported(f"kind: {config.kind}")
    for key in type(config).model_fields:
        _require_supported_value(config, key)
        _require_supported_options(config, key)
    if config.position_bias.name != "none" and config.positions != "none":
        raise _unsupported(
            f"position_bias: {config.position_bias} together with positions: {config.positions}"
        )
    _require_supported_head_size(config)
    return config


def _require_supported_value(config: TransformerConfig, key: str) -> None:
    if key in _ANY_VALUE:
        return
    if key == "kv_heads" and config.kv_heads == config.heads:  # This is what the default means.
        return
    value = _as_text(getattr(config, key))
    default = type(config).model_fields[key].get_default(call_default_factory=True)
    if value not in _LISTED_VALUES.get(key, [_as_text(default)]):
        raise _unsupported(f"{key}: {value}")


def _as_text(value: object) -> str:
    """Return a setting as a config writes it, without a part's options."""
    if isinstance(value, Choice):
        return value.name
    if isinstance(value, str):
        return value
    return json.dumps(value, default=str)


def _require_supported_options(config: TransformerConfig, key: str) -> None:
    choice = getattr(config, key)
    if not isinstance(choice, Choice):
        return
    unsupported = choice.options.keys() - _LISTED_OPTIONS.get(key, set())
    if unsupported:
        raise _unsupported(f"{key}: {choice.name} with the option {min(unsupported)}")


def _require_supported_head_size(config: TransformerConfig) -> None:
    """Require keys and values of one size. With scaled scores, that must be width / heads."""
    usual_size = config.width // config.heads
    key_size = config.key_size or usual_size
    value_size = config.value_size or usual_size
    heads_fill_width = key_size * config.heads == config.width
    if key_size == value_size and (heads_fill_width or config.scoring.name == "dot"):
        return
    if config.key_size:
        raise _unsupported(f"key_size: {config.key_size}")
    raise _unsupported(f"value_size: {config.value_size}")


def _unsupported(setting: str) -> JaxmtError:
    return JaxmtError(
        f"The export to ctranslate2 can't express model.{setting}. "
        "Export this model as safetensors instead."
    )
