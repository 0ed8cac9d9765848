"""The architectures, as pure Flax Linen modules."""

from jaxmt.models.attention import (
    AdditiveScore,
    Attention,
    DotScore,
    GeneralScore,
    MultiHeadAttention,
    ScaledDotScore,
    Score,
    additive_attention,
    scaled_dot_product_attention,
)
from jaxmt.models.base import DecoderState, Seq2Seq, attention_weights
from jaxmt.models.numerics import Numerics
from jaxmt.models.output import OutputLayer
from jaxmt.models.recurrent import Recurrent
from jaxmt.models.sequences import previous_tokens
from jaxmt.models.transformer import Transformer

__all__ = [
    "AdditiveScore",
    "Attention",
    "DecoderState",
    "DotScore",
    "GeneralScore",
    "MultiHeadAttention",
    "Numerics",
    "OutputLayer",
    "Recurrent",
    "ScaledDotScore",
    "Score",
    "Seq2Seq",
    "Transformer",
    "additive_attention",
    "attention_weights",
    "previous_tokens",
    "scaled_dot_product_attention",
]
