"""What makes two variants the same experiment, or lets them share their training."""

from typing import Any, NamedTuple

from jaxmt.config import Config, flatten
from jaxmt.config.data import SPLITS
from jaxmt.data.corpus import Corpus, HeldSet
from jaxmt.system import registry, storage
from jaxmt.training.starting import Start

FORMER_DEFAULTS = [("decode.bleu_tokenizer", "13a"), ("model.init", "bahdanau")]
"""Format 1 left these out of an identity, and its folders keep their names."""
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
    settings = flatten(config.model_dump(mode="json", exclude_defaults=not defaults, exclude={"data": {"tests"}}))
    return {key: value for key, value in settings.items() if key not in _NOT_COMPARED}


def identify(config: Config, corpus: Corpus, start: Start | None) -> Identity:
    """Without `start`, it leaves out what the variant takes from other runs."""
    # Defaults are left out, so that a release which adds a key doesn't orphan finished runs.
    chosen = comparable_settings(config.settled(config.train.precision), defaults=False)
    given = config.tokenizer.pinned or registry.TOKENIZER.is_own(config.tokenizer.kind)
    borrowed = start and start.params_sha256, storage.bytes_sha256(start.tokenizer.data) if start and given else None
    afterwards = "decode.", "train.average_last", *(() if config.train.patience else ["train.select_by"])
    whole = {key: value for key, value in chosen.items() if (key, value) not in FORMER_DEFAULTS}
    training = {key: value for key, value in chosen.items() if not key.startswith(afterwards)}
    contents = ([DEFAULTS, (config.model.kind, settings), corpus.sha256, *borrowed] for settings in (whole, training))
    return Identity(*(storage.json_sha256(content)[:12] for content in contents))


def weights_of(config: Config) -> str:
    """Its final weights, by a name that means the same in any run that shares its training."""
    name, train = config.decode.weights, config.train
    if name in ("final", "average") and train.average_last > 1:
        return f"last-{train.average_last}"
    return f"best-{train.select_by}" if name in ("final", "best") else name


def evaluation_key(config: Config, held: HeldSet) -> str:
    decode = config.decode.model_dump(exclude_defaults=True, exclude={"weights"})
    return storage.json_sha256([DEFAULTS, decode, weights_of(config), held.sha256])[:12]
