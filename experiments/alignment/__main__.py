"""Measures alignment error rates on the Hansards.

It compares the defaults with every layer and reading, and then scores them on gold-test.

python -m experiments.alignment [FOLDER_OF_RUNS]
"""

import sys
from itertools import product
from pathlib import Path

import jaxmt
from experiments.harness import save
from jaxmt.analysis.alignment.symmetrize import SYMMETRIZERS
from jaxmt.system.paths import corpora_folder

FORWARD = "hansards-en-fr-transformer"
SHORT = {
    "train": {"steps": 1200, "warmup": 100, "checkpoint_every": 1200},
    "data": {"test": [], "max_length": 48},
}
RECIPES = {
    "hansards": (FORWARD, {}),
    "hansards-reverse": ("hansards-fr-en-transformer", {}),
    **{f"layers-{depth}": (FORWARD, {**SHORT, "model.layers": depth}) for depth in (1, 2, 6)},
    "rnnsearch": (
        FORWARD,
        {**SHORT, "model": {"kind": "recurrent", "width": 128, "tie_embeddings": "all"}},
    ),
}


def measure(name, split, **options):
    languages = ("fr", "en") if name == "hansards-reverse" else ("en", "fr")
    files = (
        corpora_folder() / f"hansards/gold-{split}.{suffix}.gz" for suffix in (*languages, "links")
    )
    found = jaxmt.align(translators[name], *files, gold_swapped=languages[0] == "fr", **options)
    return {**found.settings, **found.scores}


def on_dev(name):
    model = runs[name].config.model
    choices = product(("output", "input"), range(1, model.layers + 1))
    each = {
        f"{reading}:{n}": measure(name, "dev", reading=reading, layer=n)["aer"]
        for reading, n in choices
    }
    return {"default": measure(name, "dev"), "each": each}


jaxmt.keep_freed_memory()
folder = Path(sys.argv[1] if sys.argv[1:] else "runs")
runs = {
    name: jaxmt.train(config, folder / name, overrides)
    for name, (config, overrides) in RECIPES.items()
}
if not (t5 := folder / "t5-small-en-fr").exists():
    jaxmt.import_model("google-t5/t5-small", t5, "translate English to French:")
runs["t5-small"] = jaxmt.Run(t5)
translators = {name: jaxmt.Translator.load(run) for name, run in runs.items()}
reverse, facts = (
    translators["hansards-reverse"],
    ("parameters", "tokens", "seconds", "params_sha256", "test"),
)
results = {
    "runs": {name: {key: run.info()[key] for key in facts} for name, run in runs.items()},
    "gold-dev": {name: on_dev(name) for name in runs},
    "gold-dev, both": {
        x: measure("hansards", "dev", reverse=reverse, symmetrize=x)["aer"] for x in SYMMETRIZERS
    },
    "gold-test": {name: measure(name, "test") for name in ("hansards", "hansards-reverse")},
    "gold-test, both": measure("hansards", "test", reverse=reverse),
}
save(Path(__file__).with_name("hansards.json"), results)
