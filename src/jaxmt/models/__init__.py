"""The architectures, as pure Flax Linen modules. They read no config, registry or file."""

from jaxmt.kernels.linear import Linear
from jaxmt.kernels.logits import OutputLayer
from jaxmt.kernels.numerics import Numerics
from jaxmt.models.attention import (
    additive_attention,
    additive_scores,
    attend,
    masked_softmax,
    scaled_dot_product_attention,
)
from jaxmt.models.base import Seq2Seq, accepts_row_positions, init_params
from jaxmt.models.cache import DecoderState
from jaxmt.models.cells import Cell, CellState
from jaxmt.models.decoder_only import DecoderOnly
from jaxmt.models.dropout import Dropout
from jaxmt.models.luong import DotScore, GeneralScore, ScaledDotScore
from jaxmt.models.maps import attention_weights
from jaxmt.models.multi_head import MultiHeadAttention
from jaxmt.models.rnnsearch import RNNsearch
from jaxmt.models.scores import AdditiveScore, Score
from jaxmt.models.sequences import Pattern, previous_tokens
from jaxmt.models.single_head import Attention
from jaxmt.models.sparse_weights import entmax15, sparsemax
from jaxmt.models.transformer import Transformer
from jaxmt.models.transformer_layers import DecoderLayer, EncoderLayer, FeedForward, Sublayers

__all__ = [
    "AdditiveScore",
    "Attention",
    "Cell",
    "CellState",
    "DecoderLayer",
    "DecoderOnly",
    "DecoderState",
    "DotScore",
    "Dropout",
    "EncoderLayer",
    "FeedForward",
    "GeneralScore",
    "Linear",
    "MultiHeadAttention",
    "Numerics",
    "OutputLayer",
    "Pattern",
    "RNNsearch",
    "ScaledDotScore",
    "Score",
    "Seq2Seq",
    "Sublayers",
    "Transformer",
    "accepts_row_positions",
    "additive_attention",
    "additive_scores",
    "attend",
    "attention_weights",
    "entmax15",
    "init_params",
    "masked_softmax",
    "previous_tokens",
    "scaled_dot_product_attention",
    "sparsemax",
]
