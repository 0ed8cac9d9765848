"""What makes two variants the same experiment, or lets them share their training."""

from typing import Any, NamedTuple

from jaxmt.config import Config, flatten, registry
from jaxmt.config.data import SPLITS
from jaxmt.config.schema import SAME_EXPERIMENT
from jaxmt.data.corpus import Corpus
from jaxmt.data.eval_sets import EvalSet
from jaxmt.inference import splitting
from jaxmt.lifecycle.warm_start import Start
from jaxmt.system import hashing

DEFAULTS = 1
"""Part of every variant's identity. Raise it when a config key's default changes."""
_NOT_COMPARED = (
    *("seed", "train.init_from", "train.keep", "tokenizer.pinned", "data.max_dropped"),
    *(f"data.{split}" for split in SPLITS),
)


class Identity(NamedTuple):
    whole: str
    training: str
    """Without the settings that act only afterwards."""


def comparable_settings(config: Config, defaults: bool = True) -> dict[str, Any]:
    """A variant's keys, without the seed and without paths."""
    settings = flatten(
        config.model_dump(mode="json", exclude_defaults=not defaults, exclude={"data": {"tests"}})
    )
    return {key: value for key, value in settings.items() if key not in _NOT_COMPARED}


def identify(config: Config, corpus: Corpus, start: Start | None) -> Identity:
    """Without `start`, it leaves out what the variant takes from other runs."""
    # Defaults are left out, so that a release which adds a key doesn't orphan finished runs.
    chosen = comparable_settings(config.resolved(config.train.precision), defaults=False)
    whole = {key: value for key, value in chosen.items() if key not in SAME_EXPERIMENT}
    afterwards = (
        "decode.",
        "train.average_last",
        *(() if config.train.patience else ["train.select_by"]),
    )
    training = {key: value for key, value in whole.items() if not key.startswith(afterwards)}
    inputs: dict[str, Any] = {
        "defaults": DEFAULTS,
        "kind": config.model.kind,
        "data": corpus.sha256,
        "tags": corpus.tags,
    }
    if start:
        is_given = config.tokenizer.pinned or registry.TOKENIZER.is_custom(
            config.tokenizer.kind.name
        )
        inputs["parent"] = start.params_sha256
        inputs["tokenizer"] = hashing.bytes_sha256(start.tokenizer.data) if is_given else None
    return Identity(
        hashing.json_sha256([inputs, whole])[:12], hashing.json_sha256([inputs, training])[:12]
    )


def weights_of(config: Config) -> str:
    """Its final weights, by a name that means the same in any run that shares its training."""
    name, train = config.decode.weights, config.train
    if name in ("final", "average") and train.average_last > 1:
        return f"last-{train.average_last}"
    return f"best-{train.select_by}" if name in ("final", "best") else name


def evaluation_key(config: Config, held: EvalSet) -> str:
    """Return the key under which a job stores its translations of a set."""
    decode = config.decode.model_dump(exclude_defaults=True, exclude={"weights", "split_sentences"})
    splits = splitting.effective_settings(config.decode, held.sources).split_sentences
    if splits != "never":
        decode["split_sentences"] = splits
    return hashing.json_sha256([DEFAULTS, decode, weights_of(config), held.sha256])[:12]
