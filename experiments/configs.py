"""Trains shipped configs, or what `jaxmt init` writes, and adds their scores to configs.json.

python -m experiments.configs [--runs FOLDER] NAME...
"""

import argparse
import logging
from pathlib import Path

import jaxmt
from experiments.harness import machine
from jaxmt.system import storage
from jaxmt.system.paths import corpora_folder

RESULTS, DATA = Path(__file__).with_suffix(".json"), corpora_folder()
FACTS = "parameters", "tokens", "seconds", "precision", "params_sha256", "test", "tests"


def hansards(split):
    return {
        "source": str(DATA / f"hansards/{split}.en.gz"),
        "target": str(DATA / f"hansards/{split}.fr.gz"),
    }


CORPORA = {
    "init-2000-pairs": ("en", "fr", {"train.corpus": "multi30k", "max_pairs": 2000}),
    "init-tatoeba": (1, 2, {"train.tsv": str(DATA / "tatoeba/en-ar.tsv.gz"), "held_out": 500}),
    "init-chren": ("chr", "en", {"train.corpus": "chren"}),
    "init-hansards": (
        *hansards("train").values(),
        {"valid": hansards("valid"), "test": hansards("test")},
    ),
}


def trained(name, runs):
    if name not in CORPORA:
        return jaxmt.train(name, runs / name)
    (source, target, settings), config = CORPORA[name], runs / f"{name}.yaml"
    if not config.exists():
        jaxmt.init(
            source, target, config, {f"data.{key}": value for key, value in settings.items()}
        )
    return jaxmt.train(config, runs / name)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--runs", type=Path, default=Path("runs"))
parser.add_argument("names", nargs="+")
arguments = parser.parse_args()
jaxmt.keep_freed_memory()
logging.basicConfig(format="%(message)s")
logging.getLogger("jaxmt").setLevel(logging.INFO)
for name in arguments.names:
    run = trained(name, arguments.runs)
    info = run.info()
    facts = {key: info[key] for key in FACTS}
    curve = [
        {key: value for key, value in row.items() if key == "step" or key.startswith("valid_")}
        for row in run.metrics()
        if "valid_loss" in row
    ]
    settings = run.config.model_dump(mode="json", exclude_defaults=True, exclude={"data"})
    entry = {
        **facts,
        "validation": curve,
        "pairs": run.manifest.pairs,
        "settings": settings,
        "machine": machine(),
    }
    storage.write_json(RESULTS, storage.read_json(RESULTS) | {name: entry})
