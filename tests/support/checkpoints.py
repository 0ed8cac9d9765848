"""Tiny random checkpoints in the layouts that transformers saves, written without it."""

import io
import json

import numpy as np
import sentencepiece
from safetensors.numpy import load_file, save_file
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from support.project import short_pairs

WIDTH = 4
PIECES = 90
MADLAD_IDS = {"decoder_start_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}


def learn_pieces(size=PIECES, **options):
    """Return a SentencePiece model for English and French."""
    model = io.BytesIO()
    lines = (line for pair in short_pairs(200) for line in pair)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=lines,
        model_writer=model,
        vocab_size=size,
        character_coverage=1.0,
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def random_weights(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def write_model(folder, settings, shapes):
    tensors = {}
    for number, (name, shape) in enumerate(shapes.items()):
        tensors[name] = random_weights(*shape, seed=[0, number])
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(settings))
    return folder


def marian(folder):
    """Write a model that is numbered as opus-mt is: the end token first, and padding last."""
    folder.mkdir()
    model = learn_pieces()
    for side in "source", "target":
        (folder / f"{side}.spm").write_bytes(model)
    learnt = sentencepiece.SentencePieceProcessor(model_proto=model).id_to_piece(
        [*range(3, PIECES)]
    )
    ids = {piece: number for number, piece in enumerate(["</s>", "<unk>", *learnt, "<pad>"])}
    (folder / "vocab.json").write_text(json.dumps(ids))

    settings = {"model_type": "marian", "d_model": WIDTH}
    settings |= {"pad_token_id": ids["<pad>"], "decoder_start_token_id": ids["<pad>"]}
    shapes = {"model.shared.weight": (PIECES, WIDTH)}
    for stack, attentions in ("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"]):
        settings |= {f"{stack}_layers": 1, f"{stack}_attention_heads": 2, f"{stack}_ffn_dim": WIDTH}
        projections = [
            f"{name}.{part}_proj" for name in attentions for part in ("q", "k", "v", "out")
        ]
        modules = dict.fromkeys(["fc1", "fc2", *projections], (WIDTH, WIDTH))
        modules |= {f"{name}_layer_norm": (WIDTH,) for name in ("final", *attentions)}
        for name, shape in modules.items():
            shapes[f"model.{stack}.layers.0.{name}.weight"] = shape
            shapes[f"model.{stack}.layers.0.{name}.bias"] = (WIDTH,)
    return write_model(folder, settings, shapes)


def t5(folder):
    """Write a model of T5 1.0."""
    folder.mkdir()
    (folder / "spiece.model").write_bytes(learn_pieces(pad_id=0, eos_id=1, unk_id=2, bos_id=-1))
    settings = {"model_type": "t5", "d_model": WIDTH, "d_kv": 2, "d_ff": WIDTH}
    settings |= {"num_heads": 2, "num_layers": 1}
    shapes = {"shared.weight": (PIECES, WIDTH)}
    stacks = {"encoder": ["SelfAttention"], "decoder": ["SelfAttention", "EncDecAttention"]}
    for stack, attentions in stacks.items():
        shapes[f"{stack}.final_layer_norm.weight"] = (WIDTH,)
        shapes[f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"] = (32, 2)
        for number, name in enumerate([*attentions, "DenseReluDense"]):
            layer = f"{stack}.block.0.layer.{number}"
            shapes[f"{layer}.layer_norm.weight"] = (WIDTH,)
            for part in "qkvo" if name in attentions else ("wi", "wo"):
                shapes[f"{layer}.{name}.{part}.weight"] = (WIDTH, WIDTH)
    return write_model(folder, settings, shapes)


def madlad_tokenizer(folder):
    """Write a tokenizer that is laid out as MADLAD-400's.

    It starts with <unk>, <s> as padding, </s>, a line feed, and the language codes, which are
    ordinary pieces with a score of 0. It keeps runs of spaces.
    """
    learnt = learn_pieces(
        user_defined_symbols=["\n", "<2de>", "<2fr>"], remove_extra_whitespaces=False
    )
    model = ModelProto.FromString(learnt)
    for piece in model.pieces[3:]:
        piece.type = piece.NORMAL
    (folder / "spiece.model").write_bytes(model.SerializeToString())
    added = {str(i): {"content": model.pieces[i].piece, "special": True} for i in range(3)}
    settings = {"tokenizer_class": "T5Tokenizer", "pad_token": "<s>", "extra_ids": 0}
    settings["added_tokens_decoder"] = added
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def madlad(folder):
    """Write a T5 with MADLAD-400's tokenizer and special ids."""
    t5(folder)
    madlad_tokenizer(folder)
    changed(folder / "config.json", **MADLAD_IDS)
    return folder


def nllb_tokenizer(folder):
    """Write the SentencePiece model that transformers makes NLLB's tokenizer from."""
    model = ModelProto.FromString(learn_pieces(PIECES - 1, model_type="bpe"))
    model.pieces.add(piece="'", score=-PIECES)  # The corpus has no apostrophe.
    (folder / "sentencepiece.bpe.model").write_bytes(model.SerializeToString())


def m2m_100_tokenizer(folder):
    """Write a tokenizer that is laid out as M2M-100's, whose list has an order of its own."""
    nllb_tokenizer(folder)
    model = ModelProto.FromString((folder / "sentencepiece.bpe.model").read_bytes())
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *sorted(each.piece for each in model.pieces[3:])]
    (folder / "vocab.json").write_text(json.dumps({piece: i for i, piece in enumerate(pieces)}))


def mt5_tokenizer(folder):
    """Write a tokenizer that is laid out as mT5's: with bytes, and with sentinels as pieces."""
    special = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    model = ModelProto.FromString(learn_pieces(PIECES + 256, byte_fallback=True, **special))
    for number in 1, 0:
        model.pieces.add(piece=f"▁<extra_id_{number}>")
    (folder / "spiece.model").write_bytes(model.SerializeToString())
    (folder / "tokenizer_config.json").write_text(json.dumps({"extra_ids": 0}))


def changed(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def with_tensor(folder, name, tensor):
    save_file(
        {**load_file(folder / "model.safetensors"), name: tensor}, folder / "model.safetensors"
    )
