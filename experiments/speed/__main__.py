"""Times jaxmt beside its peers on this machine's CPU, and makes estimates for a GPU.

Run it as: python -m experiments.speed [PART ...].
"""

import argparse
import json
import tempfile
from pathlib import Path

import jaxmt
from experiments.harness import JAXMT, measure, save
from experiments.speed import (
    commands,
    decoding,
    demo,
    early_stop,
    estimate,
    first_update,
    init_minutes,
    previous,
    quality,
    training,
)


def result_file(part):
    return Path(__file__).with_name(f"{part}.json")


def small_model():
    run = arguments.runs / "quick"
    if not (run / "test").exists():
        measure(*JAXMT, "train", "multi30k-en-fr-quick", "--out", run)
    return run


def t5_small():
    run = arguments.runs / "t5-small-en-de"
    if not run.exists():
        jaxmt.import_model("google-t5/t5-small", run, "translate English to German:")
    return run


PARTS = {
    "training": lambda work: training.benchmark(work, arguments.rounds),
    "decoding": lambda work: decoding.small_model(work, arguments.rounds, small_model()),
    "decoding-t5": lambda work: decoding.t5_small(work, arguments.rounds, t5_small()),
    "previous": lambda work: previous.benchmark(work, arguments.rounds, arguments.runs),
    "early-stop": lambda work: early_stop.benchmark(arguments.runs),
    "commands": lambda work: commands.benchmark(work, small_model(), t5_small()),
    "first-update": lambda work: first_update.benchmark(work, arguments.rounds),
    "init-minutes": init_minutes.benchmark,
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
parser.add_argument("--runs", type=Path, default="runs", help="for the models; made if missing")
arguments = parser.parse_args()

jaxmt.keep_freed_memory()
for part, benchmark in [(part, PARTS[part]) for part in arguments.parts]:
    with tempfile.TemporaryDirectory() as folder:
        save(result_file(part), benchmark(Path(folder)))
