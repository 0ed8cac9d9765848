"""t5-small: against transformers, on newstest2014, pruned and fine-tuned. And NLLB's memory.

Each stage writes STAGE.json here.

python -m experiments.imported [--runs FOLDER] [STAGE...]
"""

import argparse
import logging
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import jaxmt
from experiments.harness import save
from experiments.imported.reference import compare, in_transformers, t5_orders
from jaxmt.data.inputs import read_lines
from jaxmt.interop.huggingface import download
from jaxmt.system.paths import corpora_folder

HERE = Path(__file__).parent
T5, FLAN = "google-t5/t5-small", "google/flan-t5-small"
PREFIXES = {"de": "translate English to German:", "fr": "translate English to French:"}


def imported(language="de", name=T5):
    out = runs / f"{name.split('/')[1]}-en-{language}"
    return jaxmt.Run(out) if out.exists() else jaxmt.import_model(name, out, PREFIXES[language])


def news(language="de"):
    return [
        read_lines(corpora_folder() / f"wmt14/newstest2014.en-{language}.{x}.gz")
        for x in ("en", language)
    ]


def agreement(scratch):
    sources, targets = (lines[:200] for lines in news())
    pairs = {
        "sources": [f"{PREFIXES['de']} {line}" for line in sources],
        "targets": targets,
        "forced": 20,
    }
    results = {}
    for name in T5, FLAN:
        in_transformers(("outputs", {"model": download(name), "out": scratch / "theirs", **pairs}))
        found = compare(
            jaxmt.Translator.load(imported(name=name)),
            scratch / "theirs",
            sources,
            targets,
            t5_orders(),
        )
        del found["texts"]
        greedy = found.pop("greedy")
        # Where neither ends by itself, each stops at a length limit of its own.
        ended = [(ours, theirs) for ours, theirs in greedy if theirs[-1] == 1]
        results[name] = found | {
            "same_greedy": sum(ours == theirs for ours, theirs in greedy),
            "same_until_a_limit": sum(
                a != b and all(x == y for x, y in zip(a[:-1], b, strict=False)) for a, b in greedy
            ),
            "ended_in_transformers": len(ended),
        }
    return results


def newstest(_):
    results = {}
    for language in PREFIXES:
        (sources, references), translator = (
            news(language),
            jaxmt.Translator.load(imported(language)),
        )
        translations = translator.translate(sources, split_sentences="never")
        compared = {
            x: jaxmt.compare(references, [translations, sources], x) for x in ("13a", "intl")
        }
        results[f"en-{language}"] = {
            x: {
                "signature": each["signature"],
                **{key: each["systems"][0][key] for key in ("bleu", "chrf")},
            }
            for x, each in compared.items()
        }
    return {"decode": translator.settings.model_dump(), "sentences": len(sources), **results}


def pruning(_):
    (sources, references), apart = news(), slice(7, None, 15)
    report = jaxmt.heads(
        imported(),
        sources[::15],
        references[::15],
        test_source=sources[apart],
        test_reference=references[apart],
        points=8,
        random_orders=2,
    )
    report.save(HERE / "pruning.svg")
    report.save(runs / "heads.html")
    return asdict(report)


def fine_tuning(_):
    parent, began = imported(), time.perf_counter()
    config = {
        "extends": str(parent.folder / "config.yaml"),
        "data": {"train": {"corpus": "multi30k", "source": "en", "target": "de"}, "max_length": 64},
        "train": {"steps": 250, "batch_tokens": 512, "learning_rate": 1e-3, "log_every": 25},
    }
    run = jaxmt.train(config, runs / "t5-small-multi30k")
    minutes = (time.perf_counter() - began) / 60
    before = jaxmt.evaluate(parent, run.test_lines("source"), run.test_lines("reference"))
    facts = {key: run.info()[key] for key in ("tokens", "seconds", "precision")}
    return {
        "train": config["train"],
        **facts,
        "minutes": minutes,
        "before": before,
        "after": run.test_scores(),
    }


def nllb_plan(_):
    frozen = {"nothing": [], "encoder and embeddings": ["encoder_*", "embeddings"]}
    config = jaxmt.load_config(HERE / "nllb-600m.yaml")
    plans = {
        name: jaxmt.plan(config, {"train.freeze": patterns}, target="h100")
        for name, patterns in frozen.items()
    }
    sizes = {"batch_tokens": config.train.batch_tokens, "max_length": config.data.max_length}
    return {**sizes, "frozen": plans}


STAGES = {
    each.__name__.replace("_", "-"): each
    for each in (agreement, newstest, pruning, fine_tuning, nllb_plan)
}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--runs", type=Path, default=Path("runs"))
parser.add_argument("stages", nargs="*", default=STAGES)
arguments = parser.parse_args()
runs = arguments.runs.absolute()
jaxmt.keep_freed_memory()
logging.basicConfig(format="%(message)s")
logging.getLogger("jaxmt").setLevel(logging.INFO)
for stage in arguments.stages:
    with tempfile.TemporaryDirectory() as folder:
        save(HERE / f"{stage}.json", STAGES[stage](Path(folder)))
