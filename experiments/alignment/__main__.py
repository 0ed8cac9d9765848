"""Alignment error rates on the Hansards: every setting on gold-dev, and then the defaults on gold-test.

python -m experiments.alignment [FORWARD_RUN REVERSE_RUN]
"""

import sys
from itertools import product
from pathlib import Path

import jaxmt
from experiments.harness import save
from jaxmt.analysis.alignment.symmetrize import SYMMETRIZERS
from jaxmt.system import storage


def measure(run, split, languages=("en", "fr"), **options):
    files = (storage.corpora_folder() / f"hansards/gold-{split}.{suffix}.gz" for suffix in (*languages, "links"))
    found = jaxmt.align(run, *files, gold_swapped=languages[0] == "fr", **options)
    return {"direction": "-".join(languages), **found.settings, **found.scores}


def describe(run):
    return {key: run.info()[key] for key in ("parameters", "tokens", "seconds", "params_sha256", "test")}


jaxmt.keep_freed_memory()
folders = sys.argv[1:] or ["runs/hansards", "runs/hansards-reverse"]
forward, reverse = map(jaxmt.train, ("hansards-en-fr-transformer", "hansards-fr-en-transformer"), folders)
choices = product(("output", "input"), range(1, forward.config.model.layers + 1))
dev = [measure(forward, "dev", reading=reading, layer=layer) for reading, layer in choices]
dev += [measure(forward, "dev", reverse=reverse, symmetrize=name) for name in SYMMETRIZERS]
test = [measure(forward, "test"), measure(reverse, "test", ("fr", "en")), measure(forward, "test", reverse=reverse)]
runs = {"en-fr": describe(forward), "fr-en": describe(reverse)}
save(Path(__file__).with_name("hansards.json"), {"runs": runs, "gold-dev": dev, "gold-test": test})
