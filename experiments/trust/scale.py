"""Measures the time and memory to prepare WMT-sized corpora, and the time to resume.

The corpora are made by repeating and varying the Hansards.
"""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import jaxmt
from experiments.harness import JAXMT, hansards, measure, save, sets, write_pair

SIZES = 450_000, 4_500_000
PREPARE = """
import sys, jaxmt
from jaxmt.data.corpus import open_corpus
from jaxmt.lifecycle.preflight import prepare
jaxmt.keep_freed_memory()
config = jaxmt.load_config("wmt14-en-de-transformer-base", sys.argv[1:])
prepare(config, open_corpus(config.data))
"""


def varied(lines, size):
    """Each repeat turns the sentence's words round by one more place, and numbers it."""
    for number in range(size):
        repeat, words = number // len(lines), lines[number % len(lines)].split()
        turn = repeat % max(len(words), 1)
        yield " ".join([*words[turn:], *words[:turn], *([f"({repeat})"] if repeat else [])])


def at_step(run, folder, step):
    """A copy of a run, relabelled as having reached `step`, with logs of that length."""
    run = jaxmt.Run(shutil.copytree(run, folder))
    progress = run.progress()
    state = run.checkpoints.params(progress.step), {}  # SGD has no state
    for name in progress.log_sizes:
        path = run.folder / name
        path.write_bytes(path.read_bytes() * (step // progress.step))
        progress.log_sizes[name] = path.stat().st_size
    progress.step = progress.validated_step = progress.best.step = step
    run.checkpoints.save(progress, *state)
    run.checkpoints.keep_only([step])
    return run.folder


def main(work):
    train, results = hansards("train"), {"preparation": []}
    valid = write_pair(work / "valid", [lines[:2] for lines in hansards("valid")])
    for size in SIZES:
        env = {"JAXMT_CACHE": str(work / f"cache-{size}")}
        settings = {
            "data.train": write_pair(work / "train", [varied(s, size) for s in train]),
            "data.valid": valid,
        }
        prepared = measure(sys.executable, "-c", PREPARE, *sets(settings)[1::2], env=env)
        results["preparation"].append(
            {"pairs": size, "seconds": prepared.seconds, "peak_gb": prepared.peak_gb}
        )
        print(results["preparation"][-1], flush=True)

    # On the larger corpus, with a tiny model: a whole process that resumes, makes one update and
    # finishes.
    settings |= {"model": "{layers: 1, width: 16, heads: 2, feed_forward: 16}"}
    settings |= {
        "train": "{batch_tokens: 256, optimizer: sgd, average_last: 1, learning_rate: 0.01}"
    }

    def train_to(run, steps):
        command = "train", "wmt14-en-de-transformer-base", "--out", run
        return measure(*JAXMT, *command, *sets({**settings, "train.steps": steps}), env=env)

    train_to(work / "run", 100)
    seconds = {100: [], 100_000: []}
    for attempt in range(2):
        for step, times in seconds.items():
            times.append(
                train_to(
                    at_step(work / "run", work / f"run-{step}-{attempt}", step), step + 1
                ).seconds
            )
    results["resume_seconds"] = {step: statistics.mean(times) for step, times in seconds.items()}
    results["resume_seconds_each"] = seconds
    results["input_tokens_per_second"] = input_rate(settings, env)
    save(Path(__file__).with_suffix(".json"), results)


def input_rate(settings, env):
    """Real target tokens a second from the batch plan to the device, in 25,000-token batches."""
    import os

    import jax

    from jaxmt.data.corpus import open_corpus
    from jaxmt.data.prepared import prepare_training_set
    from jaxmt.data.vocabulary import prepare_tokenizer
    from jaxmt.lifecycle.updates import plan_batches, step_input

    os.environ |= env
    config = jaxmt.load_config("wmt14-en-de-transformer-base", sets(settings)[1:4:2])
    corpus = open_corpus(config.data)
    data, rates = prepare_training_set(corpus, prepare_tokenizer(corpus, config.tokenizer)), {}
    for name, packs in ("packed", True), ("bucketed", False):
        plan, tokens, positions = plan_batches(config, data, packs), 0, 0
        step_input(config, plan, 1, 0.0)
        began = time.perf_counter()
        for step in range(100_000, 101_000):
            target = jax.device_get(step_input(config, plan, step, 0.0).target)
            tokens, positions = tokens + int((target != 0).sum()), positions + target.size
        rates[name] = {"rate": tokens / (time.perf_counter() - began), "fill": tokens / positions}
    return rates


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
