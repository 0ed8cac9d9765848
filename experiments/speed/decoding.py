"""Translation speed against CTranslate2 with the same weights, and the wait for one sentence."""

import json
import statistics
import tempfile
import time
from itertools import product
from pathlib import Path

import jaxmt
from experiments.harness import JAXMT, hansards, measure, sets, write_pair
from experiments.speed import peers, training
from jaxmt.data.inputs import read_lines
from jaxmt.evaluation.metrics import Scorer
from jaxmt.system import runtime

BASE = {
    "model": "{layers: 6, width: 512, heads: 8}",
    "tokenizer.vocab_size": 32000,
    "train.steps": 1,
}
BASE_SENTENCES, BASE_TOKENS = 128, 28


def side_by_side(work, rounds, run, source, length=0):
    """With a `length`, translations have at most that many tokens, and CTranslate2's no fewer."""
    lines, translator = read_lines(source), jaxmt.Translator.load(run)
    exported = Path(tempfile.mkdtemp(dir=work)) / "ctranslate2"
    jaxmt.export(run, "ctranslate2", exported)
    limit = {"max_extra_length": 0, "max_length_ratio": 1} if length else {}

    def ours():
        began = time.perf_counter()
        found = [each[0] for each in translator.search(lines, beam=4, length_penalty=0.6, **limit)]
        rate, tokens = (
            len(lines) / (time.perf_counter() - began),
            sum(len(each.ids) for each in found),
        )
        return {"rate": rate, "tokens": tokens, "translations": [each.text for each in found]}

    def theirs(setting):
        script = Path(__file__).with_name("ctranslate_beam.py")
        output = measure(peers.python(), script, exported, source, *setting, length).output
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
    figures = {
        "sentences_per_second": medians,
        "ratio": medians["jaxmt"] / medians["ctranslate2"],
        "rounds": rates,
        "tokens": {name: results[0]["tokens"] for name, results in runs.items()},
        "ctranslate2_setting": dict(zip(("workers", "threads", "batch"), best, strict=True)),
    }
    return figures, {name: results[0]["translations"] for name, results in runs.items()}


def at_base_size(work, rounds):
    """Untrained weights never end a sentence, so all sources and translations have one length."""
    sides, run = [side[:60_000] for side in hansards("train")], work / "base"
    one = write_pair(work / "one", [side[:1] for side in sides])
    data = {"data.train": write_pair(work / "hansards", sides), "data.valid": one, "data.test": one}
    measure(*JAXMT, "train", training.CONFIG, "--out", run, *sets(data | BASE))
    encoded = zip(sides[0], jaxmt.Run(run).tokenizer.encode(sides[0], "source"), strict=True)
    lines = [line for line, ids in encoded if len(ids) == BASE_TOKENS][:BASE_SENTENCES]
    write_pair(work / "equal", [lines, lines])
    return side_by_side(work, rounds, run, work / "equal.en", BASE_TOKENS)[0]


def benchmark(work, rounds, run):
    figures, translations = side_by_side(work, rounds, run, run / "test/source.txt")
    scorer = Scorer([read_lines(run / "test/reference.txt")])
    (work / "sentence").write_text("A man is reading a book in the park.\n")
    command = *JAXMT, "translate", run, "--input", work / "sentence"
    first, *later = (
        measure(*command, env={"JAXMT_CACHE": str(work / "cold")}).seconds
        for _ in range(rounds + 1)
    )
    return {
        **figures,
        "bleu": {name: scorer.scores(found)["bleu"] for name, found in translations.items()},
        "one_sentence_seconds": {"first": first, "later": statistics.median(later)},
        "base_size": at_base_size(work, rounds),
    }
