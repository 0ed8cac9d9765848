"""Builds the model that a config describes. The config's names become factories of modules."""

from collections.abc import Callable
from typing import Any

from jaxmt.assembly import built_in  # noqa: F401 (importing it fills the registries)
from jaxmt.assembly.binding import Factory, TransformerFactory, call_with_positions
from jaxmt.config import registry
from jaxmt.config.choice import Choice
from jaxmt.config.model import (
    LOCAL_ATTENTION,
    CustomConfig,
    DecoderOnlyConfig,
    ModelConfig,
    RecurrentConfig,
    TransformerConfig,
    TransformerLayersConfig,
)
from jaxmt.errors import JaxmtError
from jaxmt.kernels.numerics import FLOAT32, Numerics
from jaxmt.models import gnmt, initializers, luong, rnnsearch
from jaxmt.models.base import Seq2Seq
from jaxmt.models.cells import Cell
from jaxmt.models.coverage import CoverageAttention
from jaxmt.models.decoder_only import DecoderOnly
from jaxmt.models.flax_cell import FlaxCell
from jaxmt.models.forced_language import ForcedLanguageTransformer
from jaxmt.models.multi_head import MultiHeadAttention
from jaxmt.models.parts import NoNorm
from jaxmt.models.single_head import Attention
from jaxmt.models.transformer import Transformer
from jaxmt.part import Part
from jaxmt.tokens import EOS, PAD, UNK

INITIALIZERS = {
    "auto": initializers.GLOROT,
    "glorot": initializers.GLOROT,
    "bahdanau": initializers.BAHDANAU,
    "uniform": initializers.LUONG,
}
START_TOKENS = {"end": EOS, "padding": PAD, "unknown": UNK, "language": EOS}
DECODERS = {"before": rnnsearch.Decoder, "after": luong.LuongDecoder, "bottom": gnmt.GNMTDecoder}


def build_model(config: ModelConfig, vocab_size: int, numerics: Numerics = FLOAT32) -> Seq2Seq:
    """Return the model of a config's `model` section, which has no weights yet."""
    # A user's class can come to compute something else and still compare equal, as when a notebook
    # edits its helper. So no two such models share a compiled program.
    build = object() if registry.custom_parts("model", config) else None
    model = BUILDERS[config.kind](config)
    return model(vocab_size=vocab_size, numerics=numerics, build=build)


def _transformer(config: TransformerConfig) -> Part:
    decoder_layer = registry.DECODER_LAYER.find(config.decoder_block)
    fields = _transformer_fields(config)
    fields["parts_pack"] &= _packs(decoder_layer)
    return Part(
        ForcedLanguageTransformer if config.decoder_start == "language" else Transformer,
        decoder_layers=config.decoder_layers,
        decoder_layer=_factory(config, decoder_layer),
        start_token=START_TOKENS[config.decoder_start],
        **fields,
    )


def _decoder_only(config: DecoderOnlyConfig) -> Part:
    return Part(DecoderOnly, **_transformer_fields(config))


def _transformer_fields(config: TransformerLayersConfig) -> dict[str, Any]:
    """Return the fields of `TransformerBase`."""
    feed_forward = registry.FEED_FORWARD.find(config.feed_forward_block)
    parts = {
        "attention": _multi_head_attention(config),
        "feed_forward": feed_forward.bind(activation_dropout=config.activation_dropout),
        "norm": _unless_none(registry.NORM, config.normalization) or Part(NoNorm),
        "encoder_layer": registry.ENCODER_LAYER.find(config.encoder_block),
    }
    position_bias = _unless_none(registry.POSITION_BIAS, config.position_bias)
    if position_bias:
        parts["position_bias"] = position_bias
    return {
        "layers": config.layers,
        "width": config.width,
        "heads": config.heads,
        "hidden_size": config.feed_forward,
        "dropout": config.dropout,
        "word_dropout": config.word_dropout,
        "layer_drop": config.layer_drop,
        "pre_norm": config.norm == "pre",
        "use_bias": config.bias,
        "positions": config.positions,
        "learned_positions": config.learned_positions,
        "tie_embeddings": config.tie_embeddings,
        "scale_embeddings": config.scale_embeddings,
        "output_bias": config.output_bias,
        "parts_pack": all(_packs(part) for part in parts.values()),
        **{field: _factory(config, part) for field, part in parts.items()},
    }


def _multi_head_attention(config: TransformerLayersConfig) -> Part:
    """Return the attention module. A subclass's own defaults hold where the config sets nothing."""
    block = _attention_block(config.attention_block, MultiHeadAttention)
    settings: dict[str, Any] = {
        "kv_heads": config.kv_heads,
        "key_size": config.key_size,
        "value_size": config.value_size,
        "dropout": config.attention_dropout,
        "qk_norm": config.qk_norm,
    }
    if config.scoring.name != "scaled_dot":
        score = registry.ATTENTION.find(config.scoring)
        settings["make_score"] = Factory(score.bind(heads=config.heads))
        settings["call_score"] = call_with_positions
    if config.attention_weights.name != "softmax":
        weights_fn = registry.ATTENTION_WEIGHTS.find(config.attention_weights)
        settings["attention_fn"] = Part(block.defaults()["attention_fn"], weights_fn=weights_fn)
    return block.bind(**{name: value for name, value in settings.items() if value})


def _factory(config: TransformerLayersConfig, part: Part) -> TransformerFactory:
    hidden_size = config.feed_forward or 4 * config.width
    return TransformerFactory(part, config.width, config.heads, hidden_size, config.bias)


def _packs(part: Part) -> bool:
    return getattr(part.make, "packs", True)


def _recurrent(config: RecurrentConfig) -> Part:
    decoder = Part(DECODERS[config.attend]).bind(input_feeding=config.input_feeding)
    return Part(
        rnnsearch.RNNsearch,
        width=config.width,
        embedding_size=config.embedding_size or config.width,
        maxout_size=config.output_size if config.output == "maxout" else None,
        layers=config.layers,
        residual=config.residual,
        copy_state=config.bridge == "copy",
        dropout=config.dropout,
        word_dropout=config.word_dropout,
        tie_embeddings=config.tie_embeddings,
        initializers=INITIALIZERS[config.init],
        cell=_cell(config),
        score=_recurrent_score(config),
        attention=_recurrent_attention(config),
        make_encoder=_encoder(config),
        make_decoder=decoder,
    )


def _cell(config: RecurrentConfig) -> Factory:
    cell = registry.CELL.find(config.cell)
    if not _is_subclass(cell, Cell):
        return Factory(Part(FlaxCell, make_cell=Factory(cell)))
    norm = _unless_none(registry.NORM, config.normalization)
    return Factory(cell.bind(norm=Factory(norm)) if norm else cell)


def _recurrent_score(config: RecurrentConfig) -> Factory | None:
    choice = Choice("general") if config.attention.name in LOCAL_ATTENTION else config.attention
    score = _unless_none(registry.ATTENTION, choice)
    if score is None:
        return None
    return Factory(score.bind(hidden_size=config.attention_size or config.width, heads=1))


def _recurrent_attention(config: RecurrentConfig) -> Factory:
    if config.attention.name in LOCAL_ATTENTION:
        predictive = config.attention.name == "local-p"
        block = Part(luong.LocalAttention, window=config.window, predictive=predictive)
    elif config.coverage:
        block = Part(CoverageAttention)
    else:
        block = _attention_block(config.attention_block, Attention)
    if config.attention_weights.name != "softmax":
        block = block.bind(weights_fn=registry.ATTENTION_WEIGHTS.find(config.attention_weights))
    return Factory(block.bind(call_score=call_with_positions))


def _encoder(config: RecurrentConfig) -> Part:
    if config.bidirectional == "bottom":
        return Part(gnmt.GNMTEncoder)
    encoder = luong.ReversedEncoder if config.reverse_source else rnnsearch.Encoder
    return Part(encoder, bidirectional=config.bidirectional)


def _custom(config: CustomConfig) -> Part:
    model = registry.MODEL.find(Choice(config.name, config.options))
    if not _is_subclass(model, Seq2Seq):
        raise JaxmtError(f"The model '{config.name}' must be a subclass of jaxmt.models.Seq2Seq.")
    return model


def _attention_block(choice: Choice, standard: type) -> Part:
    """Return the standard attention module of an architecture, or the user's subclass of it."""
    if choice.name == "standard":
        return Part(standard)
    block = registry.ATTENTION_BLOCK.find(choice)
    if not _is_subclass(block, standard):
        raise JaxmtError(
            f"In this kind of model, the attention_block '{choice.name}' must be a subclass of "
            f"jaxmt.models.{standard.__name__}."
        )
    return block


def _unless_none(parts: registry.Registry, choice: Choice) -> Part | None:
    return None if choice.name == "none" else parts.find(choice)


def _is_subclass(part: Part, base: type) -> bool:
    return isinstance(part.make, type) and issubclass(part.make, base)


BUILDERS: dict[str, Callable[[Any], Part]] = {
    "transformer": _transformer,
    "decoder_only": _decoder_only,
    "recurrent": _recurrent,
    "custom": _custom,
}
"""The builder of each `model.kind`."""
