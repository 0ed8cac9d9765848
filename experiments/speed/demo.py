"""Times `make demo`'s study with an empty cache: one job at a time, and with its own workers."""

import json
import statistics
import tempfile
from pathlib import Path

from experiments.harness import JAXMT, measure

WAYS = {"one_worker": ("--workers", 1), "automatic": ()}


def benchmark(work, rounds):
    seconds, weights = {way: [] for way in WAYS}, set()
    for _ in range(rounds):
        for way, options in WAYS.items():
            folder = Path(tempfile.mkdtemp(dir=work))
            env = {"JAXMT_CACHE": str(folder / "cache")}
            seconds[way].append(
                measure(*JAXMT, "study", "demo", "--out", folder / "out", *options, env=env).seconds
            )
            runs = json.loads((folder / "out/results.json").read_text())["runs"]
            weights.add(tuple(run["params_sha256"] for run in runs))
            print(way, round(seconds[way][-1]), flush=True)
    medians = {way: statistics.median(each) for way, each in seconds.items()}
    return {
        "precision": runs[0]["precision"],
        "seconds": medians,
        "rounds": seconds,
        "same_bits": len(weights) == 1,
    }
