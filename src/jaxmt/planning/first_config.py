"""Writes a short commented config that suits a corpus."""

import json
import shlex
from pathlib import Path
from typing import cast

import numpy as np

from jaxmt.config import Config
from jaxmt.config.loading import as_settings, read_config, read_settings
from jaxmt.config.paths import with_relative_paths
from jaxmt.config.section import Settings
from jaxmt.config.yaml import parse_yaml
from jaxmt.planning.sizing import Sizing, size_for_corpus, size_for_time, suitable_max_length
from jaxmt.planning.survey import CorpusSurvey, survey_corpus

LONG_ROWS = 80
"""With a `data.max_length` above this, long pairs get batches of their own."""


def first_config_text(
    config: Config, data_keys: list[str], path: Path, minutes: float | None
) -> str:
    """Read and check the corpus, and return the YAML text of a config for it.

    `data_keys` are the keys under `data` that the user gave. `path` is where the text will be.
    With `minutes`, the model and its steps are sized for that much training on this machine.
    """
    survey = survey_corpus(config.data, data_keys)
    tokens = round(survey.pairs.epoch_tokens)

    def text_of(sizing: Sizing) -> str:
        return _config_text(config, data_keys, path, survey, sizing)

    def measure(sizing: Sizing) -> float:
        # This loads the models and the training step, which `init` otherwise doesn't need.
        from jaxmt.planning.training_speed import steps_per_second

        written = cast(Settings, parse_yaml(text_of(sizing), str(path)))
        return steps_per_second(read_config(read_settings(written, path.resolve().parent)))

    if minutes is None:
        return text_of(size_for_corpus(tokens))
    return text_of(size_for_time(tokens, survey.tokenizer.size, minutes, measure))


def _config_text(
    config: Config, data_keys: list[str], path: Path, survey: CorpusSurvey, sizing: Sizing
) -> str:
    pairs = survey.pairs
    tokens = round(pairs.epoch_tokens)
    lengths = np.maximum(pairs.source.lengths, pairs.target.lengths)
    max_length = suitable_max_length(lengths, config.data.max_dropped)
    metrics = _metrics(survey)

    # With relative paths, the config and the files below its folder can be moved together.
    chosen = config.model_copy(update={"data": survey.corpus.config})
    data = with_relative_paths(as_settings(chosen), path.resolve().parent)["data"]
    lines = [
        f"# jaxmt train {shlex.quote(path.name)} --out runs/{shlex.quote(path.stem)}",
        f"# For {pairs.counts['kept']:,} pairs with {tokens:,} target tokens.",
        *(f"# Check your data: {repeated.describe()}." for repeated in survey.noise.repeated),
        "data:",
        *_given_data_lines(data, data_keys, survey),
        *_chosen_data_lines(data, data_keys, survey, max_length),
        "tokenizer:",
        _tokenizer_line(survey),
        *_model_lines(sizing),
        *_train_lines(sizing, max_length),
    ]
    decode = "beam: 5, length_penalty: 1.0"
    if metrics:
        lines.append(f"  select_by: {metrics[0]}")
        decode += f", metrics: [{', '.join(metrics)}]"
    lines.append(f"decode: {{{decode}}}")
    return "\n".join(lines) + "\n"


def _metrics(survey: CorpusSurvey) -> list[str]:
    """Return the metrics that suit a corpus, if the defaults don't. The first one selects."""
    if survey.is_word_task:  # BLEU is 0 for any output of under four words.
        return ["chrf", "exact_match"]
    if len(survey.corpus.config.directions) > 1:  # BLEU differs widely with the length of words.
        return ["chrf++", "bleu"]
    return []


def _inline(value: object) -> str:
    """Return a value as YAML on one line. JSON is such YAML, whatever the text holds."""
    return json.dumps(value, ensure_ascii=False)


def _given_data_lines(data: Settings, data_keys: list[str], survey: CorpusSurvey) -> list[str]:
    """Return the keys that the user gave, with a line for each source of a list."""
    lines = []
    for key in data_keys:
        value = data[key]
        comment = ""
        if key == "train" and "valid" not in data_keys and survey.corpus.text.held_out:
            comment = (
                "  # pairs to validate and test on are held out of these, "
                "unless you add `valid` and `test`"
            )
        if value and isinstance(value, list):
            lines.append(f"  {key}:{comment}")
            lines += [f"    - {_inline(item)}" for item in value]
        else:
            lines.append(f"  {key}: {_inline(value)}{comment}")
    return lines


def _chosen_data_lines(
    data: Settings, data_keys: list[str], survey: CorpusSurvey, max_length: int
) -> list[str]:
    """Return the keys under `data` that `init` has chosen."""
    corpus = survey.corpus
    lines = []
    if "filters" not in data_keys and corpus.config.filters:
        lines.append("  filters:  # for the training pairs only")
        for choice, written in zip(corpus.config.filters, data["filters"], strict=True):
            lines.append(
                f"    - {_inline(written)}  # drops {corpus.filtered[choice.name]:,} pairs"
            )
    if "temperature" not in data_keys and corpus.config.temperature != 1:
        sizes = corpus.direction_sizes.values()
        lines.append(
            f"  temperature: {corpus.config.temperature:g}  "
            f"# evens out directions of {min(sizes):,} to {max(sizes):,} pairs"
        )
    if "max_length" not in data_keys:
        lines.append(
            f"  max_length: {max_length}  "
            "# in tokens; the few longer pairs are left out of training"
        )
    return lines


def _tokenizer_line(survey: CorpusSurvey) -> str:
    if survey.is_word_task:
        return "  kind: characters  # since one side holds single words"
    return f"  vocab_size: {survey.tokenizer.size}  # small enough that most pieces are seen often"


def _model_lines(sizing: Sizing) -> list[str]:
    return [
        "model:",
        f"  layers: {sizing.size.layers}  # sized to {sizing.sized_for}",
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
