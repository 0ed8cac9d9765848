"""Marian (Junczys-Dowmunt et al. 2018) and so opus-mt, as settings of our Transformer and a table of names."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from jaxmt.errors import JaxmtError
from jaxmt.interop import checkpoint_import
from jaxmt.interop.checkpoint_import import AGAIN, Foreign, Vocabulary, required, take
from jaxmt.interop.weight_files import read_tensors
from jaxmt.models.positions import split_sinusoids
from jaxmt.system import storage

FILES = "source.spm", "target.spm", "vocab.json", "target_vocab.json"
BLOCKS = {"relu": "relu", "swish": "silu", "silu": "silu", "gelu": "exact_gelu", "gelu_new": "gelu"}
NEVER = -1e4
"""The bias of an id that only fills up the smaller vocabulary."""

_TO_UNTIE = '"tie_word_embeddings": false'
_PROJECTIONS = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "output": "out_proj"}
_IN_LAYER = {
    **{f"self_attention/{ours}": f"self_attn.{theirs}" for ours, theirs in _PROJECTIONS.items()},
    **{
        f"cross_attention/{ours}": f"encoder_attn.{theirs}" for ours, theirs in _PROJECTIONS.items()
    },
    "feed_forward/expand": "fc1",
    "feed_forward/contract": "fc2",
    "residual_0/norm": "self_attn_layer_norm",
}
NAMES = {
    **{
        f"{x}_#/{a}": f"model.{x}.layers.#.{b}"
        for x in ("encoder", "decoder")
        for a, b in _IN_LAYER.items()
    },
    "encoder_#/residual_1/norm": "model.encoder.layers.#.final_layer_norm",
    "decoder_#/residual_1/norm": "model.decoder.layers.#.encoder_attn_layer_norm",
    "decoder_#/residual_2/norm": "model.decoder.layers.#.final_layer_norm",
}


class Settings(BaseModel):
    """Of config.json, with the defaults of transformers."""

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


def model_settings(theirs: Settings) -> dict[str, Any]:
    for size_of in "attention_heads", "ffn_dim":
        if getattr(theirs, f"encoder_{size_of}") != getattr(theirs, f"decoder_{size_of}"):
            raise JaxmtError(
                f"The model's encoder_{size_of} and decoder_{size_of} differ. In jaxmt they are one."
            )
    return {
        "layers": theirs.encoder_layers,
        "decoder_layers": theirs.decoder_layers,
        "width": theirs.d_model,
        "heads": theirs.encoder_attention_heads,
        "feed_forward": theirs.encoder_ffn_dim,
        **theirs.model_dump(include={"dropout", "attention_dropout", "activation_dropout"}),
        "feed_forward_block": checkpoint_import.setting(
            "activation_function", theirs.activation_function, BLOCKS
        ),
        "normalization": {"name": "layer", "epsilon": 1e-5},
        "positions": "split-sinusoidal",
        "scale_embeddings": theirs.scale_embedding,
        "output_bias": True,
    }


def read(folder: Path, theirs: Settings, sides: Sequence[Vocabulary], prefix: str) -> Foreign:
    source, target = sides
    start = target.decoder_start(theirs.decoder_start_token_id)
    tensors = read_tensors(folder)
    _drop_positions(tensors)
    # Of the tables that are tied, a file may hold any.
    shared, output = tensors.pop("model.shared.weight", None), tensors.pop("lm_head.weight", None)
    may_share = theirs.share_encoder_decoder_embeddings
    stand_in = (
        shared
        if may_share and shared is not None
        else output
        if theirs.tie_word_embeddings
        else None
    )
    target_table = take(tensors, "model.decoder.embed_tokens.weight", default=stand_in)
    source_table = take(
        tensors, "model.encoder.embed_tokens.weight", default=target_table if may_share else shared
    )
    output = checkpoint_import.output_table(
        target_table, output, theirs.tie_word_embeddings, _TO_UNTIE
    )
    size = max(len(source_table), len(target_table))
    tie, tables = checkpoint_import.tied(
        source.renumbered(source_table, size),
        target.renumbered(target_table, size),
        target.renumbered(output, size),
    )
    bias = take(tensors, "final_logits_bias", default=np.zeros(len(target_table))).ravel()
    tables["logit_bias"] = target.renumbered(bias, size, NEVER)
    model = {**model_settings(theirs), "tie_embeddings": tie, "decoder_start": start}
    tokenizer = checkpoint_import.tokenizer_of(sides, size, prefix)
    config = checkpoint_import.config_of(
        tokenizer, model=model, train={"steps": 1000, "learning_rate": 5e-5}
    )
    weights = checkpoint_import.renamed(config, size, NAMES, tensors)
    params = checkpoint_import.as_params(config, size, tables | weights | tensors)
    return Foreign(config, tokenizer, params, theirs.max_position_embeddings)


def vocabularies(folder: Path, theirs: Settings) -> list[Vocabulary]:
    """Each side splits text by its own model. They number the pieces alike, unless there is a second list."""
    lists = (
        "vocab.json",
        "target_vocab.json" if (folder / "target_vocab.json").is_file() else "vocab.json",
    )
    sides = []
    for model, name in zip(("source.spm", "target.spm"), lists, strict=True):
        ids = storage.read_json(required(folder, name), dict[str, int], AGAIN)
        special = (
            ids.get("<pad>", theirs.pad_token_id),
            ids.get("<unk>", -1),
            ids.get("</s>", theirs.eos_token_id),
        )
        sides.append(
            Vocabulary(
                required(folder, model).read_bytes(), {i: x for x, i in ids.items()}, special
            )
        )
    return sides


def _drop_positions(tensors: dict[str, np.ndarray]) -> None:
    """Some checkpoints store the sinusoids, perhaps in half precision. Any other table stays, to be refused."""
    for name in [name for name in tensors if name.endswith("embed_positions.weight")]:
        length, width = tensors[name].shape
        if np.allclose(tensors[name], split_sinusoids(np.arange(length), width), atol=1e-2):  # type: ignore[arg-type]
            del tensors[name]
