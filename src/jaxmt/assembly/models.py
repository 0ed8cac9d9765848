"""From a config to a model: the names become parts."""

from functools import partial
from typing import Any

import flax.linen as nn

from jaxmt.config import registry
from jaxmt.config.choice import Choice
from jaxmt.config.model import CustomConfig, ModelConfig, RecurrentConfig, TransformerConfig
from jaxmt.errors import JaxmtError
from jaxmt.kernels.numerics import FLOAT32, Numerics
from jaxmt.models import cells, initializers, luong, parts, rnnsearch, transformer
from jaxmt.models.attention import AdditiveScore, Attention, MultiHeadAttention
from jaxmt.models.base import Seq2Seq
from jaxmt.part import Part
from jaxmt.tokens import EOS, PAD, UNK

registry.ATTENTION.built_in |= {
    "scaled_dot": luong.ScaledDotScore,
    "dot": luong.DotScore,
    "general": luong.GeneralScore,
    "additive": AdditiveScore,
    "concat": AdditiveScore,
}
registry.FEED_FORWARD.built_in |= {
    "relu": transformer.FeedForward,
    "gelu": Part(transformer.FeedForward, activation=nn.gelu),
    "exact_gelu": Part(transformer.FeedForward, activation=partial(nn.gelu, approximate=False)),
    "silu": Part(transformer.FeedForward, activation=nn.silu),
    "swiglu": parts.GatedFeedForward,
    "geglu": Part(parts.GatedFeedForward, activation=nn.gelu),
}
registry.NORM.built_in |= {"layer": nn.LayerNorm, "rms": nn.RMSNorm}
registry.POSITION_BIAS.built_in |= {"t5": parts.RelativeBias, "alibi": parts.LinearBias}
registry.ENCODER_LAYER.built_in["standard"] = transformer.EncoderLayer
registry.DECODER_LAYER.built_in["standard"] = transformer.DecoderLayer

registry.CELL.built_in |= {"gru": cells.GRU, "lstm": cells.LSTM}
registry.ATTENTION_WEIGHTS.built_in |= {"softmax": nn.softmax}
INITIALIZERS = {"bahdanau": initializers.BAHDANAU, "uniform": initializers.LUONG}
START_TOKENS = {"end": EOS, "padding": PAD, "unknown": UNK}


def build_model(config: ModelConfig, vocab_size: int, numerics: Numerics = FLOAT32) -> Seq2Seq:
    builders: dict[str, Any] = {
        "transformer": _transformer,
        "recurrent": _recurrent,
        "custom": _custom,
    }
    # A user's class can come to compute something else and still compare equal, as when a notebook edits its helper.
    build = object() if registry.custom_parts("model", config) else None
    return builders[config.kind](config)(vocab_size=vocab_size, numerics=numerics, build=build)


def _unless_none(parts: registry.Registry, choice: Choice) -> Part | None:
    return None if choice.name == "none" else parts.find(choice)


def _transformer(config: TransformerConfig) -> Part:
    scoring = (
        None if config.scoring.name == "scaled_dot" else registry.ATTENTION.find(config.scoring)
    )
    sizes = config.model_dump(include={"key_size", "value_size"})
    attention = Part(MultiHeadAttention, **sizes, scoring=scoring, dropout=config.attention_dropout)
    same = "layers decoder_layers width heads dropout word_dropout layer_drop positions learned_positions tie_embeddings"
    return Part(
        transformer.Transformer,
        **config.model_dump(include=set(same.split())),
        hidden_size=config.feed_forward,
        pre_norm=config.norm == "pre",
        use_bias=config.bias,
        scale_embeddings=config.scale_embeddings,
        output_bias=config.output_bias,
        start_token=START_TOKENS[config.decoder_start],
        self_attention=attention,
        cross_attention=attention,
        feed_forward=registry.FEED_FORWARD.find(config.feed_forward_block).bind(
            activation_dropout=config.activation_dropout
        ),
        norm=_unless_none(registry.NORM, config.normalization) or Part(parts.NoNorm),
        position_bias=_unless_none(registry.POSITION_BIAS, config.position_bias),
        encoder_layer=registry.ENCODER_LAYER.find(config.encoder_block),
        decoder_layer=registry.DECODER_LAYER.find(config.decoder_block),
    )


def _recurrent(config: RecurrentConfig) -> Part:
    local = config.attention.name in ("local-m", "local-p")
    score = _unless_none(registry.ATTENTION, Choice("general") if local else config.attention)
    weighting = Part(luong.LocalAttention if local else Attention)
    decoder = Part(luong.LuongDecoder if config.attend == "after" else rnnsearch.Decoder)
    return Part(
        rnnsearch.RNNsearch,
        **config.model_dump(
            include={
                "width",
                "layers",
                "residual",
                "bidirectional",
                "dropout",
                "word_dropout",
                "tie_embeddings",
            }
        ),
        embedding_size=config.embedding_size or config.width,
        maxout_size=config.output_size if config.output == "maxout" else None,
        copy_state=config.bridge == "copy",
        initializers=INITIALIZERS.get(config.init, initializers.GLOROT),
        cell=Part(
            {"gru": cells.GRU, "lstm": cells.LSTM}[config.cell.name],
            norm=_unless_none(registry.NORM, config.normalization),
        ),
        score=score and score.bind(hidden_size=config.attention_size or config.width),
        make_encoder=Part(luong.ReversedEncoder if config.reverse_source else rnnsearch.Encoder),
        make_decoder=decoder.bind(
            weighting=weighting.bind(
                window=config.window, predictive=config.attention.name == "local-p"
            ),
            input_feeding=config.input_feeding,
        ),
    )


def _custom(config: CustomConfig) -> Part:
    model = registry.MODEL.find(Choice(config.name, config.options))
    if not (isinstance(model.make, type) and issubclass(model.make, Seq2Seq)):
        raise JaxmtError(f"The model '{config.name}' must be a subclass of jaxmt.models.Seq2Seq.")
    return model
