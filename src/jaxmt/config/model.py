"""Settings for the architectures. The defaults are the papers' designs."""

from typing import Literal, Self

from pydantic import JsonValue, model_validator

from jaxmt.config.choice import Choice
from jaxmt.config.section import Count, Rate, Section
from jaxmt.errors import brief

LOCAL_ATTENTION = ("local-m", "local-p")


class TransformerLayersConfig(Section):
    """The settings that the Transformer and the decoder-only model share."""

    layers: Count = 6
    """N, the depth of each stack of layers."""
    width: Count = 512
    """d_model."""
    heads: Count = 8
    """h."""
    kv_heads: Count | None = None
    """Heads of keys and values, each shared by heads / kv_heads query heads (grouped-query
    attention); by default h."""
    key_size: Count | None = None
    """d_k; by default width / heads."""
    value_size: Count | None = None
    """d_v; by default width / heads."""
    feed_forward: Count | None = None
    """d_ff; by default 4 × width."""
    dropout: Rate = 0.1
    """On the embeddings and on each sub-layer's output."""
    attention_dropout: Rate = 0.0
    """On the attention weights."""
    activation_dropout: Rate = 0.0
    """Within the feed-forward block."""
    word_dropout: Rate = 0.0
    """The chance that a token's whole embedding is dropped, on either side."""
    layer_drop: Rate = 0.0
    """The chance that an update skips a layer (LayerDrop)."""
    feed_forward_block: Choice = Choice("relu")
    """`relu`, `gelu` (by tanh), `exact_gelu`, `silu`, `swiglu`, `geglu`, or a registered name. The
    gated two have a third matrix of d_ff columns."""
    normalization: Choice = Choice("layer")
    """`layer`, `rms`, `none`, or a registered name."""
    bias: bool = True
    """Whether linear layers and norms have biases."""
    encoder_block: Choice = Choice("standard")
    """The layer without cross-attention: the paper's, or a registered name. A decoder-only model
    consists of these."""
    norm: Literal["post", "pre"] = "post"
    """Normalise after each residual sum, or before each sub-layer."""
    positions: Literal[
        "sinusoidal", "split-sinusoidal", "fairseq-sinusoidal", "learned", "rotary", "none"
    ] = "sinusoidal"
    """How word order reaches the model. Split sinusoids are Marian's: all sines, then all
    cosines. fairseq's, as in NLLB, are split too, but have other rates and count from 2."""
    learned_positions: Count = 256
    """Rows of the learned table. Later positions share the last row."""
    position_bias: Choice = Choice("none")
    """Added to the self-attention scores, usually with `positions: none`: `t5`, `alibi`, or a
    registered name."""
    scoring: Choice = Choice("scaled_dot")
    """How a head scores keys: `scaled_dot`, `dot`, `additive`, `general`, or a registered name."""
    attention_weights: Choice = Choice("softmax")
    """How scores become weights: `softmax`, `sparsemax`, `entmax15`, or a registered name."""
    attention_block: Choice = Choice("standard")
    """The attention module: the paper's, or a registered subclass of `MultiHeadAttention`."""
    qk_norm: bool = False
    """Apply an RMS norm to each head's queries and keys."""
    tie_embeddings: Literal["all", "target", "inputs", "none"] = "all"
    """One matrix for source, target and output; for target and output; for source and target; or
    three."""
    scale_embeddings: bool = True
    """Multiply the embeddings by √d_model."""
    output_bias: bool = False
    """Add a bias to the logits."""

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        has_head_sizes = self.key_size and self.value_size
        if self.width % self.heads and not has_head_sizes:
            nearest = _nearest_divisor(self.width, self.heads)
            raise ValueError(
                f"width {brief(self.width)} is not divisible by heads {brief(self.heads)}. "
                f"Try heads: {nearest}, or set key_size and value_size"
            )
        if self.kv_heads and self.heads % self.kv_heads:
            nearest = _nearest_divisor(self.heads, self.kv_heads)
            raise ValueError(
                f"heads {brief(self.heads)} is not divisible by kv_heads {brief(self.kv_heads)}. "
                f"Try kv_heads: {nearest}"
            )
        return self

    @model_validator(mode="after")
    def _check_positions(self) -> Self:
        if self.positions.endswith("sinusoidal") and self.width % 2:
            raise ValueError("sinusoidal positions need an even width")
        key_size = self.key_size or self.width // self.heads
        if self.positions == "rotary" and key_size % 2:
            raise ValueError("rotary positions need an even key_size")
        return self


class TransformerConfig(TransformerLayersConfig):
    """The encoder-decoder Transformer of Vaswani et al. 2017."""

    kind: Literal["transformer"] = "transformer"
    decoder_layers: Count | None = None
    """The decoder's depth, if it differs."""
    decoder_block: Choice = Choice("standard")
    """The layer with cross-attention: the paper's, or a registered name."""
    decoder_start: Literal["end", "padding", "unknown", "language"] = "end"
    """The token that the decoder reads first. T5 and Marian read padding, and MADLAD-400 the
    unknown token. With `language` it reads the end token and then the target language, which the
    encoder doesn't see, as in NLLB and M2M-100."""


class DecoderOnlyConfig(TransformerLayersConfig):
    """A prefix language model: one stack that reads the source and then writes the target."""

    kind: Literal["decoder_only"] = "decoder_only"


class RecurrentConfig(Section):
    """RNNsearch of Bahdanau et al. 2015, and its relatives."""

    kind: Literal["recurrent"] = "recurrent"
    width: Count = 1000
    """n, the size of each recurrent state."""
    embedding_size: Count | None = None
    """m; by default the width."""
    layers: Count = 1
    """Stacked layers in the encoder and in the decoder."""
    residual: bool = False
    """Add each layer's input to its output, from the second layer on. In GNMT's encoder and
    decoder it starts at the third."""
    cell: Choice = Choice("gru")
    """The recurrent unit: `gru`, `lstm`, or a registered name."""
    normalization: Choice = Choice("none")
    """Of the sums that go into a unit's gates: `none`, `layer`, `rms`, or a registered name."""
    bidirectional: bool | Literal["bottom"] = True
    """Read the source in both directions: `true`, `false`, or in the first layer alone (GNMT)."""
    reverse_source: bool = False
    """Read the source from its last word to its first."""
    attention: Choice = Choice("additive")
    """`additive`, `none`, `dot`, `general`, `concat`, `local-m`, `local-p`, or a registered
    name."""
    attention_weights: Choice = Choice("softmax")
    """How scores become weights: `softmax`, `sparsemax`, `entmax15`, or a registered name."""
    attention_block: Choice = Choice("standard")
    """The attention module: the paper's, or a registered subclass of `Attention`."""
    coverage: bool = False
    """Let the score see how much attention each source word has had so far (Tu et al. 2016)."""
    attention_size: Count | None = None
    """n′, the alignment model's hidden size; by default the width."""
    window: Count = 10
    """D, the half-width of local attention."""
    attend: Literal["before", "after", "bottom"] = "before"
    """Attend from the previous state (Bahdanau); from the new one (Luong); or from the first
    layer's previous state, with the context going to every layer (GNMT)."""
    input_feeding: bool = True
    """With `attend: after`, feed each attentional vector to the next step."""
    bridge: Literal["tanh", "copy"] = "tanh"
    """The decoder starts from tanh(W_s h) (Bahdanau), or from the encoder's last states
    (Sutskever)."""
    output: Literal["maxout", "plain"] = "maxout"
    """A maxout layer before the softmax, or none."""
    maxout_size: Count | None = None
    """l; by default half the width, or the embedding size when tied."""
    dropout: Rate = 0.0
    """On the embeddings, the annotations, between layers, and before the softmax."""
    word_dropout: Rate = 0.0
    """The chance that a token's whole embedding is dropped, on either side."""
    tie_embeddings: Literal["all", "target", "none"] = "none"
    """One matrix for source, target and output; for target and output; or three."""
    init: Literal["auto", "bahdanau", "glorot", "uniform"] = "auto"
    """The paper's small Gaussians; Glorot's uniform; or Luong's U(±0.1). `auto` is the paper's with
    the paper's optimizer, Adadelta, and otherwise Glorot's."""

    @property
    def output_size(self) -> int:
        """Return the size of the vectors that the softmax layer reads."""
        if self.output == "plain":
            return self.width
        if self.maxout_size:
            return self.maxout_size
        if self.tie_embeddings != "none":
            return self.embedding_size or self.width
        return max(self.width // 2, 1)

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        embedding_size = self.embedding_size or self.width
        if self.tie_embeddings != "none" and self.output_size != embedding_size:
            raise ValueError(
                f"tied embeddings need embedding_size {self.output_size}, the output's size"
            )
        return self

    @model_validator(mode="after")
    def _check_modules(self) -> Self:
        if self.bidirectional == "bottom" and self.reverse_source:
            raise ValueError("bidirectional: bottom and reverse_source each choose the encoder")
        attention_modules = {
            f"attention: {self.attention.name}": self.attention.name in LOCAL_ATTENTION,
            "coverage": self.coverage,
            "attention_block": self.attention_block.name != "standard",
        }
        chosen = [key for key, is_set in attention_modules.items() if is_set]
        if len(chosen) > 1:
            raise ValueError(f"{' and '.join(chosen)} each choose the attention module. Keep one")
        return self


class CustomConfig(Section):
    """A model that was registered with `jaxmt.register_model`."""

    kind: Literal["custom"] = "custom"
    name: str
    """The name given to `jaxmt.register_model`."""
    options: dict[str, JsonValue] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Keyword arguments for that model."""


ModelConfig = TransformerConfig | DecoderOnlyConfig | RecurrentConfig | CustomConfig


def _nearest_divisor(number: int, wanted: int) -> int:
    """Return the divisor of `number`, up to 1,024, that is closest to `wanted`."""
    candidates = range(1, min(number, 1024) + 1)
    divisors = [candidate for candidate in candidates if number % candidate == 0]
    return min(divisors, key=lambda divisor: abs(divisor - wanted))
