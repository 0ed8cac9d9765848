"""jaxmt beside its peers on this machine's CPU: python -m experiments.speed [training] [decoding] [demo]."""

import argparse
import tempfile
from pathlib import Path

import jaxmt
from experiments.harness import JAXMT, measure, save
from experiments.speed import decoding, demo, training

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=["training", "decoding"])
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--run", type=Path, default="runs/en-fr", help="weights for decoding; trained if missing")
arguments = parser.parse_args()

jaxmt.keep_freed_memory()
with tempfile.TemporaryDirectory() as folder:
    if "training" in arguments.parts:
        save(Path(__file__).with_name("training.json"), training.benchmark(Path(folder), arguments.rounds))
    if "decoding" in arguments.parts:
        if not (arguments.run / "test").exists():
            measure(*JAXMT, "train", training.CONFIG, "--out", arguments.run)
        results = decoding.benchmark(Path(folder), arguments.rounds, arguments.run)
        save(Path(__file__).with_name("decoding.json"), results)
    if "demo" in arguments.parts:
        save(Path(__file__).with_name("demo.json"), demo.benchmark(Path(folder), arguments.rounds))
