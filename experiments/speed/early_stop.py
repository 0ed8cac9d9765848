"""Measures what the early stop costs on validation data, with each run's own decoding settings."""

import jaxmt
from jaxmt.data.corpus import open_corpus
from jaxmt.data.inputs import read_lines
from jaxmt.evaluation.metrics import Scorer
from jaxmt.lifecycle.launch import held_out_of
from jaxmt.system.paths import corpora_folder


def validation_set(run):
    """Return a run's own sources and references. An imported model gets Multi30k's, in German."""
    if not run.config.data.train:
        files = [corpora_folder() / f"multi30k/val.{language}.gz" for language in ("en", "de")]
        return [read_lines(file) for file in files]
    pairs = open_corpus(run.config.data, held_out_of(run.folder, run.config)).valid
    return [list(side) for side in zip(*pairs, strict=True)]


def cost(folder):
    run = jaxmt.Run(folder)
    translator = jaxmt.Translator.load(run)
    sources, references = validation_set(run)
    scorer = Scorer([references], run.config.decode.bleu_tokenizer)
    exact = translator.translate(sources, stop="exact")
    early = translator.translate(sources, stop="early")
    return {
        "steps": run.progress().step,
        "beam": run.config.decode.beam,
        "length_penalty": run.config.decode.length_penalty,
        "sentences": len(sources),
        "changed": sum(a != b for a, b in zip(exact, early, strict=True)),
        "exact_bleu": scorer.scores(exact)["bleu"],
        "early_bleu": scorer.scores(early)["bleu"],
    }


def benchmark(runs):
    """Measure every run in the folder `runs`."""
    folders = sorted(path.parent for path in runs.glob("*/manifest.json"))
    return {"runs": {folder.name: cost(folder) for folder in folders}}
