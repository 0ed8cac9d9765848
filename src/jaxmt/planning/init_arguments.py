"""Turns the arguments of `jaxmt.init` into the `data` section of a config."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxmt.config import flatten
from jaxmt.config.data import SPLITS
from jaxmt.config.overrides import Overrides, nest_overrides
from jaxmt.config.section import Settings
from jaxmt.errors import JaxmtError
from jaxmt.system.paths import FilePath
from jaxmt.system.storage import COMPRESSIONS

log = logging.getLogger(__name__)

Sides = FilePath | int | Sequence[FilePath | int]
"""Gives one side of the training data: a file, a column or a language, or a list of them."""
Languages = str | Sequence[str]

_NAMES = ("`source` (--source)", "`target` (--target)", "`from_` (--from)", "`to` (--to)")


class _FilePair(NamedTuple):
    """Holds the arguments for one training source. Its languages may be empty."""

    source: str
    target: str
    from_: str
    to: str

    @property
    def languages(self) -> tuple[str, str]:
        return self.from_, self.to


def data_settings(
    source: Sides, target: Sides, from_: Languages, to: Languages, overrides: Overrides
) -> Settings:
    """Return the `data` section that the arguments of `jaxmt.init` describe."""
    data = _data_overrides(overrides)
    arguments = [_as_texts(argument) for argument in (source, target, from_, to)]
    if data.get("train") and not any(arguments):
        return data

    pairs = _file_pairs(arguments)
    shared_keys = data.get("train", {})
    if not isinstance(shared_keys, Mapping):
        raise JaxmtError(
            f"data.train lists its own sources. Leave out {_NAMES[0]}, {_NAMES[1]} and the "
            "languages, or leave out data.train."
        )
    _warn_of_unnamed_languages(pairs)
    settings: Settings = {"train": [_training_source(pair, shared_keys) for pair in pairs]}
    for key, value in data.items():
        if key != "train":
            settings[key] = _for_each_direction(value, pairs) if key in SPLITS else value
    return settings


def _data_overrides(overrides: Overrides) -> Settings:
    """Return the overrides' `data` section, and refuse any other key."""
    layer = nest_overrides(overrides)
    for key in flatten(layer):
        if not key.startswith("data."):
            raise JaxmtError(
                f"init takes only keys under `data`. For {key}, edit the config that it writes."
            )
    data: Settings = layer.get("data", {})
    return data


def _as_texts(argument: Sides) -> list[str]:
    values = [argument] if isinstance(argument, str | int | os.PathLike) else argument
    return [str(value) for value in values]


def _file_pairs(arguments: list[list[str]]) -> list[_FilePair]:
    """Line the arguments up. Each has a value for every pair, or one value that they all share."""
    sources, targets, source_languages, target_languages = arguments
    if not (sources and targets):
        raise JaxmtError(f"Give both {_NAMES[0]} and {_NAMES[1]}, or set data.train.")
    if bool(source_languages) != bool(target_languages):
        raise JaxmtError(f"Give both {_NAMES[2]} and {_NAMES[3]}, or neither.")

    count = max(map(len, arguments))
    columns = []
    for name, values in zip(_NAMES, arguments, strict=True):
        if "" in values:
            raise JaxmtError(f"{name} has an empty value. Remove it.")
        if len(values) not in (0, 1, count):
            raise JaxmtError(
                f"{name} has {len(values)} values, but there are {count} pairs of files. "
                "Give one for each pair, or one for all."
            )
        columns.append(values if len(values) == count else (values or [""]) * count)
    return [_FilePair(*row) for row in zip(*columns, strict=True)]


def _warn_of_unnamed_languages(pairs: Sequence[_FilePair]) -> None:
    """Warn if the targets' file names suggest several languages, and none is named."""
    suffixes = set()
    for pair in pairs:
        plain = [suffix for suffix in Path(pair.target).suffixes if suffix not in COMPRESSIONS]
        suffixes.update(plain[-1:])
    if len(suffixes) > 1 and not pairs[0].to:
        log.warning(
            f"The targets end in {', '.join(sorted(suffixes))}, but are taken as one language. "
            f"If they are several, name them with {_NAMES[2]} and {_NAMES[3]}."
        )


def _training_source(pair: _FilePair, shared_keys: Mapping[str, object]) -> Settings:
    """Return one source of `data.train`. `shared_keys` are the overrides, such as `tsv`."""
    is_table = "tsv" in shared_keys or "csv" in shared_keys
    sides = {"source": pair.source, "target": pair.target}
    keys = {
        key: int(side) if is_table and side.isdecimal() else side for key, side in sides.items()
    }
    return _in_languages({**keys, **shared_keys}, pair)


def _for_each_direction(split: object, pairs: Sequence[_FilePair]) -> object:
    """Repeat a validation or test source for each direction. A list of sources stays as it is."""
    if not isinstance(split, Mapping) or "languages" in split:
        return split
    by_languages = {pair.languages: pair for pair in pairs}
    return [_in_languages(split, pair) for pair in by_languages.values()]


def _in_languages(source: Mapping[str, object], pair: _FilePair) -> Settings:
    """Return a source with a pair's languages, which also replace `{from}` and `{to}` in it."""
    if not pair.to:
        return dict(source)
    filled = {key: _filled(value, pair) for key, value in source.items()}
    return {**filled, "languages": list(pair.languages)}


def _filled(value: object, pair: _FilePair) -> object:
    if isinstance(value, list | tuple):
        return [_filled(each, pair) for each in value]
    if not isinstance(value, str | os.PathLike):
        return value
    return str(value).replace("{from}", pair.from_).replace("{to}", pair.to)
