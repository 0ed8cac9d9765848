"""Exporting a Transformer as a CTranslate2 model.

CTranslate2 describes a model by a tree of *specs*, into which this module copies the weights.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import flax.linen as nn
import numpy as np

from jaxmt import limits
from jaxmt.assembly.models import START_TOKENS, build_model
from jaxmt.config.heads import heads_named
from jaxmt.config.model import TransformerConfig
from jaxmt.data.tokenizing.base import SIDES, SPECIAL_TOKENS, Side, Tokenizer
from jaxmt.data.tokenizing.imported import Imported
from jaxmt.errors import JaxmtError
from jaxmt.inference.head_gates import masked
from jaxmt.interop.ctranslate_settings import ACTIVATIONS, require_exportable
from jaxmt.models.base import Params
from jaxmt.models.parts import RelativeBias
from jaxmt.models.positions import SINUSOIDS
from jaxmt.runs.run import Run
from jaxmt.system import storage
from jaxmt.tokens import EOS, PAD, UNK

if TYPE_CHECKING:
    from ctranslate2.specs import TransformerDecoderSpec, TransformerEncoderSpec, TransformerSpec
    from ctranslate2.specs.attention_spec import MultiHeadAttentionSpec
    from ctranslate2.specs.common_spec import LayerNormSpec, LinearSpec
    from ctranslate2.specs.transformer_spec import (
        FeedForwardSpec,
        TransformerDecoderLayerSpec,
        TransformerEncoderLayerSpec,
    )

_DEFAULT_EPSILONS = {"layer": nn.LayerNorm.epsilon, "rms": nn.RMSNorm.epsilon}


def write_ctranslate2(
    run: Run, params: Params, folder: Path, quantization: str | None = None
) -> None:
    """Write these weights of a run into a folder, with the heads of `decode.mask_heads` masked.

    Raises:
        JaxmtError: If CTranslate2 is not installed, or cannot reproduce the model.
    """
    config = require_exportable(run.config.model)
    spec = _empty_spec(config)
    model = build_model(config, run.tokenizer.size)
    params = masked(model, params, heads_named(run.config.decode.mask_heads))

    _set_embeddings(spec, params, config)
    _set_stack(spec.encoder, params, config, "source")
    _set_stack(spec.decoder, params, config, "target")
    _set_vocabularies(spec, run.tokenizer, config)
    norm = config.normalization
    spec.config.layer_norm_epsilon = norm.options.get("epsilon", _DEFAULT_EPSILONS[norm.name])

    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))
    if isinstance(run.tokenizer, Imported):
        for side, sentencepiece_model in run.tokenizer.models.items():
            (folder / f"{side}.spm").write_bytes(sentencepiece_model)
    _write_languages(run.tokenizer, folder)


def _write_languages(tokenizer: Tokenizer, folder: Path) -> None:
    """Write the pieces that name each language, if the model needs any."""
    pieces: dict[Side, dict[str, list[str]]] = {side: {} for side in SIDES}
    for side in SIDES:
        for language, token in tokenizer.language_tokens(side).items():
            (ids,) = tokenizer.encode_words([token], "source")
            pieces[side][language] = tokenizer.pieces(ids, "source")
    if any(pieces.values()):
        storage.write_json(folder / "languages.json", pieces)


def _empty_spec(config: TransformerConfig) -> TransformerSpec:
    """Return the spec of this architecture, without weights."""
    try:
        from ctranslate2 import specs
    except ImportError:
        raise JaxmtError(
            "This format needs CTranslate2. Install it with: pip install '.[ctranslate2]'."
        ) from None
    architecture = {
        "num_heads": config.heads,
        "pre_norm": config.norm == "pre",
        "activation": specs.Activation[ACTIVATIONS[config.feed_forward_block.name]],
        "ffn_glu": config.feed_forward_block.name.endswith("glu"),
        "relative_attention_bias": config.position_bias.name == "t5",
        "rms_norm": config.normalization.name == "rms",
    }
    if config.positions == "rotary":
        architecture["rotary_dim"] = 0  # which means all of a head's features
        architecture["rotary_interleave"] = True
    encoder = specs.TransformerEncoderSpec(config.layers, **architecture)
    decoder = specs.TransformerDecoderSpec(config.decoder_layers or config.layers, **architecture)
    return specs.TransformerSpec(encoder, decoder)


def _set_vocabularies(
    spec: TransformerSpec, tokenizer: Tokenizer, config: TransformerConfig
) -> None:
    spec.register_source_vocabulary(tokenizer.vocabulary("source"))
    spec.register_target_vocabulary(tokenizer.vocabulary("target"))
    spec.config.unk_token = SPECIAL_TOKENS[UNK]
    spec.config.bos_token = SPECIAL_TOKENS[PAD]  # jaxmt has no BOS, but CTranslate2 needs a name.
    spec.config.eos_token = SPECIAL_TOKENS[EOS]
    spec.config.decoder_start_token = SPECIAL_TOKENS[START_TOKENS[config.decoder_start]]
    spec.config.add_source_eos = True


def _set_embeddings(spec: TransformerSpec, params: Params, config: TransformerConfig) -> None:
    """Copy the three embedding tables. One that is tied is stored only as `target`."""
    tables = params["embeddings"]
    spec.encoder.embeddings[0].weight = tables.get("source", tables["target"])
    spec.decoder.embeddings.weight = tables["target"]
    spec.decoder.projection.weight = tables.get("output", tables["target"])
    if config.output_bias:
        spec.decoder.projection.bias = params["logit_bias"]


def _set_stack(
    spec: TransformerEncoderSpec | TransformerDecoderSpec,
    params: Params,
    config: TransformerConfig,
    side: Side,
) -> None:
    """Copy the positions, layers and final norm of the encoder or of the decoder."""
    stack = "encoder" if side == "source" else "decoder"
    spec.scale_embeddings = config.scale_embeddings
    if hasattr(spec, "position_encodings"):
        spec.position_encodings.encodings = _position_table(params, config, side)
    if config.norm == "pre":
        _set_norm(spec.layer_norm, params[f"{stack}_norm"])
    for number, layer in enumerate(spec.layer):
        _set_layer(layer, params[f"{stack}_{number}"], config)
        if config.position_bias.name == "t5":
            _set_relative_bias(layer.self_attention, params[f"{stack}_bias"], config)


def _position_table(params: Params, config: TransformerConfig, side: Side) -> np.ndarray:
    """Return the vector that is added at each position.

    Sinusoids are given as a table too, because CTranslate2's own come in one order only.
    """
    positions = np.arange(limits.TOKENS[side])
    if config.positions == "learned":
        table = params[f"{side}_input"]["positions"]
        return table.take(positions, axis=0, mode="clip")
    if config.positions in ("rotary", "none"):
        return np.zeros((len(positions), config.width), np.float32)
    sinusoids = SINUSOIDS[config.positions]
    return np.asarray(sinusoids(positions, config.width))  # type: ignore[arg-type]


def _set_relative_bias(
    spec: MultiHeadAttentionSpec, params: Params, config: TransformerConfig
) -> None:
    max_distance = config.position_bias.options.get("max_distance", RelativeBias.max_distance)
    spec.relative_attention_bias = params["table"]
    spec.relative_attention_max_distance = np.int32(max_distance)  # type: ignore[arg-type]


def _set_layer(
    spec: TransformerEncoderLayerSpec | TransformerDecoderLayerSpec,
    params: Params,
    config: TransformerConfig,
) -> None:
    attentions = [spec.self_attention]
    _set_self_attention(spec.self_attention, params["self_attention"])
    if "cross_attention" in params:
        attentions.append(spec.attention)
        _set_cross_attention(spec.attention, params["cross_attention"])
    _set_feed_forward(spec.ffn, params["feed_forward"])

    for number, sublayer in enumerate([*attentions, spec.ffn]):
        _set_norm(sublayer.layer_norm, params[f"residual_{number}"]["norm"])
    if config.scoring.name == "dot":
        for attention in attentions:
            attention.queries_scale = 1.0


def _set_self_attention(spec: MultiHeadAttentionSpec, params: Params) -> None:
    _set_linear(spec.linear[0], params["query"], params["key"], params["value"])
    _set_linear(spec.linear[1], params["output"])


def _set_cross_attention(spec: MultiHeadAttentionSpec, params: Params) -> None:
    _set_linear(spec.linear[0], params["query"])
    _set_linear(spec.linear[1], params["key"], params["value"])
    _set_linear(spec.linear[2], params["output"])


def _set_feed_forward(spec: FeedForwardSpec, params: Params) -> None:
    """Copy a feed-forward block. CTranslate2 applies the activation to `linear_0`."""
    if "gate" in params:
        _set_linear(spec.linear_0, params["gate"])
        _set_linear(spec.linear_0_noact, params["expand"])
    else:
        _set_linear(spec.linear_0, params["expand"])
    _set_linear(spec.linear_1, params["contract"])


def _set_linear(spec: LinearSpec, *layers: Params) -> None:
    """Fuse linear layers that read the same input into one, with a row for each output."""
    weight = np.vstack([layer["kernel"].T for layer in layers])
    spec.weight = np.ascontiguousarray(weight)
    if "bias" in layers[0]:
        spec.bias = np.concatenate([layer["bias"] for layer in layers])


def _set_norm(spec: LayerNormSpec, params: Params) -> None:
    """Copy a norm. CTranslate2's LayerNorm always has a bias, so a missing one becomes zeros."""
    spec.gamma = params["scale"]
    if hasattr(spec, "beta"):
        spec.beta = params.get("bias", np.zeros_like(params["scale"]))
