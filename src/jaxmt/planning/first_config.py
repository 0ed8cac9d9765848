"""Writes a short commented config that suits a corpus."""

import json
import shlex
from pathlib import Path

import numpy as np

from jaxmt.config import Config, flatten
from jaxmt.config.loading import as_settings
from jaxmt.config.merging import merge
from jaxmt.config.overrides import Overrides, nest_overrides
from jaxmt.config.paths import with_relative_paths
from jaxmt.config.section import Settings
from jaxmt.data.checks import check_sources
from jaxmt.data.corpus import open_corpus
from jaxmt.data.dropped import review_dropped
from jaxmt.data.prepared import prepare_training_set
from jaxmt.data.vocabulary_size import suited_tokenizer
from jaxmt.errors import JaxmtError
from jaxmt.planning.sizing import Sizing, size_for_corpus, suitable_max_length
from jaxmt.system.paths import FilePath

SURVEY_MAX_LENGTH = 256
"""The corpus is measured with this `data.max_length`, before a lower one is chosen."""
LONG_ROWS = 80
"""With a `data.max_length` above this, long pairs get batches of their own."""


def data_settings(source: FilePath | int, target: FilePath | int, overrides: Overrides) -> Settings:
    """Return the `data` section that the arguments of `jaxmt.init` describe."""
    layer = nest_overrides(overrides)
    keys = flatten(layer)
    for key in keys:
        if not key.startswith("data."):
            raise JaxmtError(
                f"init takes only keys under `data`. For {key}, edit the config that it writes."
            )
    is_table = "data.train.tsv" in keys or "data.train.csv" in keys
    train = {"source": _side(source, is_table), "target": _side(target, is_table)}
    return merge({"train": train}, layer.get("data", {}))


def _side(side: FilePath | int, is_table: bool) -> str | int:
    """Return a table's column number as a number, and a path, name or language as text."""
    text = str(side)
    return int(text) if is_table and text.isdecimal() else text


def survey_settings(data: Settings) -> Settings:
    """Return the config with which the corpus is read and measured."""
    return {"data": {"max_length": SURVEY_MAX_LENGTH, **data}}


def first_config_text(survey: Config, data_keys: list[str], path: Path) -> str:
    """Read and check the corpus, and return the YAML text of a config for it.

    `data_keys` are the keys under `data` that the user gave. `path` is where the text will be.
    """
    corpus = open_corpus(survey.data)
    check_sources(survey.data)
    tokenizer = suited_tokenizer(corpus)
    pairs = prepare_training_set(corpus, tokenizer)
    review_dropped(pairs, survey.data)
    tokens = round(pairs.epoch_tokens)
    lengths = np.maximum(pairs.source.lengths, pairs.target.lengths)
    max_length = suitable_max_length(lengths, survey.data.max_dropped)

    # With relative paths, the config and the files below its folder can be moved together.
    settings = with_relative_paths(as_settings(survey), path.resolve().parent)
    values = {key: json.dumps(settings["data"][key], ensure_ascii=False) for key in data_keys}
    if "valid" not in values and corpus.text.held_out:
        values["train"] += (
            "  # pairs to validate and test on are held out of these, "
            "unless you add `valid` and `test`"
        )
    if "max_length" not in values:
        values["max_length"] = (
            f"{max_length}  # in tokens; the few longer pairs are left out of training"
        )

    sizing = size_for_corpus(tokens)
    lines = [
        f"# jaxmt train {shlex.quote(path.name)} --out runs/{shlex.quote(path.stem)}",
        f"# For {pairs.counts['kept']:,} pairs with {tokens:,} target tokens.",
        "data:",
        *(f"  {key}: {value}" for key, value in values.items()),
        "tokenizer:",
        f"  vocab_size: {tokenizer.size}  # small enough that most pieces are seen often",
        *_model_lines(sizing),
        *_train_lines(sizing, max_length),
        "decode: {beam: 5, length_penalty: 1.0}",
    ]
    return "\n".join(lines) + "\n"


def _model_lines(sizing: Sizing) -> list[str]:
    sized_for = "the corpus, and for a GPU" if sizing.size.needs_gpu else "the corpus"
    return [
        "model:",
        f"  layers: {sizing.size.layers}  # sized to {sized_for}",
        f"  width: {sizing.size.width}",
        f"  heads: {sizing.heads}",
        "  norm: pre",
        "  positions: rotary",
        f"  dropout: {sizing.dropout}  # more epochs need more",
    ]


def _train_lines(sizing: Sizing, max_length: int) -> list[str]:
    lines = [
        "train:",
        f"  steps: {sizing.steps}  # about {sizing.epochs:.1f} epochs",
        f"  batch_tokens: {sizing.size.batch_tokens}",
    ]
    if max_length > LONG_ROWS:
        lines.append("  row_length: 64  # so that a few long pairs don't slow every batch")
    lines += [
        "  optimizer: muon",
        f"  learning_rate: {sizing.learning_rate:.1g}",
        "  weight_decay: 0.1",
        f"  checkpoint_every: {sizing.checkpoint_every}  # each is validated, and the best is kept",
    ]
    return lines
