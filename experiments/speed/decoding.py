"""Translation speed against CTranslate2 with the same weights, and the wait for one sentence."""

import json
import statistics
import time
from itertools import product
from pathlib import Path

import jaxmt
from experiments.harness import JAXMT, measure
from experiments.speed import peers
from jaxmt.data.inputs import read_lines
from jaxmt.evaluation.metrics import Scorer
from jaxmt.system import runtime


def benchmark(work, rounds, run):
    source, references = run / "test/source.txt", read_lines(run / "test/reference.txt")
    lines, translator = read_lines(source), jaxmt.Translator.load(run)
    jaxmt.export(run, "ctranslate2", work / "ctranslate2")

    def ours():
        began = time.perf_counter()
        translations = translator.translate(lines, beam=4, length_penalty=0.6)
        return {"rate": len(lines) / (time.perf_counter() - began), "translations": translations}

    def theirs(setting):
        script = Path(__file__).with_name("ctranslate_beam.py")
        output = measure(peers.python(), script, work / "ctranslate2", source, *setting).output
        return json.loads(output.splitlines()[-1])

    cores = runtime.cpu_threads()
    settings = [(*threads, batch) for threads, batch in product([(cores, 1), (1, cores)], [32, 64])]
    best = max(settings, key=lambda setting: theirs(setting)["rate"])
    ours()
    runs = {"jaxmt": [], "ctranslate2": []}
    for _ in range(rounds):
        runs["jaxmt"].append(ours())
        runs["ctranslate2"].append(theirs(best))
    rates = {name: [each["rate"] for each in results] for name, results in runs.items()}
    medians = {name: statistics.median(each) for name, each in rates.items()}

    (work / "sentence").write_text("A man is reading a book in the park.\n")
    command = *JAXMT, "translate", run, "--input", work / "sentence"
    first, *later = (measure(*command, env={"JAXMT_CACHE": str(work / "cold")}).seconds for _ in range(rounds + 1))
    return {
        "sentences_per_second": medians,
        "ratio": medians["jaxmt"] / medians["ctranslate2"],
        "rounds": rates,
        "ctranslate2_setting": dict(zip(("workers", "threads", "batch"), best, strict=True)),
        "bleu": {
            name: Scorer([references]).scores(results[0]["translations"])["bleu"] for name, results in runs.items()
        },
        "one_sentence_seconds": {"first": first, "later": statistics.median(later)},
    }
