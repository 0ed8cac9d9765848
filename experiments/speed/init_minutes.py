"""Checks that a config from `init --minutes` trains for the time that was asked."""

import jaxmt
from experiments.harness import JAXMT, measure, sets
from jaxmt.system.paths import corpora_folder

MINUTES = 3


def corpora():
    """Return the source, the target and the other settings of each corpus."""
    folder = corpora_folder()
    iwslt = folder / "iwslt15-en-vi"
    return {
        "Tatoeba en-ar": (1, 2, {"data.train.tsv": folder / "tatoeba/en-ar.tsv.gz"}),
        "ChrEn chr-en": ("chr", "en", {"data.train.corpus": "chren"}),
        "IWSLT15 en-vi": (iwslt / "train.en.gz", iwslt / "train.vi.gz", {}),
    }


def init_and_train(folder, source, target, settings):
    folder.mkdir()
    env = {"JAXMT_CACHE": str(folder / "cache")}
    config = folder / "config.yaml"
    arguments = ["--source", source, "--target", target, "--out", config, *sets(settings)]
    init = measure(*JAXMT, "init", *arguments, "--minutes", MINUTES, env=env)
    train = measure(*JAXMT, "train", config, "--out", folder / "run", env=env)
    run = jaxmt.Run(folder / "run")
    info = run.info()
    return {
        "parameters": info["parameters"],
        "steps": run.config.train.steps,
        "init_seconds": init.seconds,
        "update_seconds": info["seconds"],
        "train_seconds": train.seconds,
    }


def benchmark(work):
    results = {}
    for number, (name, corpus) in enumerate(corpora().items()):
        results[name] = init_and_train(work / str(number), *corpus)
    return {"minutes": MINUTES, "corpora": results}
