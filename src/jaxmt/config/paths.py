"""Finds the paths among a config's settings, and makes them absolute or relative."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from jaxmt.config.data import FILE_KINDS, SOURCE_KINDS, SPLITS
from jaxmt.config.section import Settings
from jaxmt.system.paths import local_path

_PATH_KEYS = {"train": "init_from", "tokenizer": "pinned"}
"""Names the key that holds a path in each section other than `data`."""

_Convert = Callable[[str], str]


def with_absolute_paths(settings: Settings, folder: Path) -> Settings:
    """Return the settings with `~` and variables expanded, and relative paths put in `folder`."""
    return _convert_paths(settings, partial(_absolute, folder=folder))


def with_relative_paths(settings: Settings, folder: Path) -> Settings:
    """Return the settings with the files in or below `folder` named from there."""
    return _convert_paths(settings, partial(_relative, folder=folder))


def with_normalized_paths(settings: Settings) -> Settings:
    """Return the settings without `..` in their paths, so that one file has one name."""
    return _convert_paths(settings, os.path.normpath)


def _absolute(path: str, folder: Path) -> str:
    return str(local_path(os.path.expandvars(path), folder))


def _relative(path: str, folder: Path) -> str:
    normalized = Path(os.path.normpath(path))
    if not normalized.is_relative_to(folder):
        return path
    return str(normalized.relative_to(folder))


def _convert_paths(settings: Settings, convert: _Convert) -> Settings:
    """Return a copy of the settings with `convert` applied to each path."""
    settings = dict(settings)
    data = settings.get("data")
    if isinstance(data, Mapping):
        settings["data"] = _convert_data(data, convert)
    for name, key in _PATH_KEYS.items():
        section = settings.get(name)
        if isinstance(section, Mapping) and section.get(key):
            settings[name] = {**section, key: _convert_value(section[key], convert)}
    return settings


def _convert_data(data: Mapping[str, object], convert: _Convert) -> Settings:
    """Convert the paths of the three splits and of the named test sets."""
    converted = dict(data)
    for split in SPLITS:
        if split in data:
            converted[split] = _convert_source(data[split], convert)
    tests = data.get("tests")
    if isinstance(tests, Mapping):
        # A test set that is set to null is removed. That is how a config drops an inherited one.
        converted["tests"] = {
            name: _convert_source(source, convert)
            for name, source in tests.items()
            if source is not None
        }
    return converted


def _convert_source(source: object, convert: _Convert) -> object:
    """Convert the paths of a source, or of each source in a list."""
    if isinstance(source, list | tuple):
        return [_convert_source(each, convert) for each in source]
    if not isinstance(source, Mapping):
        return source
    # With a kind, `source` and `target` are columns or languages. Without one, they are files.
    has_kind = any(source.get(kind) for kind in SOURCE_KINDS)
    path_keys = FILE_KINDS if has_kind else ("source", "target", "more_targets")
    converted = dict(source)
    for key, value in source.items():
        if key in path_keys:
            converted[key] = _convert_value(value, convert)
    for side in ("source", "target"):
        if side in source:
            converted[side] = _convert_teacher(converted[side], convert)
    return converted


def _convert_teacher(side: object, convert: _Convert) -> object:
    """Convert the paths of a side that is `translated_by` a model, or of each side in a list."""
    if isinstance(side, list | tuple):
        return [_convert_teacher(each, convert) for each in side]
    if not isinstance(side, Mapping):
        return side
    converted = dict(side)
    for key in ("translated_by", "file"):
        if side.get(key):
            converted[key] = _convert_value(side[key], convert)
    return converted


def _convert_value(value: object, convert: _Convert) -> object:
    """Convert a path or a list of paths, and leave anything else for validation to refuse."""
    if isinstance(value, list | tuple):
        return [_convert_value(each, convert) for each in value]
    if isinstance(value, str | os.PathLike):
        return convert(os.fspath(value))
    return value
