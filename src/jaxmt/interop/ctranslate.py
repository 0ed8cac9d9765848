"""A Transformer's weights as a CTranslate2 model."""

from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np

from jaxmt import limits
from jaxmt.config.model import TransformerConfig
from jaxmt.data.tokenizing.base import SIDES, SPECIAL
from jaxmt.errors import JaxmtError
from jaxmt.models.base import Params
from jaxmt.models.positions import sinusoids
from jaxmt.runs.run import Run
from jaxmt.tokens import EOS, PAD, UNK


def write_ctranslate2(run: Run, params: Params, folder: Path) -> None:
    config = _expressible(run)
    try:
        from ctranslate2.specs import TransformerSpec
    except ImportError:
        raise JaxmtError("This format needs jaxmt's extra: pip install '.[ctranslate2]'.") from None
    depths = config.layers, config.decoder_layers or config.layers
    spec = TransformerSpec.from_config(depths, config.heads, pre_norm=config.norm == "pre")
    tables = params["embeddings"]
    spec.encoder.embeddings[0].weight = tables.get("source", tables["target"])
    spec.decoder.embeddings.weight = tables["target"]
    spec.decoder.projection.weight = tables.get("output", tables["target"])
    for name, side, stack in ("encoder", "source", spec.encoder), ("decoder", "target", spec.decoder):
        stack.position_encodings.encodings = _positions(config, params.get(f"{side}_input"), limits.TOKENS[side])
        if config.norm == "pre":
            _set_norm(stack.layer_norm, params[f"{name}_norm"])
        for number, layer in enumerate(stack.layer):
            _set_layer(layer, params[f"{name}_{number}"])

    source, target = (run.tokenizer.vocabulary(side) for side in SIDES)
    spec.register_source_vocabulary(source)
    spec.register_target_vocabulary(target)
    spec.config.unk_token, spec.config.bos_token, spec.config.eos_token = SPECIAL[UNK], SPECIAL[PAD], SPECIAL[EOS]
    spec.config.decoder_start_token, spec.config.add_source_eos = SPECIAL[EOS], True
    spec.config.layer_norm_epsilon = nn.LayerNorm.epsilon
    spec.validate()
    spec.optimize()
    spec.save(str(folder))


def _expressible(run: Run) -> TransformerConfig:
    config = run.config.model

    def refuse(key: str) -> JaxmtError:
        return JaxmtError(f"The ctranslate2 format can't express model.{key}: {getattr(config, key)}. Use safetensors.")

    if not isinstance(config, TransformerConfig):
        raise refuse("kind")
    for key in (
        "scoring",
        "position_bias",
        "feed_forward_block",
        "normalization",
        "bias",
        "encoder_block",
        "decoder_block",
    ):
        if getattr(config, key) != TransformerConfig.model_fields[key].default:
            raise refuse(key)
    if config.positions == "rotary":
        raise refuse("positions")
    for key in "key_size", "value_size":
        if getattr(config, key) not in (None, config.width / config.heads):
            raise refuse(key)
    return config


def _positions(config: TransformerConfig, params: Params, length: int) -> np.ndarray:
    """Always given as a table, because CTranslate2's own sinusoids are in another order."""
    if config.positions == "learned":
        return params["positions"].take(np.arange(length), axis=0, mode="clip")
    if config.positions == "none":
        return np.zeros((length, config.width), np.float32)
    return np.asarray(sinusoids(np.arange(length), config.width))  # type: ignore[arg-type]


def _set_layer(spec: Any, params: Params) -> None:
    sublayers = [spec.self_attention, *([spec.attention] if "cross_attention" in params else []), spec.ffn]
    for number, sublayer in enumerate(sublayers):
        _set_norm(sublayer.layer_norm, params[f"residual_{number}"]["norm"])
    _set_linear(spec.self_attention.linear[0], params["self_attention"], "query", "key", "value")
    _set_linear(spec.self_attention.linear[1], params["self_attention"], "output")
    if "cross_attention" in params:
        for linear, names in zip(spec.attention.linear, (["query"], ["key", "value"], ["output"]), strict=True):
            _set_linear(linear, params["cross_attention"], *names)
    _set_linear(spec.ffn.linear_0, params["feed_forward"], "expand")
    _set_linear(spec.ffn.linear_1, params["feed_forward"], "contract")


def _set_linear(spec: Any, params: Params, *names: str) -> None:
    spec.weight = np.ascontiguousarray(np.vstack([params[name]["kernel"].T for name in names]))
    spec.bias = np.concatenate([params[name]["bias"] for name in names])


def _set_norm(spec: Any, params: Params) -> None:
    spec.gamma, spec.beta = params["scale"], params["bias"]
