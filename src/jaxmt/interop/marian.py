"""Importing Marian (Junczys-Dowmunt et al. 2018), and so opus-mt, as jaxmt's Transformer."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel

from jaxmt.errors import JaxmtError
from jaxmt.interop import weight_mapping
from jaxmt.interop.checkpoint_import import (
    ImportedModel,
    Settings,
    convert_setting,
    imported_config,
)
from jaxmt.interop.model_files import DOWNLOAD_AGAIN, read_json, require_file
from jaxmt.interop.vocabularies import Vocabularies, Vocabulary
from jaxmt.interop.weight_files import Tensors, read_tensors
from jaxmt.interop.weight_mapping import pop_tensor
from jaxmt.models.positions import split_sinusoids
from jaxmt.system import storage

_FEED_FORWARD_BLOCKS = {
    "relu": "relu",
    "swish": "silu",
    "silu": "silu",
    "gelu": "exact_gelu",
    "gelu_new": "gelu",
}
_FINE_TUNING: Settings = {"steps": 1000, "learning_rate": 5e-5}
_PADDING_BIAS = -1e4
"""The ids that only pad the smaller vocabulary get this bias, so that they are never written."""
_HOW_TO_UNTIE = '"tie_word_embeddings": false'
_PROJECTIONS = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "output": "out_proj"}


class MarianConfig(BaseModel):
    """Holds the keys of config.json that matter here, with the defaults of transformers."""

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


class MarianImporter:
    """Reads a Marian model from the folder in which transformers saved it.

    Raises:
        JaxmtError: If its config.json describes a model that jaxmt cannot compute.
    """

    tokenizer_files: tuple[str, ...] = (
        "source.spm",
        "target.spm",
        "vocab.json",
        "target_vocab.json",
    )

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._marian = read_json(folder / "config.json", MarianConfig)
        self._model_settings = _model_settings(self._marian)

    def read_vocabularies(self) -> Vocabularies:
        """Return both vocabularies. They share their ids, unless the target has its own list."""
        has_target_list = (self._folder / "target_vocab.json").is_file()
        target_list = "target_vocab.json" if has_target_list else "vocab.json"
        return Vocabularies(
            source=self._read_vocabulary("source.spm", "vocab.json"),
            target=self._read_vocabulary("target.spm", target_list),
        )

    def _read_vocabulary(self, model_file: str, list_file: str) -> Vocabulary:
        list_path = require_file(self._folder, list_file)
        ids: dict[str, int] = storage.read_json(list_path, dict[str, int], DOWNLOAD_AGAIN)
        return Vocabulary(
            sentencepiece=require_file(self._folder, model_file).read_bytes(),
            pieces={token: piece for piece, token in ids.items()},
            pad_id=ids.get("<pad>", self._marian.pad_token_id),
            unk_id=ids.get("<unk>", -1),  # No embedding has the id -1, so it will be refused.
            eos_id=ids.get("</s>", self._marian.eos_token_id),
        )

    def read_model(self, vocabularies: Vocabularies, prefix: str) -> ImportedModel:
        """Read the weights, and return the model. `prefix` goes before each source."""
        source = vocabularies.source
        target = vocabularies.target
        decoder_start = target.decoder_start(self._marian.decoder_start_token_id)
        tensors = read_tensors(self._folder)
        _drop_sinusoids(tensors)

        source_table, target_table, output_table = _pop_tables(tensors, self._marian)
        size = max(len(source_table), len(target_table))
        embeddings = weight_mapping.tie_equal_tables(
            source=source.renumber(source_table, size),
            target=target.renumber(target_table, size),
            output=target.renumber(output_table, size),
        )
        bias = pop_tensor(tensors, "final_logits_bias", default=np.zeros(len(target_table)))
        logit_bias = target.renumber(bias.ravel(), size, padding=_PADDING_BIAS)

        tokenizer = vocabularies.tokenizer(size, prefix)
        model_settings: Settings = {
            **self._model_settings,
            "tie_embeddings": embeddings.tie_embeddings,
            "decoder_start": decoder_start,
        }
        config = imported_config(tokenizer, {"model": model_settings, "train": _FINE_TUNING})

        layers = weight_mapping.pop_renamed(tensors, _module_names(), config, size)
        # Any tensors that are left over are passed on too, so that they are refused.
        weights = {**embeddings.tables, "logit_bias": logit_bias, **layers, **tensors}
        params = weight_mapping.build_params(weights, config, size)
        return ImportedModel(config, tokenizer, params, self._marian.max_position_embeddings)


def _model_settings(marian: MarianConfig) -> Settings:
    """Return the `model` section of a config, without the keys that depend on other files."""
    if marian.encoder_attention_heads != marian.decoder_attention_heads:
        raise _stacks_differ("attention_heads")
    if marian.encoder_ffn_dim != marian.decoder_ffn_dim:
        raise _stacks_differ("ffn_dim")
    block = convert_setting("activation_function", marian.activation_function, _FEED_FORWARD_BLOCKS)
    return {
        "layers": marian.encoder_layers,
        "decoder_layers": marian.decoder_layers,
        "width": marian.d_model,
        "heads": marian.encoder_attention_heads,
        "feed_forward": marian.encoder_ffn_dim,
        "dropout": marian.dropout,
        "attention_dropout": marian.attention_dropout,
        "activation_dropout": marian.activation_dropout,
        "feed_forward_block": block,
        "normalization": {"name": "layer", "epsilon": 1e-5},
        "positions": "split-sinusoidal",
        "scale_embeddings": marian.scale_embedding,
        "output_bias": True,
    }


def _stacks_differ(size: str) -> JaxmtError:
    return JaxmtError(
        f"The model's encoder_{size} and decoder_{size} differ. "
        "jaxmt can import only models in which they are equal."
    )


def _module_names() -> dict[str, str]:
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


def _pop_tables(
    tensors: Tensors, marian: MarianConfig
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Remove and return the source's, the target's and the output's table.

    Of the tables that are tied, a file may hold any one, so each has another to fall back on.
    """
    shared = tensors.pop("model.shared.weight", None)
    lm_head = tensors.pop("lm_head.weight", None)

    tied_to_target: np.ndarray | None
    if marian.share_encoder_decoder_embeddings and shared is not None:
        tied_to_target = shared
    elif marian.tie_word_embeddings:
        tied_to_target = lm_head
    else:
        tied_to_target = None
    target = pop_tensor(tensors, "model.decoder.embed_tokens.weight", default=tied_to_target)

    tied_to_source = target if marian.share_encoder_decoder_embeddings else shared
    source = pop_tensor(tensors, "model.encoder.embed_tokens.weight", default=tied_to_source)

    output = weight_mapping.output_table(target, lm_head, marian.tie_word_embeddings, _HOW_TO_UNTIE)
    return source, target, output


def _drop_sinusoids(tensors: Tensors) -> None:
    """Remove the position tables that some checkpoints store, since jaxmt computes the sinusoids.

    A table with other values stays, and is refused later as left over.
    """
    table_names = [name for name in tensors if name.endswith("embed_positions.weight")]
    for name in table_names:
        length, width = tensors[name].shape
        expected = split_sinusoids(np.arange(length), width)  # type: ignore[arg-type]
        if np.allclose(tensors[name], expected, atol=1e-2):  # They may be in half precision.
            del tensors[name]
