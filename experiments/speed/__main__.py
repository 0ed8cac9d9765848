"""Times jaxmt beside its peers on this machine's CPU, and makes estimates for a GPU.

Run it as: python -m experiments.speed [PART ...].
"""

import argparse
import json
import tempfile
from pathlib import Path

import jaxmt
from experiments.harness import JAXMT, measure, save
from experiments.speed import decoding, demo, estimate, quality, training


def result_file(part):
    return Path(__file__).with_name(f"{part}.json")


def trained():
    if not (arguments.run / "test").exists():
        measure(*JAXMT, "train", training.CONFIG, "--out", arguments.run)
    return arguments.run


PARTS = {
    "training": lambda work: training.benchmark(work, arguments.rounds),
    "decoding": lambda work: decoding.benchmark(work, arguments.rounds, trained()),
    "quality-search": quality.search,
    "quality": lambda work: quality.race(
        work, json.loads(result_file("quality-search").read_text())
    ),
    "demo": lambda work: demo.benchmark(work, arguments.rounds),
    "estimate": lambda work: estimate.benchmark(),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=["training", "decoding"], help=", ".join(PARTS))
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument(
    "--run", type=Path, default="runs/en-fr", help="weights for decoding; trained if missing"
)
arguments = parser.parse_args()

jaxmt.keep_freed_memory()
for part, benchmark in [(part, PARTS[part]) for part in arguments.parts]:
    with tempfile.TemporaryDirectory() as folder:
        save(result_file(part), benchmark(Path(folder)))
