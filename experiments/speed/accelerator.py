"""The GPU checks and paper-size benchmarks: python -m experiments.speed.accelerator [--small].

Each measurement is a process of its own, because XLA reads its determinism flag only once.
"""

import argparse
import json
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import jaxmt
from experiments.harness import JAXMT, measure, save, sets, write_pair
from experiments.speed import peers
from jaxmt.data import generated
from jaxmt.runs.logs import read_steps

PAPER = {"transformer": "wmt14-en-de-transformer-base", "recurrent": "wmt14-en-fr-rnnsearch-50"}
SMALL = {
    "transformer": {"model": "{layers: 1, width: 64, heads: 2, feed_forward: 256}", "train.batch_tokens": 512},
    "recurrent": {"model": "{width: 64, embedding_size: 32, maxout_size: 32, attention_size: 64}"},
}


def checks(work):
    """Twenty real updates each way, compared by their losses and gradient norms."""
    one = write_pair(work / "one", zip(*generated.pairs("valid", "en", "fr")[:1], strict=True))

    def records(name, **train):
        settings = {"data.valid": one, "data.test": one, "train": json.dumps({"steps": 20, **train})}
        measure(*JAXMT, "train", "demo", "--out", work / name, *sets(settings))
        return read_steps(work / name)

    def gap(first, second):
        return max(float(np.abs(first[key] / second[key] - 1).max()) for key in ("loss_sum", "gradient_norm"))

    plain, again = (records(name, precision="bfloat16") for name in ("plain", "again"))
    fused = records("fused", precision="bfloat16", fused_attention=True, deterministic=False)
    gaps = {
        "fused_against_plain": gap(fused, plain),
        "bfloat16_against_float32": gap(plain, records("f", precision="float32")),
    }
    repeats = plain.tobytes() == again.tobytes()
    return {**gaps, "bit_for_bit": repeats, "passed": repeats and max(gaps.values()) < 0.05}


def speeds(kind, small):
    settings = {**SMALL[kind], "tokenizer.vocab_size": 1000} if small else {}
    steps = 3 if small else 50

    def last_json(*command):
        output = measure(*command, env={"TF_CPP_MIN_LOG_LEVEL": "3"}).output
        return json.JSONDecoder().raw_decode(output, output.rindex("{"))[0]

    def bench(**train):
        options = sets({**settings, "train": json.dumps({"precision": "bfloat16", **train})})
        return last_json(*JAXMT, "bench", PAPER[kind], *options, "--steps", steps, "--json")

    results = {"deterministic": bench(), "free": bench(deterministic=False, fused_attention=False)}
    if kind == "transformer":
        results["free_and_fused"] = bench(deterministic=False, fused_attention=True)
    results["determinism_cost"] = (
        1 - results["deterministic"]["tokens_per_second"] / results["free"]["tokens_per_second"]
    )
    config = jaxmt.load_config(PAPER[kind], sets(settings)[1::2])
    sizes = {"vocab": config.tokenizer.vocab_size, "tokens": config.train.batch_tokens, "steps": steps}
    sizes |= {"sentences": config.train.batch_sentences, **config.model.model_dump()}
    python = sys.executable if find_spec("torch") else peers.python()
    return {**results, "pytorch": last_json(python, Path(__file__).with_name("torch_baseline.py"), json.dumps(sizes))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="tiny models, to try the script on a CPU")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".json"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = {"small": arguments.small, "checks": checks(Path(folder))}
    save(arguments.out, results)  # kept even if a benchmark then runs out of memory
    save(arguments.out, results | {kind: speeds(kind, arguments.small) for kind in PAPER})
    sys.exit(not results["checks"]["passed"])
