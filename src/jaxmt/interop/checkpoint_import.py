"""What every importer produces: a config, a tokenizer and weights, which become a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import JsonValue

from jaxmt.config import Config, dump_config
from jaxmt.config.checking import check, require_within_limits
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.data.tokenizing.kinds import tokenizer_file
from jaxmt.errors import JaxmtError
from jaxmt.models.base import Params
from jaxmt.runs.checkpoints import Checkpoints, Progress
from jaxmt.runs.manifest import Launch, Manifest, Origin, current_environment
from jaxmt.runs.outputs import CONFIG, MANIFEST
from jaxmt.system import storage
from jaxmt.system.hashing import bytes_sha256

Settings = dict[str, JsonValue]
"""This is one section of a config, such as `model`, before it is checked."""

Value = TypeVar("Value", str, int)


class ImportedModel(NamedTuple):
    """Holds a model from elsewhere, in jaxmt's own terms."""

    config: Config
    tokenizer: Tokenizer
    params: Params
    longest_source: int | None = None
    """The model was trained on sources of up to this many tokens, if that is known."""


def convert_setting(name: str, value: Value, equivalents: Mapping[Value, str]) -> str:
    """Return jaxmt's equivalent of the value that a checkpoint gives a setting.

    Raises:
        JaxmtError: If there is none.
    """
    if value not in equivalents:
        supported = ", ".join(map(str, equivalents))
        raise JaxmtError(f"The model's {name} is {value}, and jaxmt can import only {supported}.")
    return equivalents[value]


def imported_config(tokenizer: Tokenizer, sections: Mapping[str, Settings]) -> Config:
    """Return the config of an imported run. Without a `tokenizer` section, one is made.

    The config has no data, and starts from the weights in its own folder. So a config that extends
    it and adds data fine-tunes the model.

    Raises:
        JaxmtError: If the settings are not valid, or are beyond jaxmt's limits.
    """
    settings = {
        "tokenizer": {"kind": "imported", "vocab_size": tokenizer.size, "prefix": tokenizer.prefix},
        **sections,
        "data": {"train": []},
        "train": {**sections.get("train", {}), "init_from": "."},
    }
    return require_within_limits(check(Config, settings))


def write_run(out: Path, model: ImportedModel, origin: Origin) -> None:
    """Write an imported model as a finished run with one checkpoint and no data."""
    manifest = Manifest(
        data_sha256={},
        tokenizer_sha256=bytes_sha256(model.tokenizer.data),
        pairs={},
        launches=[Launch(after_step=0, steps=0, environment=current_environment())],
        longest_source=model.longest_source,
        tags=model.tokenizer.tags,
        imported=origin,
    )
    with storage.staged(out) as scratch:
        storage.write_json(scratch / MANIFEST, manifest.model_dump())
        storage.write_bytes(scratch / tokenizer_file(model.config.tokenizer), model.tokenizer.data)
        storage.write_text(scratch / CONFIG, dump_config(model.config))
        Checkpoints(scratch / "checkpoints").save(Progress(), model.params, None)
