"""Keys that can have no effect, given the rest of a config."""

from collections.abc import Iterable, Iterator

from jaxmt.assembly import models  # noqa: F401 (it registers jaxmt's own parts)
from jaxmt.config import Config, flatten, registry
from jaxmt.config.model import RecurrentConfig, TransformerConfig
from jaxmt.errors import JaxmtError
from jaxmt.training.recipe import OFFERED, own_defaults

_OFFERED = {
    **{
        f"train.{part}": {f"train.{name}": name for name in names}
        for part, names in OFFERED.items()
    },
    "train.schedule": {"train.warmup": "warmup", "train.learning_rate": "learning_rate"},
    "model.feed_forward_block": {
        "model.feed_forward": "hidden_size",
        "model.activation_dropout": "activation_dropout",
    },
}
"""For each key that names a part: the keys that reach it, and the parameters through which they do."""


def without_effect(config: Config) -> dict[str, str]:
    """The keys that differ from their defaults to no purpose, each with the reason."""
    chosen = flatten(config.model_dump(mode="json", exclude_defaults=True))
    idle = {key: reason for key, unused, reason in _rules(config) if unused and key in chosen}
    if not config.train.label_smoothing:  # none is just what a loss without it gives
        idle.pop("train.label_smoothing", None)
    for part in OFFERED:
        for name, value in own_defaults(config.train, part).items():
            idle[f"train.{name}"] = (
                f"at its default, which leaves the {part} its own {value}; train.{part}.{name} would"
            )
    return idle


def require_effect(keys: Iterable[str], unused: dict[str, str]) -> None:
    for key in keys:
        if key in unused:
            raise JaxmtError(f"{key} has no effect {unused[key]}. Remove it.")


def _rules(config: Config) -> Iterator[tuple[str, bool, str]]:
    data, tokenizer, model, train = config.data, config.tokenizer, config.model, config.train
    yield "data.held_out", bool(data.valid), "when data.valid is given"
    yield "data.segmentations", not data.subword_sampling, "without data.subword_sampling"
    yield "tokenizer.vocab_size", bool(tokenizer.pinned), "on a pinned tokenizer"
    yield (
        "tokenizer.sample_pairs",
        bool(tokenizer.pinned) or not tokenizer.is_sentencepiece,
        "unless subwords are learnt",
    )
    yield "train.batch_tokens", bool(train.batch_sentences), "beside train.batch_sentences"
    yield "train.new_vocabulary", not train.init_from, "without train.init_from"
    yield "train.row_length", isinstance(model, RecurrentConfig), "on a recurrent model"
    yield "train.fused_attention", isinstance(model, RecurrentConfig), "on a recurrent model"
    yield (
        "decode.allow_unknown",
        tokenizer.is_sentencepiece,
        "with subwords, which have no unknown word",
    )
    rates = (value for key, value in model if "drop" in key)
    if str(train.loss) == "r_drop" and not any(rates) and not registry.custom_parts("model", model):
        yield from (
            (key, True, "without dropout")
            for key in ("train.loss", "train.loss.name", "train.loss.alpha")
        )
    if isinstance(model, TransformerConfig):
        yield "model.learned_positions", model.positions != "learned", "without positions: learned"
        yield "model.norm", model.normalization.name == "none", "with normalization: none"
    if isinstance(model, RecurrentConfig):
        sizeless = model.attention.name in ("none", "dot", "scaled_dot", "general", "local-m")
        yield (
            "model.window",
            model.attention.name not in ("local-m", "local-p"),
            "without local attention",
        )
        yield "model.residual", model.layers == 1, "with one layer"
        yield "model.attention_size", sizeless, f"with attention: {model.attention}"
        yield (
            "model.input_feeding",
            model.attend == "before" or model.attention.name == "none",
            "unless attention comes after",
        )
        yield "model.maxout_size", model.output == "plain", "with output: plain"
    for key, reaching in _OFFERED.items():
        section, name = key.split(".")
        if choice := getattr(getattr(config, section), name, None):
            part = registry.BY_KEY[key].find(choice)
            for each, parameter in reaching.items():
                yield (
                    each,
                    not part.takes(parameter),
                    f"with {key}: {choice}, which has no parameter `{parameter}`",
                )
                yield (
                    each,
                    parameter in part.options,
                    f"beside the option of that meaning under {key}",
                )
