"""jaxmt beside transformers, which runs in an environment of its own. The tests use this too."""

import json
import subprocess
import tempfile
from pathlib import Path

import jax
import numpy as np

from experiments.speed import peers

PACKAGES = "torch==2.13.0", "transformers==5.27.1 sentencepiece protobuf sacremoses"


def transformers_python():
    """Return the interpreter of the environment that has PyTorch and transformers."""
    return peers.environment(".venv-transformers", *PACKAGES)


def in_transformers(*jobs):
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(jobs, file, default=str)
        file.flush()
        script = Path(__file__).with_name("in_transformers.py")
        subprocess.run([transformers_python(), script, file.name], check=True)


def compare(translator, stem, sources, targets, orders, to=None, from_=None, **options):
    """Compare with what `outputs` wrote to `stem`.

    `orders` has, for each side, transformers' id for each of jaxmt's.
    """
    theirs, tokenizer = json.loads(Path(f"{stem}.json").read_text()), translator.tokenizer
    sources = tokenizer.mark(sources, to, from_)
    ours = tokenizer.encode(sources, "source"), tokenizer.encode(targets, "target")
    # transformers has a forced language before the target, and jaxmt before the source.
    forced = int(bool(tokenizer.forced_languages))
    arranged = (
        [source[forced:] for source in ours[0]],
        [source[:forced] + target for source, target in zip(*ours, strict=True)],
    )
    renumbered = [
        [[order[token] for token in ids] for ids in side]
        for side, order in zip(arranged, orders, strict=True)
    ]
    same_ids = sum(
        a == b
        for a, b in zip(
            zip(*renumbered, strict=True),
            zip(theirs["source"], theirs["target"], strict=True),
            strict=True,
        )
    )
    logits = [
        np.load(path)[forced:]
        for i in range(len(sources))
        if (path := Path(f"{stem}-{i}.npy")).exists()
    ]
    padded = (
        np.array([ids + [0] * (max(map(len, x)) - len(ids)) for ids in x])
        for x in (side[: len(logits)] for side in ours)
    )
    found = np.asarray(
        jax.jit(translator.models[0].apply)({"params": translator.params[0]}, *padded)
    )
    gaps = [
        np.abs(a[: len(b), : b.shape[1]] - b[:, orders[1][: b.shape[1]]]).max()
        for a, b in zip(found, logits, strict=True)
    ]
    greedy = [
        each[0] for each in translator.search(sources, beam=1, split_sentences="never", **options)
    ]
    return {
        "transformers": theirs["version"],
        "lines": len(sources),
        "same_ids": same_ids,
        "logit_pairs": len(logits),
        "largest_logit": float(max(np.abs(each).max() for each in logits)),
        "largest_logit_difference": float(max(gaps)),
        "greedy": [
            ([orders[1][x] for x in a.ids], b[forced:])
            for a, b in zip(greedy, theirs["greedy"], strict=True)
        ],
        "texts": [(a.text, b) for a, b in zip(greedy, theirs["texts"], strict=True)],
    }


def t5_orders(size=32128):
    return [[0, 2, 1, *range(3, size)]] * 2
