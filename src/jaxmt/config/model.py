"""Settings for the architectures. The defaults are the papers' designs."""

from typing import Literal, Self

from pydantic import JsonValue, model_validator

from jaxmt.config.choice import Choice
from jaxmt.config.section import Count, Rate, Section
from jaxmt.errors import brief


class TransformerConfig(Section):
    kind: Literal["transformer"] = "transformer"
    layers: Count = 6
    """N, the depth of the encoder and of the decoder."""
    decoder_layers: Count | None = None
    """The decoder's depth, if it differs."""
    width: Count = 512
    """d_model."""
    heads: Count = 8
    """h."""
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
    """`relu`, `gelu` (by tanh), `exact_gelu`, `silu`, `swiglu`, `geglu`, or a registered name. The gated two have a
    third matrix of d_ff columns."""
    normalization: Choice = Choice("layer")
    """`layer`, `rms`, `none`, or a registered name."""
    bias: bool = True
    """Whether linear layers and norms have biases."""
    encoder_block: Choice = Choice("standard")
    """The kind of layer: the paper's, or a registered name."""
    decoder_block: Choice = Choice("standard")
    """The kind of layer: the paper's, or a registered name."""
    norm: Literal["post", "pre"] = "post"
    """Normalise after each residual sum, or before each sub-layer."""
    positions: Literal["sinusoidal", "split-sinusoidal", "learned", "rotary", "none"] = "sinusoidal"
    """How word order reaches the model. Split sinusoids are Marian's: all sines, then all cosines."""
    learned_positions: Count = 256
    """Rows of the learned table. Later positions share the last row."""
    position_bias: Choice = Choice("none")
    """Added to the self-attention scores, usually with `positions: none`: `t5`, `alibi`, or a registered name."""
    scoring: Choice = Choice("scaled_dot")
    """How a head scores keys: `scaled_dot`, `dot`, `additive`, `general`, or a registered name."""
    tie_embeddings: Literal["all", "target", "inputs", "none"] = "all"
    """One matrix for source, target and output; for target and output; for source and target; or three."""
    scale_embeddings: bool = True
    """Multiply the embeddings by √d_model."""
    output_bias: bool = False
    """Add a bias to the logits."""
    decoder_start: Literal["end", "padding", "unknown"] = "end"
    """The token that the decoder reads first. T5 and Marian read padding, and MADLAD-400 the
    unknown token."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.width % self.heads and not (self.key_size and self.value_size):
            fits = [
                heads for heads in range(1, min(self.width, 1024) + 1) if self.width % heads == 0
            ]
            nearest = min(fits, key=lambda heads: abs(heads - self.heads))
            raise ValueError(
                f"width {brief(self.width)} is not divisible by heads {brief(self.heads)}. "
                f"Try heads: {nearest}, or set key_size and value_size"
            )
        if self.positions.endswith("sinusoidal") and self.width % 2:
            raise ValueError("sinusoidal positions need an even width")
        if self.positions == "rotary" and (self.key_size or self.width // self.heads) % 2:
            raise ValueError("rotary positions need an even key_size")
        return self


class RecurrentConfig(Section):
    kind: Literal["recurrent"] = "recurrent"
    width: Count = 1000
    """n, the size of each recurrent state."""
    embedding_size: Count | None = None
    """m; by default the width."""
    layers: Count = 1
    """Stacked layers in the encoder and in the decoder."""
    residual: bool = False
    """Add each layer's input to its output, from the second layer on."""
    cell: Literal["gru", "lstm"] = "gru"
    """The recurrent unit."""
    normalization: Choice = Choice("none")
    """Of the sums that go into a unit's gates: `none`, `layer`, `rms`, or a registered name."""
    bidirectional: bool = True
    """Read the source in both directions."""
    reverse_source: bool = False
    """Read the source from its last word to its first."""
    attention: Choice = Choice("additive")
    """`additive`, `none`, `dot`, `general`, `concat`, `local-m`, `local-p`, or a registered name."""
    attention_size: Count | None = None
    """n′, the alignment model's hidden size; by default the width."""
    window: Count = 10
    """D, the half-width of local attention."""
    attend: Literal["before", "after"] = "before"
    """Attend from the previous state (Bahdanau), or from the new one (Luong)."""
    input_feeding: bool = True
    """With `attend: after`, feed each attentional vector to the next step."""
    bridge: Literal["tanh", "copy"] = "tanh"
    """The decoder starts from tanh(W_s h) (Bahdanau), or from the encoder's last states (Sutskever)."""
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
    """The paper's small Gaussians; Glorot's uniform; or Luong's U(±0.1). `auto` is the paper's with the paper's
    optimizer, Adadelta, and otherwise Glorot's."""

    @property
    def output_size(self) -> int:
        """The size of the vectors that the softmax layer reads."""
        if self.output == "plain":
            return self.width
        tied = self.tie_embeddings != "none"
        return self.maxout_size or (
            (self.embedding_size or self.width) if tied else max(self.width // 2, 1)
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.tie_embeddings != "none" and self.output_size != (
            self.embedding_size or self.width
        ):
            raise ValueError(
                f"tied embeddings need embedding_size {self.output_size}, the output's size"
            )
        return self


class CustomConfig(Section):
    kind: Literal["custom"] = "custom"
    name: str
    """The name given to `jaxmt.register_model`."""
    options: dict[str, JsonValue] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Keyword arguments for that model."""


ModelConfig = TransformerConfig | RecurrentConfig | CustomConfig
