"""Compares search, sampling and MBR on the validation pairs of Tatoeba en-ar.

Run it as: python -m experiments.sampling [RUN].
"""

import sys
from pathlib import Path

import jaxmt
from experiments.harness import save
from jaxmt.data.corpus import open_corpus
from jaxmt.evaluation.metrics import Scorer

METHODS = {
    "--beam 5": {"beam": 5},
    "--beam 1": {"beam": 1},
    "--sample": {"sample": True},
    "--mbr 16": {"mbr": 16},
    "--mbr 16 --epsilon 0": {"mbr": 16, "epsilon": 0},
    "--mbr 16 --epsilon 0.02": {"mbr": 16, "epsilon": 0.02},
    "--mbr 16 --epsilon 0.1": {"mbr": 16, "epsilon": 0.1},
    "--mbr 16 --temperature 0.5": {"mbr": 16, "temperature": 0.5},
}

jaxmt.keep_freed_memory()
run = jaxmt.train("tatoeba-en-ar-transformer", sys.argv[1] if sys.argv[1:] else "runs/en-ar")
sources, references = zip(*open_corpus(run.config.data).valid, strict=True)
translator, scorer = jaxmt.Translator.load(run), Scorer([references])
scores = {
    name: scorer.scores(translator.translate(sources, **options))
    for name, options in METHODS.items()
}
about = {key: run.info()[key] for key in ("params_sha256", "precision")}
save(Path(__file__).with_name("tatoeba.json"), {"run": about, "validation": scores})
