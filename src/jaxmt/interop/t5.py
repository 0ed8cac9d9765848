"""Importing T5 1.0 and 1.1 (Raffel et al. 2020), mT5 and MADLAD-400 as jaxmt's Transformer."""

from pathlib import Path

from pydantic import BaseModel

from jaxmt.interop import weight_mapping
from jaxmt.interop.checkpoint_import import (
    ImportedModel,
    Settings,
    convert_setting,
    imported_config,
)
from jaxmt.interop.model_files import read_json
from jaxmt.interop.sentencepiece_files import read_sentencepiece
from jaxmt.interop.vocabularies import Vocabularies, Vocabulary
from jaxmt.interop.weight_files import Tensors, read_tensors
from jaxmt.interop.weight_mapping import Embeddings, pop_tensor

_SENTENCEPIECE_FILE = "spiece.model"
_FEED_FORWARD_BLOCKS = {
    "relu": "relu",
    "gelu": "exact_gelu",
    "gelu_new": "gelu",
    "gated-gelu_new": "geglu",
    "gated-silu": "swiglu",
}
_FINE_TUNING: Settings = {"steps": 1000, "learning_rate": 3e-4}
_HOW_TO_UNTIE = '"tie_word_embeddings": false and "scale_decoder_outputs": true'
_EMBEDDING_NAMES = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
_UNUSED_BIAS = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"
"""Some checkpoints have this table, although T5's cross-attention has no position bias."""
_PROJECTIONS = {"query": "q", "key": "k", "value": "v", "output": "o"}
_ATTENTIONS = {
    "encoder_#/self_attention": "encoder.block.#.layer.0.SelfAttention",
    "decoder_#/self_attention": "decoder.block.#.layer.0.SelfAttention",
    "decoder_#/cross_attention": "decoder.block.#.layer.1.EncDecAttention",
}
_SUBLAYER_COUNTS = {"encoder": 2, "decoder": 3}


class T5Config(BaseModel):
    """Holds the keys of config.json that matter here, with the defaults of transformers."""

    d_model: int = 512
    d_kv: int = 64
    d_ff: int = 2048
    num_layers: int = 6
    num_decoder_layers: int | None = None
    num_heads: int = 8
    relative_attention_num_buckets: int = 32
    relative_attention_max_distance: int = 128
    dropout_rate: float = 0.1
    layer_norm_epsilon: float = 1e-6
    feed_forward_proj: str = "relu"
    dense_act_fn: str | None = None
    is_gated_act: bool | None = None
    tie_word_embeddings: bool = True
    scale_decoder_outputs: bool | None = None
    pad_token_id: int = 0
    eos_token_id: int = 1
    decoder_start_token_id: int | None = None
    n_positions: int = 512

    @property
    def scales_outputs(self) -> bool:
        """Return whether the decoder's output is divided by √d_model, as in T5 1.0."""
        if self.scale_decoder_outputs is None:
            return self.tie_word_embeddings
        return self.scale_decoder_outputs

    @property
    def is_tied(self) -> bool:
        """Return whether the embeddings also make the logits.

        `tie_word_embeddings` is not enough: transformers 5 saves T5 1.1 as tied, but unscaled.
        """
        return self.tie_word_embeddings and self.scales_outputs

    @property
    def start_token_id(self) -> int:
        """Return the id that the decoder reads first."""
        if self.decoder_start_token_id is None:
            return self.pad_token_id
        return self.decoder_start_token_id

    @property
    def is_gated(self) -> bool:
        """Return whether the feed-forward block has a gate, as `gated-gelu` has."""
        if self.is_gated_act is None:
            return "-" in self.feed_forward_proj
        return self.is_gated_act

    @property
    def activation(self) -> str:
        """Return the activation's name in transformers, with `gated-` before a gated one."""
        if self.dense_act_fn:
            function = self.dense_act_fn
        elif self.feed_forward_proj == "gated-gelu":  # transformers makes this exception too.
            function = "gelu_new"
        else:
            function = self.feed_forward_proj.rpartition("-")[2]
        return f"gated-{function}" if self.is_gated else function


class MT5Config(T5Config):
    """Holds mT5's config.json (Xue et al. 2021), which has other defaults."""

    d_ff: int = 1024
    num_layers: int = 8
    num_heads: int = 6
    feed_forward_proj: str = "gated-gelu"
    scale_decoder_outputs: bool | None = False


class T5Importer:
    """Reads a T5, mT5 or MADLAD-400 model from the folder in which transformers saved it.

    Raises:
        JaxmtError: If its config.json describes a model that jaxmt cannot compute.
    """

    tokenizer_files: tuple[str, ...] = (_SENTENCEPIECE_FILE,)

    def __init__(self, folder: Path, schema: type[T5Config] = T5Config) -> None:
        self._folder = folder
        self._t5 = read_json(folder / "config.json", schema)
        self._model_settings = _model_settings(self._t5)

    def read_vocabularies(self) -> Vocabularies:
        """Return the source's vocabulary and the target's, which are the same."""
        model = read_sentencepiece(self._folder, _SENTENCEPIECE_FILE)
        vocabulary = Vocabulary(
            sentencepiece=model.data,
            pieces=dict(enumerate(model.pieces)),
            pad_id=self._t5.pad_token_id,
            unk_id=model.unk_id,
            eos_id=self._t5.eos_token_id,
        )
        return Vocabularies(source=vocabulary, target=vocabulary)

    def read_model(self, vocabularies: Vocabularies, prefix: str) -> ImportedModel:
        """Read the weights, and return the model. `prefix` goes before each source."""
        decoder_start = vocabularies.target.decoder_start(self._t5.start_token_id)
        tensors = read_tensors(self._folder)
        tensors.pop(_UNUSED_BIAS, None)
        embeddings = _pop_embeddings(tensors, self._t5, vocabularies.target)
        size = len(embeddings.tables["embeddings/target"])

        tokenizer = vocabularies.tokenizer(size, prefix)
        model_settings: Settings = {
            **self._model_settings,
            "tie_embeddings": embeddings.tie_embeddings,
            "decoder_start": decoder_start,
        }
        config = imported_config(tokenizer, {"model": model_settings, "train": _FINE_TUNING})

        layers = weight_mapping.pop_renamed(tensors, _module_names(self._t5), config, size)
        # Any tensors that are left over are passed on too, so that they are refused.
        weights = {**embeddings.tables, **layers, **tensors}
        params = weight_mapping.build_params(weights, config, size)
        return ImportedModel(config, tokenizer, params, self._t5.n_positions)


def _model_settings(t5: T5Config) -> Settings:
    """Return the `model` section of a config, without the keys that depend on other files."""
    return {
        "layers": t5.num_layers,
        "decoder_layers": t5.num_decoder_layers,
        "width": t5.d_model,
        "heads": t5.num_heads,
        "key_size": t5.d_kv,
        "value_size": t5.d_kv,
        "feed_forward": t5.d_ff,
        "dropout": t5.dropout_rate,
        "attention_dropout": t5.dropout_rate,
        "activation_dropout": t5.dropout_rate,
        "feed_forward_block": convert_setting("activation", t5.activation, _FEED_FORWARD_BLOCKS),
        "normalization": {"name": "rms", "epsilon": t5.layer_norm_epsilon},
        "norm": "pre",
        "bias": False,
        "scoring": "dot",
        "positions": "none",
        "position_bias": {
            "name": "t5",
            "buckets": t5.relative_attention_num_buckets,
            "max_distance": t5.relative_attention_max_distance,
        },
        "scale_embeddings": t5.scales_outputs,
    }


def _module_names(t5: T5Config) -> dict[str, str]:
    """Return the name in transformers of each jaxmt module. `#` is a layer's number."""
    names = {}
    for attention, their_attention in _ATTENTIONS.items():
        for projection, their_projection in _PROJECTIONS.items():
            names[f"{attention}/{projection}"] = f"{their_attention}.{their_projection}"

    for stack, sublayer_count in _SUBLAYER_COUNTS.items():
        layer = f"{stack}_#"
        their_layer = f"{stack}.block.#.layer"
        for sublayer in range(sublayer_count):
            names[f"{layer}/residual_{sublayer}/norm"] = f"{their_layer}.{sublayer}.layer_norm"

        their_feed_forward = f"{their_layer}.{sublayer_count - 1}.DenseReluDense"
        if t5.is_gated:
            names[f"{layer}/feed_forward/gate"] = f"{their_feed_forward}.wi_0"
            names[f"{layer}/feed_forward/expand"] = f"{their_feed_forward}.wi_1"
        else:
            names[f"{layer}/feed_forward/expand"] = f"{their_feed_forward}.wi"
        names[f"{layer}/feed_forward/contract"] = f"{their_feed_forward}.wo"

        names[f"{stack}_norm"] = f"{stack}.final_layer_norm"
        names[f"{stack}_bias"] = f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"
    return names


def _pop_embeddings(tensors: Tensors, t5: T5Config, vocabulary: Vocabulary) -> Embeddings:
    """Remove the input and output tables, and return them renumbered and scaled for jaxmt."""
    lm_head = tensors.pop("lm_head.weight", None)
    tied_copy = lm_head if t5.scales_outputs else None
    inputs = pop_tensor(tensors, *_EMBEDDING_NAMES, default=tied_copy)
    output = weight_mapping.output_table(inputs, lm_head, t5.is_tied, _HOW_TO_UNTIE)

    # T5 1.0 divides the logits by √d_model, whereas jaxmt multiplies the inputs by it, as Vaswani
    # et al. do. Dividing both tables by √d_model turns the first into the second.
    divisor = t5.d_model**0.5 if t5.scales_outputs else 1
    size = len(inputs)
    inputs = vocabulary.renumber(inputs, size) / divisor
    output = vocabulary.renumber(output, size) / divisor
    return weight_mapping.tie_equal_tables(source=inputs, target=inputs, output=output)
