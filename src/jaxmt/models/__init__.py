"""The architectures, as pure Flax Linen modules."""

from jaxmt.kernels.numerics import Numerics
from jaxmt.models.attention import (
    AdditiveScore,
    Attention,
    MultiHeadAttention,
    Score,
    additive_attention,
    additive_scores,
    attend,
    scaled_dot_product_attention,
)
from jaxmt.models.base import DecoderState, OutputLayer, Seq2Seq, attention_weights
from jaxmt.models.dropout import Dropout
from jaxmt.models.luong import DotScore, GeneralScore, ScaledDotScore
from jaxmt.models.rnnsearch import RNNsearch
from jaxmt.models.sequences import Pattern, previous_tokens
from jaxmt.models.transformer import DecoderLayer, EncoderLayer, Sublayers, Transformer
from jaxmt.part import Part

__all__ = [
    "AdditiveScore",
    "Attention",
    "DecoderLayer",
    "DecoderState",
    "DotScore",
    "Dropout",
    "EncoderLayer",
    "GeneralScore",
    "MultiHeadAttention",
    "Numerics",
    "OutputLayer",
    "Part",
    "Pattern",
    "RNNsearch",
    "ScaledDotScore",
    "Score",
    "Seq2Seq",
    "Sublayers",
    "Transformer",
    "additive_attention",
    "additive_scores",
    "attend",
    "attention_weights",
    "previous_tokens",
    "scaled_dot_product_attention",
]
