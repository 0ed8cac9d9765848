"""Enters the built-in parts of models in the registries, just as a user's parts are entered."""

from functools import partial

import flax.linen as nn

from jaxmt.config import registry
from jaxmt.models import cells, luong, parts, sparse_weights
from jaxmt.models.attention import masked_softmax
from jaxmt.models.scores import AdditiveScore
from jaxmt.models.transformer_layers import DecoderLayer, EncoderLayer, FeedForward
from jaxmt.part import Part

registry.ATTENTION.built_in |= {
    "scaled_dot": luong.ScaledDotScore,
    "dot": luong.DotScore,
    "general": luong.GeneralScore,
    "additive": AdditiveScore,
    "concat": AdditiveScore,
}
registry.ATTENTION_WEIGHTS.built_in |= {
    "softmax": masked_softmax,
    "sparsemax": sparse_weights.sparsemax,
    "entmax15": sparse_weights.entmax15,
}
registry.FEED_FORWARD.built_in |= {
    "relu": FeedForward,
    "gelu": Part(FeedForward, activation=nn.gelu),
    "exact_gelu": Part(FeedForward, activation=partial(nn.gelu, approximate=False)),
    "silu": Part(FeedForward, activation=nn.silu),
    "swiglu": parts.GatedFeedForward,
    "geglu": Part(parts.GatedFeedForward, activation=nn.gelu),
}
registry.NORM.built_in |= {"layer": nn.LayerNorm, "rms": nn.RMSNorm}
registry.POSITION_BIAS.built_in |= {"t5": parts.RelativeBias, "alibi": parts.LinearBias}
registry.ENCODER_LAYER.built_in |= {"standard": EncoderLayer}
registry.DECODER_LAYER.built_in |= {"standard": DecoderLayer}
registry.CELL.built_in |= {"gru": cells.GRU, "lstm": cells.LSTM}
