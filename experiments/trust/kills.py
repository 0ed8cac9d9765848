"""Kills 20 runs at random moments, resumes each, and compares it with an undisturbed run."""

import os
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import jaxmt
from experiments.harness import JAXMT, measure, save, sets, write_pair
from jaxmt.data import generated

KILLS = 20


def outcome(folder):
    run = jaxmt.Run(folder)
    progress = run.progress()
    return {
        "final weights": progress.params_sha256,
        "best checkpoint": (
            progress.best,
            run.checkpoints.progress(progress.best.step).params_sha256,
        ),
        "early-stopping step": (progress.step, run.stopped_early(progress)),
        "metrics": [
            {key: value for key, value in row.items() if key != "seconds"} for row in run.metrics()
        ],
        "test": run.test_scores(),
    }


def state(run, cache):
    """What the process was doing when it died."""
    if any(cache.glob("tokenizers/*/.partial-*")):
        return "learning the tokenizer"
    if any(run.glob("checkpoints/.partial-*")):
        return "saving or pruning"
    if not (run / "steps.bin").exists():
        return "starting"
    return f"after step {(run / 'steps.bin').stat().st_size // 16}"


def main(work):
    short = [pair for pair in generated.pairs("train", "en", "fr") if len(pair[0].split()) <= 7]
    settings = {
        "data.train": write_pair(work / "train", zip(*short[60:], strict=True)),
        "data.valid": write_pair(work / "valid", zip(*short[:30], strict=True)),
        "data.test": write_pair(work / "test", zip(*short[30:60], strict=True)),
        "data.max_pairs": 150,  # few enough to overfit, so that it stops early
        "tokenizer.vocab_size": 700,
        "model": "{layers: 1, width: 32, dropout: 0.1}",
        "train": (
            "{steps: 2000, batch_tokens: 384, checkpoint_every: 20, log_every: 7, patience: 3, "
            "select_by: loss}"
        ),
    }
    cache = work / "cache"
    os.environ["JAXMT_CACHE"] = str(cache)

    def command(run):
        for kind in "tokenizers", "ids", "rows":  # every run prepares its own data
            shutil.rmtree(cache / kind, ignore_errors=True)
        return [*JAXMT, "train", "demo", "--out", str(run), *sets(settings)]

    measure(*command(work / "compiling"))
    duration = measure(*command(work / "undisturbed")).seconds
    expected, rng, trials = outcome(work / "undisturbed"), random.Random(0), []
    while len(trials) < KILLS:
        run, delay = Path(tempfile.mkdtemp(dir=work)), rng.uniform(0, duration)
        process = subprocess.Popen(
            command(run), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        time.sleep(delay)
        process.kill()
        if process.wait() == 0:
            continue  # it had finished
        doing = state(run, cache)
        measure(*process.args)
        differs = [key for key, value in outcome(run).items() if value != expected[key]]
        trials.append({"killed_after_seconds": round(delay, 2), "while": doing, "differs": differs})
    step, early = expected["early-stopping step"]
    summary = {
        "last_step": step,
        "stopped_early": early,
        "identical": sum(not trial["differs"] for trial in trials),
    }
    save(Path(__file__).with_suffix(".json"), {**summary, "trials": trials})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
