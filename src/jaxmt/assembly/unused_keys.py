"""Finds the keys that can have no effect, given the rest of a config."""

from collections.abc import Iterable, Iterator

from jaxmt.assembly import built_in  # noqa: F401 (importing it fills the registries)
from jaxmt.assembly.training import HYPERPARAMETERS, custom_defaults
from jaxmt.config import Config, flatten, registry
from jaxmt.config.model import LOCAL_ATTENTION, RecurrentConfig, TransformerLayersConfig
from jaxmt.errors import JaxmtError

Unused = Iterator[tuple[str, str]]
"""Keys, each with the words that complete "it has no effect"."""

PARAMETER_OF_KEY = {
    "train.optimizer": {f"train.{name}": name for name in HYPERPARAMETERS["optimizer"]},
    "train.loss": {f"train.{name}": name for name in HYPERPARAMETERS["loss"]},
    "train.schedule": {"train.warmup": "warmup", "train.learning_rate": "learning_rate"},
    "model.feed_forward_block": {
        "model.feed_forward": "hidden_size",
        "model.activation_dropout": "activation_dropout",
    },
    "model.cell": {"model.normalization": "norm"},
}
"""For each key that names a part: the keys that reach the part, and through which parameter."""


def without_effect(config: Config) -> dict[str, str]:
    """Return the keys that differ from their defaults to no purpose, each with the reason."""
    changed = flatten(config.model_dump(mode="json", exclude_defaults=True))
    unused = {}
    for rules in (_of_data, _of_training, _of_transformer, _of_recurrent, _of_parts):
        for key, reason in rules(config):
            # A part's options stand below its key, as in train.loss.name.
            for each in changed:
                if each == key or each.startswith(f"{key}."):
                    unused[each] = reason
    if not config.train.label_smoothing:  # No smoothing is just what a loss without it gives.
        unused.pop("train.label_smoothing", None)
    for kind in HYPERPARAMETERS:
        for name, value in custom_defaults(config.train, kind).items():
            unused[f"train.{name}"] = (
                f"at its default, which leaves the {kind} its own {value}; "
                f"train.{kind}.{name} would"
            )
    return unused


def require_effect(keys: Iterable[str], unused: dict[str, str]) -> None:
    """Refuse the first of these keys that `without_effect` has listed."""
    for key in keys:
        if key in unused:
            raise JaxmtError(f"{key} has no effect {unused[key]}. Remove it.")


def _of_data(config: Config) -> Unused:
    tokenizer = config.tokenizer
    if config.data.valid:
        yield "data.held_out", "when data.valid is given"
    if len(config.data.directions) < 2:
        yield "data.temperature", "unless the training sources name several directions"
    if not config.data.subword_sampling:
        yield "data.segmentations", "without data.subword_sampling"
    if tokenizer.pinned:
        yield "tokenizer.vocab_size", "on a pinned tokenizer"
    if tokenizer.pinned or not tokenizer.is_sentencepiece:
        yield "tokenizer.sample_pairs", "unless subwords are learnt"
    if tokenizer.is_sentencepiece:
        yield "decode.allow_unknown", "with subwords, which have no unknown word"


def _of_training(config: Config) -> Unused:
    train = config.train
    if train.batch_sentences:
        yield "train.batch_tokens", "beside train.batch_sentences"
    if not train.init_from:
        for key in "train.new_vocabulary", "tokenizer.new_languages", "tokenizer.new_characters":
            yield key, "without train.init_from"
    elif train.new_vocabulary:
        yield "tokenizer.new_characters", "beside train.new_vocabulary"
    has_dropout = any(rate for key, rate in config.model if "drop" in key)
    may_have_dropout = has_dropout or registry.custom_parts("model", config.model)
    if train.loss.name == "r_drop" and not may_have_dropout:
        yield "train.loss", "without dropout"


def _of_transformer(config: Config) -> Unused:
    model = config.model
    if not isinstance(model, TransformerLayersConfig):
        return
    if getattr(model, "decoder_start", None) == "language":
        yield "train.row_length", "with decoder_start: language, whose batches are not packed"
    if model.positions != "learned":
        yield "model.learned_positions", "without positions: learned"
    if model.normalization.name == "none":
        yield "model.norm", "with normalization: none"


def _of_recurrent(config: Config) -> Unused:
    model = config.model
    if not isinstance(model, RecurrentConfig):
        return
    yield "train.row_length", "on a recurrent model"
    yield "train.fused_attention", "on a recurrent model"
    if model.output == "plain":
        yield "model.maxout_size", "with output: plain"
    if model.layers == 1:
        yield "model.residual", "with one layer"
    if model.layers == 2 and model.bidirectional == "bottom" and model.attend == "bottom":
        yield "model.residual", "with two layers, since GNMT's start at the third"
    yield from _of_recurrent_attention(model)


def _of_recurrent_attention(model: RecurrentConfig) -> Unused:
    attention = model.attention.name
    if attention not in LOCAL_ATTENTION:
        yield "model.window", "without local attention"
    if attention in ("none", "dot", "scaled_dot", "general", "local-m"):
        yield "model.attention_size", f"with attention: {attention}"
    if model.attend != "after" or attention == "none":
        yield "model.input_feeding", "unless attention comes after"
    if attention == "none":
        for key in ("attention_weights", "attention_block", "coverage"):
            yield f"model.{key}", "with attention: none"
        yield "decode.coverage_penalty", "with attention: none"


def _of_parts(config: Config) -> Unused:
    for part_key, reaching in PARAMETER_OF_KEY.items():
        section, name = part_key.split(".")
        choice = getattr(getattr(config, section), name, None)
        if choice is None:
            continue
        part = registry.BY_KEY[part_key].find(choice)
        for key, parameter in reaching.items():
            if not part.takes(parameter):
                yield key, f"with {part_key}: {choice.name}, which has no parameter `{parameter}`"
            if parameter in part.options:
                yield key, f"beside the option of that meaning under {part_key}"
