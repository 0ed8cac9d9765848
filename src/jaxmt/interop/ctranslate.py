"""A Transformer's weights as a CTranslate2 model."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxmt import limits
from jaxmt.assembly.models import build_model
from jaxmt.config.heads import heads_named
from jaxmt.config.model import TransformerConfig
from jaxmt.data.tokenizing.base import SIDES, SPECIAL_TOKENS
from jaxmt.data.tokenizing.imported import Imported
from jaxmt.errors import JaxmtError
from jaxmt.inference.head_gates import masked
from jaxmt.models.base import Params
from jaxmt.models.positions import SINUSOIDS
from jaxmt.runs.run import Run
from jaxmt.tokens import EOS, PAD, UNK

ACTIVATIONS = {
    "relu": "RELU",
    "gelu": "GELUTanh",
    "exact_gelu": "GELU",
    "silu": "SWISH",
    "swiglu": "SWISH",
    "geglu": "GELUTanh",
}
EXPRESSIBLE = {
    "kind": ["transformer"],
    "scoring": ["scaled_dot", "dot"],
    "position_bias": ["none", "t5"],
    "positions": [*SINUSOIDS, "learned", "rotary", "none"],
    "feed_forward_block": ACTIVATIONS,
    "normalization": ["layer", "rms"],
    "encoder_block": ["standard"],
    "decoder_block": ["standard"],
}


def write_ctranslate2(run: Run, params: Params, folder: Path) -> None:
    config = _expressible(run)
    try:
        from ctranslate2.specs import (
            Activation,
            TransformerDecoderSpec,
            TransformerEncoderSpec,
            TransformerSpec,
        )
    except ImportError:
        raise JaxmtError("This format needs jaxmt's extra: pip install '.[ctranslate2]'.") from None
    model: Any = build_model(config, run.tokenizer.size)
    params = masked(model, params, heads_named(run.config.decode.mask_heads))
    design = {
        "num_heads": config.heads,
        "pre_norm": config.norm == "pre",
        "activation": Activation[ACTIVATIONS[str(config.feed_forward_block)]],
        "ffn_glu": config.feed_forward_block.name.endswith("glu"),
        "relative_attention_bias": config.position_bias.name != "none",
        "rms_norm": str(config.normalization) == "rms",
        **({"rotary_dim": 0, "rotary_interleave": True} if config.positions == "rotary" else {}),
    }
    encoder = TransformerEncoderSpec(config.layers, **design)
    spec = TransformerSpec(
        encoder, TransformerDecoderSpec(config.decoder_layers or config.layers, **design)
    )
    tables = params["embeddings"]
    spec.encoder.embeddings[0].weight = tables.get("source", tables["target"])
    spec.decoder.embeddings.weight = tables["target"]
    spec.decoder.projection.weight = tables.get("output", tables["target"])
    if config.output_bias:
        spec.decoder.projection.bias = params["logit_bias"]
    for name, side, stack in (
        ("encoder", "source", spec.encoder),
        ("decoder", "target", spec.decoder),
    ):
        stack.scale_embeddings = config.scale_embeddings
        if hasattr(stack, "position_encodings"):
            stack.position_encodings.encodings = _positions(
                config, params.get(f"{side}_input"), limits.TOKENS[side]
            )
        if config.norm == "pre":
            _set_norm(stack.layer_norm, params[f"{name}_norm"])
        for number, layer in enumerate(stack.layer):
            _set_layer(layer, params[f"{name}_{number}"], config)
            if bias := model.position_bias:
                layer.self_attention.relative_attention_bias = params[f"{name}_bias"]["table"]
                distance = (bias.defaults() | bias.options)["max_distance"]
                layer.self_attention.relative_attention_max_distance = np.int32(distance)

    source, target = (run.tokenizer.vocabulary(side) for side in SIDES)
    spec.register_source_vocabulary(source)
    spec.register_target_vocabulary(target)
    spec.config.unk_token, spec.config.bos_token, spec.config.eos_token = (
        SPECIAL_TOKENS[UNK],
        SPECIAL_TOKENS[PAD],
        SPECIAL_TOKENS[EOS],
    )
    spec.config.decoder_start_token, spec.config.add_source_eos = SPECIAL_TOKENS[model.start_token], True
    spec.config.layer_norm_epsilon = (model.norm.defaults() | model.norm.options)["epsilon"]
    spec.validate()
    spec.optimize()
    spec.save(str(folder))
    if isinstance(run.tokenizer, Imported):
        for side, sentencepiece in run.tokenizer.models.items():
            (folder / f"{side}.spm").write_bytes(sentencepiece)


def _expressible(run: Run) -> TransformerConfig:
    config: Any = run.config.model

    def refuse(key: str, remark: str = "") -> JaxmtError:
        setting = f"model.{key}: {getattr(config, key)}{remark}"
        return JaxmtError(f"The ctranslate2 format can't express {setting}. Use safetensors.")

    for key, names in EXPRESSIBLE.items():
        if str(getattr(config, key)) not in names:
            raise refuse(key)
    if options := config.normalization.options.keys() - {"epsilon"}:
        raise refuse("normalization", f" with {min(options)}")
    if config.position_bias.name != "none" and config.positions != "none":
        raise refuse("position_bias", " beside other positions")
    sizes = {size or config.width // config.heads for size in (config.key_size, config.value_size)}
    if len(sizes) > 1 or (sizes != {config.width / config.heads} and config.scoring.name != "dot"):
        raise refuse("key_size" if config.key_size else "value_size")
    return config


def _positions(config: TransformerConfig, params: Params, length: int) -> np.ndarray:
    """Always given as a table, because CTranslate2's own sinusoids are in one order only."""
    if config.positions == "learned":
        return params["positions"].take(np.arange(length), axis=0, mode="clip")
    if config.positions in ("rotary", "none"):
        return np.zeros((length, config.width), np.float32)
    return np.asarray(SINUSOIDS[config.positions](np.arange(length), config.width))  # type: ignore[arg-type]


def _set_layer(spec: Any, params: Params, config: TransformerConfig) -> None:
    sublayers = [
        spec.self_attention,
        *([spec.attention] if "cross_attention" in params else []),
        spec.ffn,
    ]
    for number, sublayer in enumerate(sublayers):
        _set_norm(sublayer.layer_norm, params[f"residual_{number}"]["norm"])
    for attention in sublayers[:-1] if config.scoring.name == "dot" else ():
        attention.queries_scale = 1.0
    _set_linear(spec.self_attention.linear[0], params["self_attention"], "query", "key", "value")
    _set_linear(spec.self_attention.linear[1], params["self_attention"], "output")
    if "cross_attention" in params:
        for linear, names in zip(
            spec.attention.linear, (["query"], ["key", "value"], ["output"]), strict=True
        ):
            _set_linear(linear, params["cross_attention"], *names)
    is_gated = "gate" in params["feed_forward"]
    _set_linear(spec.ffn.linear_0, params["feed_forward"], "gate" if is_gated else "expand")
    if is_gated:
        _set_linear(spec.ffn.linear_0_noact, params["feed_forward"], "expand")
    _set_linear(spec.ffn.linear_1, params["feed_forward"], "contract")


def _set_linear(spec: Any, params: Params, *names: str) -> None:
    spec.weight = np.ascontiguousarray(np.vstack([params[name]["kernel"].T for name in names]))
    if "bias" in params[names[0]]:
        spec.bias = np.concatenate([params[name]["bias"] for name in names])


def _set_norm(spec: Any, params: Params) -> None:
    spec.gamma = params["scale"]
    if hasattr(spec, "beta"):
        spec.beta = params.get("bias", np.zeros_like(params["scale"]))
