"""Tiny models that between them use every value of every architecture key."""

from functools import cache

import jax
import numpy as np

from jaxmt.assembly.models import build_model
from jaxmt.config.model import DecoderOnlyConfig, RecurrentConfig, TransformerConfig
from jaxmt.inference.utf8_constraint import Utf8Constraint
from jaxmt.models.base import param_shapes
from jaxmt.tokens import EOS

VOCAB = 13


def transformer(**settings):
    return TransformerConfig(
        **{"layers": 1, "width": 8, "heads": 2, "feed_forward": 12, **settings}
    )


def decoder_only(**settings):
    return DecoderOnlyConfig(
        **{"layers": 2, "width": 8, "heads": 2, "feed_forward": 12, **settings}
    )


def recurrent(**settings):
    return RecurrentConfig(**{"width": 6, "dropout": 0.1, **settings})


LUONG = {
    "attend": "after",
    "cell": "lstm",
    "output": "plain",
    "bridge": "copy",
    "bidirectional": False,
}
CONFIGS = {
    "transformer": transformer(layers=2),
    "pre-norm-rotary": transformer(
        norm="pre", positions="rotary", key_size=6, value_size=3, attention_dropout=0.2
    ),
    "learned-additive": transformer(
        positions="learned", learned_positions=5, scoring="additive", tie_embeddings="none"
    ),
    "unscaled-orderless": transformer(
        positions="none", scoring="dot", decoder_layers=2, tie_embeddings="target"
    ),
    "swiglu-t5": transformer(
        feed_forward_block="swiglu",
        normalization="rms",
        bias=False,
        norm="pre",
        positions="none",
        position_bias={"name": "t5", "buckets": 8, "max_distance": 6},
        activation_dropout=0.2,
        word_dropout=0.2,
    ),
    "geglu-alibi": transformer(
        feed_forward_block="geglu", position_bias="alibi", scoring="general", layer_drop=0.3
    ),
    "gelu-unnormalised": transformer(
        feed_forward_block="gelu", normalization="none", activation_dropout=0.2
    ),
    "marian": transformer(
        feed_forward_block="silu",
        positions="split-sinusoidal",
        tie_embeddings="inputs",
        scale_embeddings=False,
        output_bias=True,
        decoder_start="padding",
    ),
    "nllb": transformer(
        layers=2, norm="pre", positions="fairseq-sinusoidal", decoder_start="language"
    ),
    "grouped-sparsemax": transformer(
        heads=4, kv_heads=2, qk_norm=True, attention_weights="sparsemax", positions="rotary"
    ),
    "decoder-only": decoder_only(tie_embeddings="none"),
    "decoder-only-entmax": decoder_only(
        attention_weights="entmax15",
        kv_heads=1,
        norm="pre",
        positions="rotary",
        position_bias={"name": "t5", "buckets": 8, "max_distance": 6},
    ),
    "rnnsearch": recurrent(embedding_size=5, attention_size=7, maxout_size=4),
    "rnnencdec": recurrent(attention="none", bidirectional=False),
    "sutskever": recurrent(
        **LUONG, attention="none", layers=2, reverse_source=True, init="uniform"
    ),
    "luong-local-p": recurrent(**LUONG, attention="local-p", window=2, reverse_source=True),
    "local-m": recurrent(
        attention="local-m",
        window=1,
        attend="after",
        input_feeding=False,
        attention_weights="sparsemax",
        cell="lstm",
        normalization="rms",
    ),
    "dot-residual": recurrent(
        attention="dot", layers=2, residual=True, tie_embeddings="all", init="glorot"
    ),
    "general": recurrent(
        attention="general", bridge="copy", output="plain", normalization="layer", word_dropout=0.2
    ),
    "concat": recurrent(attention="concat", attend="after"),
    "coverage-entmax": recurrent(coverage=True, attention_weights="entmax15"),
    "gnmt": recurrent(
        cell="lstm", layers=3, residual=True, bidirectional="bottom", attend="bottom", coverage=True
    ),
}


@cache
def tiny(name, vocab=VOCAB):
    return with_weights(CONFIGS[name], vocab)


@cache
def letters(vocab=VOCAB):
    """Return the constraint of a vocabulary in which every id but the special ones is a word."""
    return Utf8Constraint([None] * (EOS + 1) + [b"word"] * (vocab - EOS - 1))


def sentence(rng, length, vocab=VOCAB):
    return [*rng.integers(EOS + 1, vocab, length - 1).tolist(), EOS]


def padded(rows, length):
    return np.array([[*row, *[0] * (length - len(row))] for row in rows], np.int32)


def with_weights(config, vocab=VOCAB):
    """Weights are large and random, so that no term of an equation is too small to notice."""
    model, rng = build_model(config, vocab), np.random.default_rng(0)
    shapes = param_shapes(model)
    return model, jax.tree.map(lambda p: rng.normal(0, 0.5, p.shape).astype(np.float32), shapes)
