"""Runs the GPU checks and paper-size benchmarks, within ten minutes.

Run it as: python -m experiments.speed.accelerator [--small].

Each measurement is a process of its own, because XLA reads its determinism flag only once. They
come in order of importance, and one that fails or runs out of time is recorded as that.
"""

import argparse
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import jaxmt
from experiments.harness import JAXMT, measure, save, sets, write_pair
from jaxmt.data import generated
from jaxmt.runs.logs import read_steps
from jaxmt.system import runtime

DEADLINE = time.monotonic() + 580
PAPER = {"transformer": "wmt14-en-de-transformer-base", "recurrent": "wmt14-en-fr-rnnsearch-50"}
SMALL = {
    "transformer": {
        "model": "{layers: 1, width: 64, heads: 2, feed_forward: 256}",
        "train.batch_tokens": 512,
    },
    "recurrent": {"model": "{width: 64, embedding_size: 32, maxout_size: 32, attention_size: 64}"},
}
KERNELS = {
    "deterministic": {},
    "free": {"deterministic": False, "fused_attention": False},
    "free_and_fused": {"deterministic": False, "fused_attention": True},
}


def in_time(*command, **env):
    seconds = max(int(DEADLINE - time.monotonic()), 1)
    env |= {"TF_CPP_MIN_LOG_LEVEL": "3", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    return measure("timeout", "--verbose", "--signal=KILL", seconds, *command, env=env).output


def checks(work, small):
    """Compare twenty updates each way by their losses and gradient norms.

    Also train on Multi30k twice, each time compiled anew.
    """
    one = write_pair(work / "one", zip(*generated.pairs("valid", "en", "fr")[:1], strict=True))
    short = {"data.valid": one, "data.test": one, "train.steps": 20}
    whole = {**SMALL["transformer"], **short, "train.warmup": 2} if small else {}
    runs = {
        "first": ("multi30k-en-fr-quick", whole),
        "again": ("multi30k-en-fr-quick", whole),
        "plain": ("demo", {**short, "train.precision": "bfloat16"}),
        "float32": ("demo", {**short, "train.precision": "float32"}),
        "fused": (
            "demo",
            {**short, "train": json.dumps({"precision": "bfloat16", **KERNELS["free_and_fused"]})},
        ),
    }

    def records(name):
        config, settings = runs[name]
        in_time(
            *JAXMT,
            "train",
            config,
            "--out",
            work / name,
            *sets(settings),
            JAXMT_CACHE=str(work / f"{name}-cache"),
        )
        return read_steps(work / name)

    def gap(first, second):
        return max(
            float(np.abs(first[key] / second[key] - 1).max())
            for key in ("loss_sum", "gradient_norm")
        )

    with ThreadPoolExecutor(runtime.cpu_threads()) as pool:
        first, again, plain, exact, fused = pool.map(records, runs)
    gaps = {"fused_against_plain": gap(fused, plain), "bfloat16_against_float32": gap(plain, exact)}
    bleu = [
        json.loads((work / name / "test/scores.json").read_text())["bleu"]
        for name in ("first", "again")
    ]
    repeats = first.tobytes() == again.tobytes() and bleu[0] == bleu[1]
    passed = repeats and max(gaps.values()) < 0.05 and (small or bleu[0] > 50)
    return {**gaps, "multi30k_bleu": bleu, "bit_for_bit": repeats, "passed": passed}


def speed(kind, way, small, torch):
    settings = {**SMALL[kind], "tokenizer.vocab_size": 1000} if small else {}
    steps = 3 if small else 50
    if way == "pytorch":
        config = jaxmt.load_config(PAPER[kind], sets(settings)[1::2])
        sizes = {
            "vocab": config.tokenizer.vocab_size,
            "tokens": config.train.batch_tokens,
            "steps": steps,
        }
        sizes |= {"sentences": config.train.batch_sentences, **config.model.model_dump()}
        output = in_time(torch, Path(__file__).with_name("torch_baseline.py"), json.dumps(sizes))
    else:
        train = {
            key: value
            for key, value in KERNELS[way].items()
            if kind == "transformer" or "fused" not in key
        }
        options = sets({**settings, "train": json.dumps({"precision": "bfloat16", **train})})
        output = in_time(*JAXMT, "bench", PAPER[kind], *options, "--steps", steps, "--json")
    return json.JSONDecoder().raw_decode(output, output.rindex("{"))[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--small", action="store_true", help="tiny models, to try the script on a CPU"
    )
    parser.add_argument("--torch", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".json"))
    arguments = parser.parse_args()
    order = [(kind, way) for kind in PAPER for way in ("deterministic", "pytorch")]
    order += [("transformer", "free_and_fused"), ("transformer", "free"), ("recurrent", "free")]
    with tempfile.TemporaryDirectory() as folder:
        parts, results = (
            {"checks": partial(checks, Path(folder), arguments.small)},
            {"small": arguments.small},
        )
        parts |= {
            " ".join(each): partial(speed, *each, arguments.small, arguments.torch)
            for each in order
        }
        for name, part in parts.items():
            try:
                results[name] = part()
            except SystemExit as failure:
                results[name] = {"failed": str(failure).splitlines()[-1]}
            arguments.out.write_text(json.dumps(results))
    save(arguments.out, results)  # only now, since it starts JAX in this process
    sys.exit(not results["checks"].get("passed"))
