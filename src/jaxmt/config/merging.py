"""Merges a layer of settings, such as a config's own keys or `--set`, into inherited settings.

The settings are not checked yet. So a value of an unexpected type is passed on as it is, and
validation reports it later.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from jaxmt.config import registry
from jaxmt.config.checking import DEFAULT_MODEL_KIND
from jaxmt.config.data import KINDS_WITH_LANGUAGES, SOURCE_KINDS, SPLITS
from jaxmt.config.schema import LENGTH_KEYS
from jaxmt.config.section import Settings


def merge(base: Mapping[str, object], layer: Mapping[str, object]) -> Settings:
    """Return `base` updated with `layer`, with nested mappings merged key by key."""
    merged = dict(base)
    for key, new in layer.items():
        old = base.get(key)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            merged[key] = merge(old, new)
        else:
            merged[key] = new
    return merged


def merge_with_parts(base: Settings, layer: Settings) -> Settings:
    """Merge key by key, but keep a part's options only as long as the part stays the same."""
    merged = merge(base, layer)
    for dotted_key in registry.BY_KEY:
        section, key = dotted_key.split(".")
        old = _mapping_at(base, section)
        new = _mapping_at(layer, section)
        if key in old and key in new:
            merged[section][key] = _merge_part(old[key], new[key])
    return merged


def _without_inherited_length(merged: Settings, layer: Settings) -> Settings:
    """Let a layer's `train.steps`, `train.epochs` or `train.flops` replace the other two."""
    new_train = _mapping_at(layer, "train")
    if all(new_train.get(key) is None for key in LENGTH_KEYS):
        return merged
    train = dict(merged["train"])
    for key in LENGTH_KEYS:
        if key not in new_train:
            train.pop(key, None)
    return {**merged, "train": train}


def merge_layer(base: Settings, layer: Settings, folder: Path) -> Settings:
    """Merge a layer, but let a new source or another kind of model replace the inherited one.

    The layer's relative paths start from `folder`.
    """
    merged = _without_inherited_length(merge_with_parts(base, layer), layer)

    old_kind = _mapping_at(base, "model").get("kind", DEFAULT_MODEL_KIND)
    new_kind = _mapping_at(layer, "model").get("kind", old_kind)
    if new_kind != old_kind:
        merged["model"] = layer["model"]

    old_data = _mapping_at(base, "data")
    new_data = _mapping_at(layer, "data")
    if old_data and new_data:
        merged["data"] |= _new_sources(old_data, new_data, SPLITS, folder)

    old_tests = _mapping_at(old_data, "tests")
    new_tests = _mapping_at(new_data, "tests")
    if old_tests and new_tests:
        merged["data"]["tests"] |= _new_sources(old_tests, new_tests, new_tests, folder)
    return merged


def _mapping_at(settings: Mapping[str, object], key: str) -> Mapping[str, object]:
    """Return the mapping under a key, or an empty one if the key holds anything else."""
    value = settings.get(key)
    return value if isinstance(value, Mapping) else {}


def _merge_part(old: object, new: object) -> object:
    """Add new options to the inherited part, or start another part without the old options."""
    if isinstance(old, str):
        old = {"name": old}
    if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
        return new
    if "name" in new and new["name"] != old.get("name"):
        return new
    return merge(old, new)


def _new_sources(
    base: Mapping[str, object], layer: Mapping[str, object], names: Iterable[str], folder: Path
) -> Settings:
    """Return those of the layer's sources that replace the inherited source of the same name."""
    replacements = {}
    for name in names:
        source = _mapping_at(layer, name)
        if _names_other_data(source, _mapping_at(base, name), folder):
            replacements[name] = source
    return replacements


def _names_other_data(
    source: Mapping[str, object], inherited: Mapping[str, object], folder: Path
) -> bool:
    """Return whether a source names new data, and not just other columns or languages."""
    if "source" not in source or "target" not in source:
        return False
    if any(kind in source for kind in SOURCE_KINDS):
        return True
    takes_languages = any(inherited.get(kind) for kind in KINDS_WITH_LANGUAGES)
    sides = [source["source"], source["target"]]
    return any(_names_a_file(side, takes_languages, folder) for side in sides)


def _names_a_file(side: object, takes_languages: bool, folder: Path) -> bool:
    """Return whether a `source` or `target` is a path, and not a column or a language."""
    if not isinstance(side, str):
        return isinstance(side, list | Mapping | os.PathLike)
    if os.sep in side:
        return True
    if takes_languages and "." in side:  # no language code has a dot, but a column's name may
        return True
    return os.path.isfile(folder / side)  # noqa: PTH113 (Path.is_file raises for a long name)
