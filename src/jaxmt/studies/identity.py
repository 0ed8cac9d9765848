"""What makes two variants the same experiment: their settings, data, starting weights and registered code."""

import inspect
from types import CodeType
from typing import Any

from jaxmt import storage
from jaxmt.config import Config, flatten
from jaxmt.config.data import SPLITS
from jaxmt.config.model import ModelConfig
from jaxmt.data.corpus import Corpus
from jaxmt.models.registry import own_class
from jaxmt.runs.checkpoints import params_sha256
from jaxmt.training.preflight import starting_point

DEFAULTS = 1
"""Part of every variant's identity. Raise it when a config key's default changes."""


def comparable_settings(config: Config, defaults: bool = True) -> dict[str, Any]:
    """A variant's keys, without the seed and without paths."""
    left_out = {"seed", "train.init_from", "data.max_dropped", *(f"data.{split}" for split in SPLITS)}
    settings = flatten(config.model_dump(mode="json", exclude_defaults=not defaults))
    return {key: value for key, value in settings.items() if key not in left_out}


def variant_identity(config: Config, corpus: Corpus) -> str:
    # Defaults are left out, so that a release which adds a key doesn't orphan finished runs.
    chosen = comparable_settings(config, defaults=False)
    if chosen.get("decode.bleu_tokenizer") == "13a":  # the default of format 1, whose folders keep their names
        del chosen["decode.bleu_tokenizer"]
    settings = config.model.kind, chosen
    parent = config.train.init_from and params_sha256(starting_point(config.train.init_from)[1])
    return storage.json_sha256([DEFAULTS, settings, corpus.sha256, parent, own_code(config.model)])[:12]


def own_code(config: ModelConfig) -> str | None:
    """The source of the registered class that a config uses, so that a study notices when it is edited."""
    if (cls := own_class(config)) is None:
        return None
    try:
        return inspect.getsource(cls)
    except (OSError, TypeError):  # a class from a notebook has no file, so its bytecode stands in
        methods = (inspect.unwrap(method) for method in vars(cls).values() if inspect.isfunction(method))
        codes = [_bytecode(method.__code__) for method in methods if method.__module__ == cls.__module__]
        fields = {name: value for name, value in vars(cls).items() if isinstance(value, int | float | str | tuple)}
        return repr([codes, {name: value for name, value in fields.items() if not name.startswith("_")}])


def _bytecode(code: CodeType) -> list:
    return [code.co_code, code.co_names, [_bytecode(x) if isinstance(x, CodeType) else x for x in code.co_consts]]
