"""Wrote format-1.tar.xz. Run it with commit c372253: python write_format_1.py ARCHIVE.

Everything in the archive is that commit's own output on generated text, but for one edit: paths are
made relative, and the checksums follow.
"""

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

from jaxmt.training.display import Display

import jaxmt
from jaxmt import storage
from jaxmt.config.loading import as_settings
from jaxmt.data import generated
from jaxmt.errors import Interrupted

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
WORDS = {"kind": "words", "vocab_size": 40, "moses": {"source": "en", "target": "fr"}}
RUNS = {
    "transformer": {"train.checkpoint_every": 30, "train.average_last": 2},
    "recurrent": {
        "model": {"kind": "recurrent", "width": 4, "init": "glorot", "tie_embeddings": "all"}
    },
    "words": {
        "tokenizer": WORDS,
        "model.tie_embeddings": "target",
        "train.learning_rate": 0.05,
        "decode.beam": 1,
    },
    "interrupted": {},
}
STUDY = {
    "base": "base.yaml",
    "variants": {"base": {}, "faster": {"train.learning_rate": 0.05}},
    "seeds": [1, 2],
}


def write_inputs():
    pairs = [pair for pair in generated.pairs("train", "en", "fr") if len(pair[0].split()) <= 6][
        :230
    ]
    for split, part in ("train", pairs[30:]), ("valid", pairs[:6]), ("test", pairs[6:30]):
        for side, language in enumerate(("en", "fr")):
            Path(f"{split}.{language}").write_text(
                "".join(pair[side] + "\n" for pair in part), "utf-8"
            )
    Path("base.yaml").write_text(json.dumps(BASE))
    Path("study.yaml").write_text(json.dumps(STUDY))
    for name, changes in RUNS.items():
        Path(f"{name}.yaml").write_text(json.dumps(as_settings(load(changes))))


def load(changes):
    return jaxmt.load_config("base.yaml", changes)


def train(name):
    def stop_early(display, step, *rest):
        if name == "interrupted" and step == 15:
            signal.raise_signal(signal.SIGTERM)

    with patch.object(Display, "update", stop_early), suppress(Interrupted):
        jaxmt.train(f"{name}.yaml", name)


def expectations(name):
    """Return what that commit reads in the run, and its losses in a copy that it extends."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(name, f"{folder}/copy")
        jaxmt.train(f"{name}.yaml", copy)
        extended = jaxmt.train(f"{name}.yaml", copy, {"train.steps": 50})
        return {
            "info": jaxmt.info(name),
            "log_probs": [score.log_prob for score in jaxmt.score(name, "valid.en", "valid.fr")],
            "losses": [row["loss"] for row in extended.metrics() if "loss" in row],
        }


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(archive):
    write_inputs()
    for name in RUNS:
        train(name)
    Path("expected.json").write_text(json.dumps({name: expectations(name) for name in RUNS}))
    jaxmt.study("study.yaml", "study")
    # The manual allows deleting a study's runs, and `jaxmt report` draws the rest again.
    for folder in [*sorted(Path("study").glob("runs/*/seed-?"))[1:], "study/figures"]:
        shutil.rmtree(folder)
    Path("study/report.html").unlink()
    for path in Path().rglob("*.yaml"):
        path.write_text(
            path.read_text().replace(str(Path.cwd()), os.path.relpath(".", path.parent))
        )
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
