"""Wrote format-2.tar.xz. Run it with 0.2.0, commit 97ea9e2: python write_format_2.py ARCHIVE.

Everything in the archive is that commit's own output on generated text, but for one edit: paths are
made relative, and the checksums follow.
"""

import io
import json
import os
import shutil
import signal
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import sentencepiece
from jaxmt.training.display import Display
from own_part import SquaredReLU
from safetensors.numpy import save_file

import jaxmt
from jaxmt.data import generated
from jaxmt.data.corpus import open_corpus
from jaxmt.errors import Interrupted
from jaxmt.system import storage

FORWARD = {"source": "train.en", "target": "train.fr"}
BACKWARD = {"source": "train.fr", "target": "train.en"}
BASE = {
    "data": {
        split: {"source": f"{split}.en", "target": f"{split}.fr"}
        for split in ("train", "valid", "test")
    },
    "tokenizer": {"vocab_size": 420},
    "model": {"layers": 1, "width": 4, "heads": 2, "feed_forward": 4},
    "train": {
        "steps": 40,
        "batch_tokens": 256,
        "checkpoint_every": 40,
        "log_every": 5,
        "precision": "float32",
    },
    "decode": {"beam": 2, "max_extra_length": 4},
}
RUNS = {
    "tagged": {
        "data": {
            "train": [
                {**FORWARD, "weight": 2},
                {"source": "extra.en", "target": "extra.fr", "tag": "<bt>", "weight": 0.5},
            ]
        },
        "train": {"optimizer": "muon", "moving_average": 0.9},
    },
    "own-part": {
        "model": {
            "layers": 1,
            "width": 4,
            "heads": 2,
            "feed_forward": None,
            "feed_forward_block": "squared",
        }
    },
    "interrupted": {"data": {"train": {**FORWARD, "weight": 2}}},
    "both-directions": {
        "data": {
            "train": [{**FORWARD, "tag": "<2fr>"}, {**BACKWARD, "tag": "<2en>"}],
            "valid": [],
            "test": [],
        }
    },
}
STOPPED_AT = {"interrupted": 15, "both-directions": 15}
STUDY = {
    "base": "base.yaml",
    "variants": {"base": {}, "one head": {"model.heads": 1}},
    "tune": {"train.learning_rate": [0.01, 0.05]},
    "seeds": [1, 2],
}


def write_inputs():
    pairs = [pair for pair in generated.pairs("train", "en", "fr") if len(pair[0].split()) <= 6][
        :290
    ]
    parts = {"valid": pairs[:6], "test": pairs[6:30], "train": pairs[30:230], "extra": pairs[230:]}
    for name, part in parts.items():
        for side, language in enumerate(("en", "fr")):
            Path(f"{name}.{language}").write_text(
                "".join(pair[side] + "\n" for pair in part), "utf-8"
            )
    Path("base.yaml").write_text(json.dumps(BASE))
    Path("study.yaml").write_text(json.dumps(STUDY))
    for name, changes in RUNS.items():
        Path(f"{name}.yaml").write_text(json.dumps({"extends": "base.yaml", **changes}))


def write_marian(folder):
    """A random model in the layout that transformers saves."""
    model = io.BytesIO()
    lines = (Path("train.en").read_text() + Path("train.fr").read_text()).splitlines()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=90,
        normalization_rule_name="identity",
    )
    learnt = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).id_to_piece(
        [*range(3, 90)]
    )
    pieces = ["</s>", "<unk>", *learnt, ">>fr<<", "<pad>"]
    padding = len(pieces) - 1
    settings = {
        "model_type": "marian",
        "d_model": 4,
        "pad_token_id": padding,
        "decoder_start_token_id": padding,
    }
    shapes = {"model.shared.weight": (len(pieces), 4)}
    for stack, attentions in ("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"]):
        settings |= {f"{stack}_layers": 1, f"{stack}_attention_heads": 2, f"{stack}_ffn_dim": 4}
        linear = [
            "fc1",
            "fc2",
            *(f"{name}.{part}_proj" for name in attentions for part in ("q", "k", "v", "out")),
        ]
        norms = [f"{name}_layer_norm" for name in ("final", *attentions)]
        for name in linear + norms:
            shapes[f"model.{stack}.layers.0.{name}.weight"] = (4, 4) if name in linear else (4,)
            shapes[f"model.{stack}.layers.0.{name}.bias"] = (4,)
    rng = np.random.default_rng(0)
    save_file(
        {name: rng.normal(size=x).astype(np.float32) for name, x in shapes.items()},
        folder / "model.safetensors",
    )
    (folder / "config.json").write_text(json.dumps(settings))
    (folder / "vocab.json").write_text(
        json.dumps({piece: number for number, piece in enumerate(pieces)})
    )
    for side in "source", "target":
        (folder / f"{side}.spm").write_bytes(model.getvalue())


def train(name):
    def stop_early(display, step, *rest):
        if step == STOPPED_AT.get(name):
            signal.raise_signal(signal.SIGTERM)

    with patch.object(Display, "update", stop_early), suppress(Interrupted):
        jaxmt.train(f"{name}.yaml", name)


def readings(name):
    """What that commit reads in the run."""
    tag = "<2fr> " if name == "both-directions" else ""
    sources = [tag + line for line in Path("valid.en").read_text().splitlines()]
    scores = jaxmt.score(name, sources, "valid.fr")
    return {
        "info": jaxmt.info(name),
        "sources": sources,
        "log_probs": [score.log_prob for score in scores],
    }


def continuation(name):
    """Return the run's sets, and that commit's losses in a copy that it finishes and extends."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(name, f"{folder}/copy")
        jaxmt.train(f"{name}.yaml", copy)
        extended = jaxmt.train(f"{name}.yaml", copy, {"train.steps": 50})
        corpus = open_corpus(extended.config.data)
        losses = [row["loss"] for row in extended.metrics() if "loss" in row]
        return {"valid": corpus.valid, "test": corpus.test, "losses": losses}


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(archive):
    jaxmt.register_feed_forward("squared")(SquaredReLU)
    write_inputs()
    for name in RUNS:
        train(name)
    with tempfile.TemporaryDirectory() as folder:
        (marian := Path(folder, "marian")).mkdir()
        write_marian(marian)
        jaxmt.import_model(marian, "imported", ">>fr<<")
    expected = {name: readings(name) | continuation(name) for name in RUNS}
    Path("expected.json").write_text(json.dumps({**expected, "imported": readings("imported")}))
    jaxmt.study("study.yaml", "study", workers=1)
    # The manual allows deleting a study's runs, and `jaxmt report` draws the rest again.
    for folder in [*Path("study").glob("runs/one-head-*/seed-?"), "study/figures"]:
        shutil.rmtree(folder)
    Path("study/report.html").unlink()
    for path in Path().rglob("*.yaml"):
        path.write_text(
            path.read_text().replace(str(Path.cwd()), os.path.relpath(".", path.parent))
        )
    for path in Path().rglob("manifest.json"):
        path.write_text(path.read_text().replace(f"{Path.cwd()}/", ""))
    for path in Path().rglob("commit_success.txt"):  # Orbax notes where it wrote
        path.write_text(path.read_text().replace(str(Path.cwd()), "."))
        storage.seal(path.parents[1])
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(".", filter=anonymous)


if __name__ == "__main__":
    destination = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        main(destination)
