"""Training speed against Eole, each through its own training loop."""

import json
import re
import statistics
import tempfile
from functools import partial
from pathlib import Path

import jaxmt
from experiments.harness import JAXMT, measure, sets, write_pair
from experiments.speed import peers
from jaxmt.data.corpus import open_corpus
from jaxmt.data.vocabulary import prepare_tokenizer
from jaxmt.system import runtime

CONFIG = "multi30k-en-fr-transformer"
SHARED = {"tokenizer.vocab_size": 8000, "train.batch_tokens": 2048, "train.weight_decay": 0}
MODELS = {
    "transformer": "{layers: 3, width: 256, heads: 4, dropout: 0.1, norm: pre}",
    "recurrent": "{kind: recurrent, width: 256, maxout_size: 256, dropout: 0.1}",
}
ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": "4000000000",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "MALLOC_ARENA_MAX": "1",
}
EOLE_PRECISIONS = {"bfloat16": "bf16", "float32": "fp32"}
WARM_UP, OUR_STEPS, EOLE_STEPS = 5, 45, 25


def write_pieces(work, config):
    """Eole gets the same text, split by the same tokenizer."""
    corpus = open_corpus(config.data)
    tokenizer = prepare_tokenizer(corpus, config.tokenizer)
    sides = [
        tokenizer.processor.encode(list(side), out_type=str)
        for side in zip(*corpus.train(), strict=True)
    ]
    write_pair(work / "pieces", [map(" ".join, side) for side in sides])
    (work / "pieces.vocab").write_text(
        "".join(f"{piece}\t1\n" for piece in tokenizer.vocabulary("target")[3:]), "utf-8"
    )
    return corpus, tokenizer, write_pair(work / "one", zip(*corpus.valid[:1], strict=True))


def run_eole(work, kind, env, **settings):
    return measure(
        peers.python(),
        Path(__file__).with_name("eole_train.py"),
        work,
        kind,
        json.dumps(settings),
        env=env,
    )


def ours(work, kind, precision, one_pair):
    run = Path(tempfile.mkdtemp(dir=work))
    settings = {**SHARED, "model": MODELS[kind], "data.valid": one_pair, "data.test": one_pair}
    settings |= {"train.steps": OUR_STEPS, "train.log_every": WARM_UP, "train.precision": precision}
    measured = measure(*JAXMT, "train", CONFIG, "--out", run, *sets(settings))
    first, *_, last = (row for row in jaxmt.Run(run).metrics() if "loss" in row)
    rate = (last["tokens"] - first["tokens"]) / (last["seconds"] - first["seconds"])
    parameters = int(re.search(r"([\d,]+) parameters", measured.output)[1].replace(",", ""))
    return {"rate": rate, "peak_gb": measured.peak_gb, "parameters": parameters}


def eole(work, kind, precision, env=None):
    training = {"train_steps": EOLE_STEPS, "compute_dtype": EOLE_PRECISIONS[precision]}
    measured = run_eole(work, kind, env, report_every=WARM_UP, training=training)
    # Each report gives real target tokens in a batch, and a second. The first holds the warm-up.
    reports = re.findall(r"bsz: *\d+/ *(\d+)/.*?/ *(\d+) tok/s", measured.output)[1:]
    rate = sum(int(tokens) for tokens, _ in reports) / sum(
        int(tokens) / int(rate) for tokens, rate in reports
    )
    parameters = int(re.search(r"number of parameters: (\d+)", measured.output)[1])
    return {"rate": rate, "peak_gb": measured.peak_gb, "parameters": parameters}


def step_figures(kind, work):
    """Compile time with an empty cache, and the share of the machine's matrix-product rate."""
    settings = sets({**SHARED, "model": MODELS[kind]})
    output = measure(
        *JAXMT, "bench", CONFIG, *settings, "--json", env={"JAXMT_CACHE": str(work / kind)}
    ).output
    figures = json.loads(output[output.index("{") :])
    return {
        **figures,
        "share_of_product_rate": figures["flops_per_second"] / figures["product_flops_per_second"],
    }


def benchmark(work, rounds):
    (*_, one_pair), results = write_pieces(work, jaxmt.load_config(CONFIG, SHARED)), {}
    fastest = runtime.fastest_precision()
    for kind in MODELS:
        ways = {"eole as shipped": partial(eole, work, kind, fastest)}
        for precision in dict.fromkeys([fastest, "float32"]):
            ways[f"jaxmt {precision}"] = partial(ours, work, kind, precision, one_pair)
            ways[f"eole {precision}"] = partial(eole, work, kind, precision, ALLOCATOR)
        runs = {name: [] for name in ways}
        for _ in range(rounds):
            for name, way in ways.items():
                runs[name].append(way())
            print(kind, {name: round(each[-1]["rate"]) for name, each in runs.items()}, flush=True)
        medians = {
            name: statistics.median(run["rate"] for run in each) for name, each in runs.items()
        }
        results[kind] = {"medians": medians, "rounds": runs, "bench": step_figures(kind, work)}
    return results
