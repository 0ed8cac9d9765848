"""`jaxmt init`: a short commented config that suits a corpus. docs/results.md has the runs behind these rules."""

import json
import math
import os
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from jaxmt.api.config import load_config
from jaxmt.config import Config, flatten
from jaxmt.config.choice import merge
from jaxmt.config.data import FILE_KINDS, NAMED_KINDS
from jaxmt.config.loading import Overrides, as_settings, nested
from jaxmt.data.checks import check_sources
from jaxmt.data.corpus import open_corpus
from jaxmt.data.prepared import prepare_training_set, review_dropped
from jaxmt.data.vocabulary_size import suited_tokenizer
from jaxmt.errors import JaxmtError
from jaxmt.runs.outputs import output_file
from jaxmt.system import storage
from jaxmt.system.storage import FilePath

LONGEST = 256
SIZES = (2e5, 2, 128, 1024), (1e7, 3, 128, 1536), (5e7, 6, 256, 8192), (math.inf, 6, 512, 25_000)
"""For up to this many target tokens: layers, width, and tokens in a batch."""
MOST_EPOCHS, USUAL_TOKENS, FEWEST_EPOCHS, EPOCHS_WHEN_LARGE = 30, 6e6, 1.5, 15
"""A first model on a CPU should take about half an hour."""
FILLED = 0.9
"""Roughly the share of a batch that is not padding."""
DROPOUTS = (20, 0.2), (6, 0.1), (0, 0.0)
"""From this many epochs on."""


def init(
    source: FilePath | int, target: FilePath | int, out: FilePath, overrides: Overrides = ()
) -> Config:
    """Reads the corpus and writes `out`. `overrides` are further keys under `data`, such as `data.valid`.

    With `data.train.tsv` or another format among them, `source` and `target` are its columns or languages.
    """
    if (path := output_file(out)).exists():
        raise JaxmtError(f"{out} exists already. Give `out` (--out) a new name, or delete it.")
    layer = nested(overrides)
    if other := [key for key in flatten(layer) if not key.startswith("data.")]:
        raise JaxmtError(
            f"init takes only keys under `data`. For {other[0]}, edit the config that it writes."
        )
    is_table = {"data.train.tsv", "data.train.csv"} & flatten(layer).keys()
    sides = [
        int(side) if is_table and side.isdecimal() else side for side in map(str, (source, target))
    ]
    start = {"train": {"source": sides[0], "target": sides[1]}, "max_length": LONGEST}
    given = load_config({"data": merge(start, layer.get("data", {}))})
    corpus = open_corpus(given.data)
    check_sources(given.data)
    tokenizer = suited_tokenizer(corpus)
    data = prepare_training_set(corpus, tokenizer)
    review_dropped(data, given.data)
    lengths = np.maximum(data.source.lengths, data.target.lengths)
    tokens = round(data.epoch_tokens)

    settings = _relative(as_settings(given)["data"], path.resolve().parent)
    own = {
        key: json.dumps(settings[key], ensure_ascii=False)
        for key in ("train", *layer.get("data", {}))
    }
    if "valid" not in own and corpus.text.held_out:
        own["train"] += (
            "  # pairs to validate and test on are held out of these, unless you add `valid` and `test`"
        )
    limit = max(
        32, 16 * math.ceil(np.quantile(lengths, 1 - min(0.005, given.data.max_dropped / 2)) / 16)
    )
    own.setdefault(
        "max_length", f"{limit}  # in tokens; the few longer pairs are left out of training"
    )
    lines = [
        f"# jaxmt train {shlex.quote(path.name)} --out runs/{shlex.quote(path.stem)}",
        f"# For {data.counts['kept']:,} pairs with {tokens:,} target tokens.",
        "data:",
        *(f"  {key}: {value}" for key, value in own.items()),
        f"tokenizer:\n  vocab_size: {tokenizer.size}  # small enough that most pieces are seen often",
        _recipe(tokens, limit),
    ]
    storage.write_text(path, "\n".join(lines))
    return load_config(path)


def _recipe(tokens: int, max_length: int) -> str:
    layers, width, batch = next(size[1:] for size in SIZES if tokens <= size[0])
    epochs = (
        min(MOST_EPOCHS, max(USUAL_TOKENS / tokens, FEWEST_EPOCHS))
        if width == 128
        else EPOCHS_WHEN_LARGE
    )
    steps = 100 * max(3, round(epochs * tokens / batch / 100))
    epochs = steps * batch / tokens
    rows = (
        "\n  row_length: 64  # so that a few long pairs don't slow every batch"
        if max_length > 80
        else ""
    )
    return f"""\
model:
  layers: {layers}  # sized to the corpus{"" if width == 128 else ", and for a GPU"}
  width: {width}
  heads: {max(4, width // 64)}
  norm: pre
  positions: rotary
  dropout: {next(rate for fewest, rate in DROPOUTS if epochs >= fewest)}  # more epochs need more
train:
  steps: {steps}  # about {FILLED * epochs:.1f} epochs
  batch_tokens: {batch}{rows}
  optimizer: muon
  learning_rate: {0.11 * width**-0.5:.1g}
  weight_decay: 0.1
  checkpoint_every: {min(steps // 4, 5000)}  # each is validated, and the best is kept
decode: {{beam: 5, length_penalty: 1.0}}
"""


def _relative(settings: Any, folder: Path, is_path: bool = False) -> Any:
    """Files in or under the config's folder are named from there, so that they can move together."""
    if isinstance(settings, dict):
        has_format = any(map(settings.get, (*FILE_KINDS, *NAMED_KINDS)))
        paths = FILE_KINDS if has_format else ("source", "target", "more_targets")
        return {
            key: value if key == "encoding" else _relative(value, folder, key in paths)
            for key, value in settings.items()
        }
    if isinstance(settings, list):
        return [_relative(each, folder, is_path) for each in settings]
    if (
        is_path
        and isinstance(settings, str)
        and (path := Path(os.path.normpath(settings))).is_relative_to(folder)
    ):
        return str(path.relative_to(folder))
    return settings
