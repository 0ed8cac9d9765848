"""Translation speed against CTranslate2 with the same weights, in alternating rounds."""

import json
import statistics
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import jaxmt
from experiments.harness import measure
from jaxmt.data.inputs import read_lines
from jaxmt.evaluation.metrics import Scorer
from jaxmt.system import runtime
from jaxmt.system.paths import corpora_folder

BATCHES = [16, 32, 64]
COMPARISONS = {
    "exact stop": ({}, "float32"),
    "early stop": ({"stop": "early"}, "float32"),
    "bfloat16, exact stop": ({"precision": "bfloat16"}, "int8"),
    "bfloat16, early stop": ({"precision": "bfloat16", "stop": "early"}, "int8"),
}
"""Each has jaxmt's options, and the type in which CTranslate2 computes."""


def time_jaxmt(translator, lines, options):
    began = time.perf_counter()
    translations = translator.translate(
        lines, beam=4, length_penalty=0.6, split_sentences="never", **options
    )
    return {"rate": len(lines) / (time.perf_counter() - began), "translations": translations}


def time_ctranslate2(exported, source, compute_type, setting):
    script = Path(__file__).with_name("ctranslate_beam.py")
    output = measure(sys.executable, script, exported, source, *setting, compute_type).output
    return json.loads(output.splitlines()[-1])


def export(work, run, lines):
    """Return the exported model, and a file with the lines as it needs them."""
    folder = Path(tempfile.mkdtemp(dir=work))
    jaxmt.export(run, "ctranslate2", folder / "model")
    prefix = jaxmt.Run(run).tokenizer.prefix
    (folder / "source").write_text(
        "".join(f"{prefix} {line}".strip() + "\n" for line in lines), "utf-8"
    )
    return folder / "model", folder / "source"


def side_by_side(work, rounds, run, lines, references, comparisons, trial_step=1):
    """Time both toolkits. CTranslate2's settings are tried on every `trial_step`-th line."""
    translator = jaxmt.Translator.load(run)
    peer = partial(time_ctranslate2, *export(work, run, lines))
    trial = partial(time_ctranslate2, *export(work, run, lines[::trial_step]))
    cores = runtime.cpu_threads()
    settings = [(*threads, batch) for threads, batch in product([(cores, 1), (1, cores)], BATCHES)]

    ways, best_settings = {}, {}
    for compute_type in "float32", "int8":
        best = max(settings, key=lambda setting: trial(compute_type, setting)["rate"])
        best_settings[compute_type] = dict(zip(("workers", "threads", "batch"), best, strict=True))
        ways[compute_type] = partial(peer, compute_type, best)
    for name, (options, _) in comparisons.items():
        ways[name] = partial(time_jaxmt, translator, lines, options)
        ways[name]()  # This compiles.

    results = {name: [] for name in ways}
    for _, (name, way) in product(range(rounds), ways.items()):
        results[name].append(way())
    scorer = Scorer([references])
    figures = {}
    for name, passes in results.items():
        rates = [each["rate"] for each in passes]
        bleu = scorer.scores(passes[0]["translations"])["bleu"]
        figures[name] = {
            "sentences_per_second": statistics.median(rates),
            "rounds": rates,
            "bleu": bleu,
        }
    for name, (_, compute_type) in comparisons.items():
        theirs = figures[compute_type]["sentences_per_second"]
        figures[name]["ratio"] = figures[name]["sentences_per_second"] / theirs
    return {
        "sentences": len(lines),
        "jaxmt": {name: figures[name] for name in comparisons},
        "ctranslate2": {name: figures[name] | best for name, best in best_settings.items()},
    }


def small_model(work, rounds, run):
    texts = [read_lines(run / f"test/{side}.txt") for side in ("source", "reference")]
    return side_by_side(work, rounds, run, *texts, comparisons=COMPARISONS)


def t5_small(work, rounds, run):
    files = [corpora_folder() / f"wmt14/newstest2014.en-de.{side}.gz" for side in ("en", "de")]
    texts = [read_lines(file)[::3] for file in files]
    comparisons = {name: COMPARISONS[name] for name in COMPARISONS if "bfloat16, exact" not in name}
    return side_by_side(work, rounds, run, *texts, comparisons=comparisons, trial_step=4)
