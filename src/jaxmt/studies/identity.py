"""The hashes by which a training and a translation of a test set are known."""

from collections.abc import Sequence

from jaxmt.config import Config, flatten, registry
from jaxmt.config.data import SPLITS
from jaxmt.config.schema import DECODE_WHEN_UNRECORDED, SAME_EXPERIMENT, DecodeConfig
from jaxmt.data.corpus import Corpus
from jaxmt.data.eval_sets import EvalSet
from jaxmt.evaluation.registry import metric_code
from jaxmt.inference import splitting
from jaxmt.lifecycle.warm_start import Start
from jaxmt.studies.results import Settings
from jaxmt.system import hashing

DEFAULTS = 1
"""This is part of every hash. Raise it when a config key's default changes."""
_NOT_COMPARED = (
    *("seed", "train.init_from", "train.keep", "tokenizer.pinned", "data.max_dropped"),
    *(f"data.{split}" for split in SPLITS),
)


def short_hash(value: object) -> str:
    """Return the twelve digits that stand for a JSON value in a study's folder."""
    return hashing.json_sha256(value)[:12]


def comparable_settings(config: Config, defaults: bool = True) -> Settings:
    """Return a config's keys without the seed and without paths."""
    left_out = {"data": {"tests"}, "train": {"init_from"}}
    settings = config.model_dump(mode="json", exclude_defaults=not defaults, exclude=left_out)
    return {key: value for key, value in flatten(settings).items() if key not in _NOT_COMPARED}


def training_settings(config: Config) -> Settings:
    """Return the settings that affect training.

    Defaults are left out, so that a release which adds a key doesn't orphan finished runs.
    """
    afterwards = ["decode.", "train.average_last"]
    if not config.train.patience:  # Only early stopping lets validation affect training.
        afterwards.append("train.select_by")
    chosen = comparable_settings(config.resolved(config.train.precision), defaults=False)
    return {
        key: value
        for key, value in chosen.items()
        if key not in SAME_EXPERIMENT and not key.startswith(tuple(afterwards))
    }


def training_key(config: Config, corpus: Corpus, start: Start | None, needs: Sequence[str]) -> str:
    """Hash all inputs of a training but its seed and its code.

    `needs` are the hashes of the jobs that it needs. Without `start`, the hash leaves out what the
    training takes from other runs.
    """
    inputs: dict[str, object] = {
        "defaults": DEFAULTS,
        "kind": config.model.kind,
        "data": corpus.sha256,
        "tags": corpus.tags,
    }
    if start:
        tokenizer = config.tokenizer
        is_given = tokenizer.pinned or registry.TOKENIZER.is_custom(tokenizer.kind.name)
        inputs["parent"] = start.params_sha256
        inputs["tokenizer"] = hashing.bytes_sha256(start.tokenizer.data) if is_given else None
    optional = {"needs": needs, "selecting_code": metric_code([config.train.select_by])}
    inputs |= {name: value for name, value in optional.items() if value}
    return short_hash([inputs, training_settings(config)])


def weights_of(config: Config) -> str:
    """Name a config's final weights so that any run which shares its training finds the same."""
    name = config.decode.weights
    if name in ("final", "average") and config.train.average_last > 1:
        return f"last-{config.train.average_last}"
    return f"best-{config.train.select_by}" if name in ("final", "best") else name


def search_settings(decode: DecodeConfig) -> Settings:
    """Return the `decode` keys that a hash covers, which are those with a chosen value."""
    settings = decode.model_dump(mode="json", exclude_defaults=True)
    for key, unrecorded in DECODE_WHEN_UNRECORDED.items():
        settings.pop(key, None)
        if key != "metrics" and getattr(decode, key) != unrecorded:
            settings[key] = getattr(decode, key)
    return settings


def evaluation_key(config: Config, held: EvalSet) -> str:
    """Return the key under which a run's record holds its translations of a set."""
    decode = search_settings(config.decode)
    decode.pop("weights", None)
    decode["split_sentences"] = splitting.effective_settings(
        config.decode, held.sources
    ).split_sentences
    if decode["split_sentences"] == "never":
        del decode["split_sentences"]
    return short_hash([DEFAULTS, decode, weights_of(config), held.sha256])
