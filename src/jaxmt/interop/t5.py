"""T5 1.0 and 1.1 (Raffel et al. 2020) and MADLAD-400, as settings of our Transformer."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from jaxmt.errors import JaxmtError
from jaxmt.interop import checkpoint_import
from jaxmt.interop.checkpoint_import import AGAIN, Foreign, Vocabulary, take
from jaxmt.interop.weight_files import read_tensors
from jaxmt.system import storage

FILES = ("spiece.model",)
BLOCKS = {
    "relu": "relu",
    "gelu": "exact_gelu",
    "gelu_new": "gelu",
    "gated-gelu_new": "geglu",
    "gated-silu": "swiglu",
}

_TO_UNTIE = '"tie_word_embeddings": false and "scale_decoder_outputs": true'
_PROJECTIONS = {"query": "q", "key": "k", "value": "v", "output": "o"}
_ATTENTIONS = {
    "encoder_#/self_attention": "encoder.block.#.layer.0.SelfAttention",
    "decoder_#/self_attention": "decoder.block.#.layer.0.SelfAttention",
    "decoder_#/cross_attention": "decoder.block.#.layer.1.EncDecAttention",
}


def names(gated: bool) -> dict[str, str]:
    table = {
        f"{a}/{x}": f"{b}.{y}" for a, b in _ATTENTIONS.items() for x, y in _PROJECTIONS.items()
    }
    for stack, last in ("encoder", 1), ("decoder", 2):
        layer, block = f"{stack}.block.#.layer", f"{stack}.block.#.layer.{last}.DenseReluDense"
        table |= {
            f"{stack}_#/residual_{i}/norm": f"{layer}.{i}.layer_norm" for i in range(last + 1)
        }
        table |= {
            f"{stack}_#/feed_forward/gate": f"{block}.wi_0",
            f"{stack}_#/feed_forward/expand": f"{block}.wi_1" if gated else f"{block}.wi",
            f"{stack}_#/feed_forward/contract": f"{block}.wo",
            f"{stack}_norm": f"{stack}.final_layer_norm",
            f"{stack}_bias": f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias",
        }
    return table


class Settings(BaseModel):
    """Of config.json, with the defaults of transformers."""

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
        return (
            self.tie_word_embeddings
            if self.scale_decoder_outputs is None
            else self.scale_decoder_outputs
        )

    @property
    def is_tied(self) -> bool:
        """Whether the output is the embeddings. transformers 5 saves T5 1.1 as tied, but unscaled."""
        return self.tie_word_embeddings and self.scales_outputs


def model_settings(theirs: Settings) -> dict[str, Any]:
    *gated, activation = theirs.feed_forward_proj.replace("gated-gelu", "gated-gelu_new").split("-")
    is_gated = gated if theirs.is_gated_act is None else theirs.is_gated_act
    block = ("gated-" if is_gated else "") + (theirs.dense_act_fn or activation)
    return {
        "layers": theirs.num_layers,
        "decoder_layers": theirs.num_decoder_layers,
        "width": theirs.d_model,
        "heads": theirs.num_heads,
        "key_size": theirs.d_kv,
        "value_size": theirs.d_kv,
        "feed_forward": theirs.d_ff,
        **dict.fromkeys(
            ("dropout", "attention_dropout", "activation_dropout"), theirs.dropout_rate
        ),
        "feed_forward_block": checkpoint_import.setting("activation", block, BLOCKS),
        "normalization": {"name": "rms", "epsilon": theirs.layer_norm_epsilon},
        "norm": "pre",
        "bias": False,
        "scoring": "dot",
        "positions": "none",
        "position_bias": {
            "name": "t5",
            "buckets": theirs.relative_attention_num_buckets,
            "max_distance": theirs.relative_attention_max_distance,
        },
        "scale_embeddings": theirs.scales_outputs,
    }


def read(folder: Path, theirs: Settings, sides: Sequence[Vocabulary], prefix: str) -> Foreign:
    vocabulary = sides[0]
    first = theirs.decoder_start_token_id
    start = vocabulary.decoder_start(theirs.pad_token_id if first is None else first)
    tensors = read_tensors(folder)
    copies = "shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"
    inputs = take(
        tensors, *copies, default=tensors.get("lm_head.weight") if theirs.scales_outputs else None
    )
    lm_head = tensors.pop("lm_head.weight", None)
    output = checkpoint_import.output_table(inputs, lm_head, theirs.is_tied, _TO_UNTIE)
    size = len(inputs)
    # T5 1.0 divides the logits by √d. With its tables divided instead, that is Vaswani's √d on the inputs.
    divisor = theirs.d_model**0.5 if theirs.scales_outputs else 1
    inputs, output = (vocabulary.renumbered(x, size) / divisor for x in (inputs, output))
    tie, tables = checkpoint_import.tied(inputs, inputs, output)
    model = {**model_settings(theirs), "tie_embeddings": tie, "decoder_start": start}
    tokenizer = checkpoint_import.tokenizer_of(sides, size, prefix)
    config = checkpoint_import.config_of(
        tokenizer, model=model, train={"steps": 1000, "learning_rate": 3e-4}
    )
    weights = checkpoint_import.renamed(
        config, size, names(model["feed_forward_block"].endswith("glu")), tensors
    )
    tensors.pop(
        "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight", None
    )  # never used
    return Foreign(
        config,
        tokenizer,
        checkpoint_import.as_params(config, size, tables | weights | tensors),
        theirs.n_positions,
    )


def vocabularies(folder: Path, theirs: Settings) -> list[Vocabulary]:
    """Return the source's vocabulary and the target's, which are the same."""
    from google.protobuf.message import DecodeError
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    model = ModelProto()
    try:
        if (folder / "spiece.model").is_file():
            model.ParseFromString((folder / "spiece.model").read_bytes())
        else:  # all that transformers 5 saves
            _fill(
                model,
                storage.read_json(
                    checkpoint_import.required(folder, "tokenizer.json"), remedy=AGAIN
                ),
            )
        unknown = [piece.type for piece in model.pieces].index(ModelProto.SentencePiece.UNKNOWN)
    except (DecodeError, KeyError, TypeError, ValueError):
        raise JaxmtError(
            f"The tokenizer in {folder} is damaged, or is not T5's kind. {AGAIN}"
        ) from None
    pieces = dict(enumerate(piece.piece for piece in model.pieces))
    special = theirs.pad_token_id, unknown, theirs.eos_token_id
    return [Vocabulary(model.SerializeToString(), pieces, special)] * 2


def _fill(model: Any, saved: dict[str, Any]) -> None:
    """The SentencePiece model that a tokenizer.json was made from."""
    kinds = model.SentencePiece
    kind_of = {}
    for added in saved["added_tokens"]:
        kind_of[added["content"]] = kinds.CONTROL if added["special"] else kinds.USER_DEFINED
    # By name: transformers 5 saves every T5 with an `unk_id` of 2, which in MADLAD-400 is the end.
    kind_of["<unk>"] = kinds.UNKNOWN
    for piece, score in saved["model"]["vocab"]:
        model.pieces.add(piece=piece, score=score, type=kind_of.get(piece))
    normalizer = saved["normalizer"] or {}
    for step in normalizer.get("normalizers", [normalizer]):
        model.normalizer_spec.precompiled_charsmap += base64.b64decode(
            step.get("precompiled_charsmap") or ""
        )
