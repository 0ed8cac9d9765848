"""Times a whole process of `jaxmt train` until its first update, with nothing compiled."""

import os
import statistics
import sys
import time

import jaxmt
from experiments.harness import measure
from experiments.speed.training import CONFIG, MODELS, SHARED
from jaxmt.system import runtime


def exit_at_once(event):
    print(time.time(), flush=True)
    os._exit(0)  # A normal exit would wait for the shapes that are still compiling.


def seconds_to_first_update(folder, kind):
    began = time.time()
    env = {"JAXMT_CACHE": str(folder / "cache")}
    output = measure(sys.executable, "-m", __spec__.name, folder / "run", kind, env=env).output
    return float(output.splitlines()[-1]) - began


def benchmark(work, rounds):
    seconds = {kind: [] for kind in MODELS}
    for number in range(rounds):
        for kind in MODELS:
            seconds[kind].append(seconds_to_first_update(work / f"{kind}-{number}", kind))
    return {
        kind: {"seconds": statistics.median(each), "rounds": each} for kind, each in seconds.items()
    }


if __name__ == "__main__":
    _, out, kind = sys.argv
    runtime.keep_freed_memory()
    runtime.collect_garbage_rarely()
    overrides = [f"{key}={value}" for key, value in SHARED.items()]
    overrides += [f"model={MODELS[kind]}", "train.log_every=1"]
    jaxmt.train(CONFIG, out, overrides, callbacks=[exit_at_once])
