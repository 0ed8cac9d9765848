"""What Marian and M2M-100 have in common, because transformers gives both the layout of BART."""

from collections.abc import Callable

import numpy as np
from pydantic import BaseModel

from jaxmt.errors import JaxmtError
from jaxmt.interop.checkpoint_import import Settings, convert_setting
from jaxmt.interop.weight_files import Tensors
from jaxmt.interop.weight_mapping import output_table, pop_tensor

FINE_TUNING: Settings = {"steps": 1000, "learning_rate": 5e-5}
_FEED_FORWARD_BLOCKS = {
    "relu": "relu",
    "swish": "silu",
    "silu": "silu",
    "gelu": "exact_gelu",
    "gelu_new": "gelu",
}
_HOW_TO_UNTIE = '"tie_word_embeddings": false'
_PROJECTIONS = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "output": "out_proj"}


class BartConfig(BaseModel):
    """Holds the keys of config.json that matter here, with transformers' defaults for Marian."""

    d_model: int = 1024
    encoder_layers: int = 12
    decoder_layers: int = 12
    encoder_attention_heads: int = 16
    decoder_attention_heads: int = 16
    encoder_ffn_dim: int = 4096
    decoder_ffn_dim: int = 4096
    activation_function: str = "gelu"
    dropout: float = 0.1
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    scale_embedding: bool = False
    share_encoder_decoder_embeddings: bool = True
    tie_word_embeddings: bool = True
    pad_token_id: int = 58100
    eos_token_id: int = 0
    decoder_start_token_id: int = 58100
    max_position_embeddings: int = 1024


def model_settings(bart: BartConfig) -> Settings:
    """Return the keys of a config's `model` section that config.json decides."""
    if bart.encoder_attention_heads != bart.decoder_attention_heads:
        raise _stacks_differ("attention_heads")
    if bart.encoder_ffn_dim != bart.decoder_ffn_dim:
        raise _stacks_differ("ffn_dim")
    block = convert_setting("activation_function", bart.activation_function, _FEED_FORWARD_BLOCKS)
    return {
        "layers": bart.encoder_layers,
        "decoder_layers": bart.decoder_layers,
        "width": bart.d_model,
        "heads": bart.encoder_attention_heads,
        "feed_forward": bart.encoder_ffn_dim,
        "dropout": bart.dropout,
        "attention_dropout": bart.attention_dropout,
        "activation_dropout": bart.activation_dropout,
        "feed_forward_block": block,
        "normalization": {"name": "layer", "epsilon": 1e-5},
        "scale_embeddings": bart.scale_embedding,
    }


def _stacks_differ(size: str) -> JaxmtError:
    return JaxmtError(
        f"The model's encoder_{size} and decoder_{size} differ. "
        "jaxmt can import only models in which they are equal."
    )


def module_names() -> dict[str, str]:
    """Return the name in transformers of each jaxmt module. `#` is a layer's number."""
    in_every_layer = {
        "feed_forward/expand": "fc1",
        "feed_forward/contract": "fc2",
        "residual_0/norm": "self_attn_layer_norm",
    }
    only_in_encoder = {"residual_1/norm": "final_layer_norm"}
    only_in_decoder = {
        "residual_1/norm": "encoder_attn_layer_norm",
        "residual_2/norm": "final_layer_norm",
    }
    for ours, theirs in _PROJECTIONS.items():
        in_every_layer[f"self_attention/{ours}"] = f"self_attn.{theirs}"
        only_in_decoder[f"cross_attention/{ours}"] = f"encoder_attn.{theirs}"

    names = {}
    for ours, theirs in (in_every_layer | only_in_encoder).items():
        names[f"encoder_#/{ours}"] = f"model.encoder.layers.#.{theirs}"
    for ours, theirs in (in_every_layer | only_in_decoder).items():
        names[f"decoder_#/{ours}"] = f"model.decoder.layers.#.{theirs}"
    return names


def pop_tables(tensors: Tensors, bart: BartConfig) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Remove and return the source's, the target's and the output's table.

    Of the tables that are tied, a file may hold any one, so each has another to fall back on.
    """
    shared = tensors.pop("model.shared.weight", None)
    lm_head = tensors.pop("lm_head.weight", None)

    tied_to_target: np.ndarray | None
    if bart.share_encoder_decoder_embeddings and shared is not None:
        tied_to_target = shared
    elif bart.tie_word_embeddings:
        tied_to_target = lm_head
    else:
        tied_to_target = None
    target = pop_tensor(tensors, "model.decoder.embed_tokens.weight", default=tied_to_target)

    tied_to_source = target if bart.share_encoder_decoder_embeddings else shared
    source = pop_tensor(tensors, "model.encoder.embed_tokens.weight", default=tied_to_source)

    output = output_table(target, lm_head, bart.tie_word_embeddings, _HOW_TO_UNTIE)
    return source, target, output


def drop_sinusoids(tensors: Tensors, sinusoids: Callable) -> None:
    """Remove the position tables that some checkpoints store, since jaxmt computes the sinusoids.

    A table with other values stays, and is refused later as left over.
    """
    table_names = [name for name in tensors if name.endswith("embed_positions.weight")]
    for name in table_names:
        length, width = tensors[name].shape
        expected = sinusoids(np.arange(length), width)
        if np.allclose(tensors[name], expected, atol=1e-2):  # They may be in half precision.
            del tensors[name]
