"""Translation speed against jaxmt 0.2.0, for the kinds of search that CTranslate2 can't compare.

Both versions translate with the same runs, which the older one trains. They take turns.
"""

import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import sacrebleu

from experiments.harness import JAXMT, measure, sets
from jaxmt.data.inputs import read_lines

COMMIT = "97ea9e2"
CHECKOUT = Path(__file__).parents[2]
RUNS = {
    "quick": ("multi30k-en-fr-quick", {}),
    "rnnsearch": ("multi30k-en-fr-rnnsearch", {"train.steps": 800}),
}
CASES = {
    "RNNsearch, beam 4": ("rnnsearch", {"beam": 4, "length_penalty": 0.6}),
    "RNNsearch, greedy": ("rnnsearch", {"beam": 1}),
    "Transformer, greedy": ("quick", {"beam": 1}),
    "Transformer, sampling": ("quick", {"sample": True}),
}


def previous_source(work):
    """Unpack the older release from the repository, and return the folder of its source."""
    archive = work / "previous.tar"
    subprocess.run(["git", "-C", CHECKOUT, "archive", "-o", archive, COMMIT], check=True)
    subprocess.run(["tar", "-xf", archive, "-C", work], check=True)
    return work / "src"


def trained(runs, name, source):
    run = runs / f"{name}-0.2.0"
    if not (run / "test").exists():
        config, settings = RUNS[name]
        measure(*JAXMT, "train", config, "--out", run, *sets(settings), env={"PYTHONPATH": source})
    return run


def start(source, run):
    script = Path(__file__).with_name("jaxmt_pass.py")
    return subprocess.Popen(
        [sys.executable, script, run, run / "test/source.txt"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(source)},
        text=True,
    )


def one_pass(process, options):
    print(json.dumps(options), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def side_by_side(processes, options, references, rounds):
    """Time each version. The first round compiles, and does not count."""
    options_of = {"previous": options, "current": options}
    if options.get("beam", 1) > 1:
        options_of = {
            "previous": options,
            "current": options | {"stop": "early"},
            "current, exact stop": options | {"stop": "exact"},
        }
    passes = {name: [] for name in options_of}
    for _ in range(1 + rounds):
        for name, each in options_of.items():
            process = processes["previous" if name == "previous" else "current"]
            passes[name].append(one_pass(process, each))

    figures = {}
    for name, (first, *timed) in passes.items():
        rates = [each["rate"] for each in timed]
        figures[name] = {
            "sentences_per_second": statistics.median(rates),
            "rounds": rates,
            "bleu": sacrebleu.corpus_bleu(first["translations"], [references]).score,
        }
        previous_rate = figures["previous"]["sentences_per_second"]
        figures[name]["ratio"] = statistics.median(rates) / previous_rate
    return figures


def benchmark(work, rounds, runs):
    sources = {"previous": previous_source(work), "current": CHECKOUT / "src"}
    results = {}
    for case, (name, options) in CASES.items():
        run = trained(runs, name, str(sources["previous"]))
        references = read_lines(run / "test/reference.txt")
        with ExitStack() as stack:
            processes = {
                key: stack.enter_context(start(path, run)) for key, path in sources.items()
            }
            results[case] = side_by_side(processes, options, references, rounds)
    return {"previous": COMMIT, "cases": results}
