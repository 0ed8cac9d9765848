"""From YAML files, `extends` and overrides to a checked Config."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jaxmt import limits
from jaxmt.config import registry
from jaxmt.config.checking import check, require_within_limits
from jaxmt.config.choice import merge, merge_choices
from jaxmt.config.data import FILE_KINDS, NAMED_KINDS, SPLITS
from jaxmt.config.schema import Config
from jaxmt.config.yaml import Settings, dump_yaml, parse_yaml, read_yaml, too_deep
from jaxmt.errors import JaxmtError, brief, suggest, typo_hint
from jaxmt.migration.configs import upgraded_settings
from jaxmt.system import storage

log = logging.getLogger(__name__)

Overrides = Mapping[str, Any] | Iterable[str]
ConfigLike = Config | Mapping[str, Any] | str | os.PathLike[str]

_SOURCE_KINDS = {*FILE_KINDS, *NAMED_KINDS}


def read_config(config: ConfigLike, overrides: Overrides = ()) -> Config:
    """Reads a YAML path, a shipped config's name or a mapping.

    `overrides` is a list of `KEY=VALUE` strings, or a mapping such as `{"train.steps": 10}`.
    """
    return require_within_limits(read_stored_config(config, overrides))


def read_stored_config(config: ConfigLike, overrides: Overrides = ()) -> Config:
    """Without the limits, so that a run which is past one can still be opened and corrected."""
    return check(Config, apply_overrides(read_settings(config, Path.cwd()), overrides, Path.cwd()))


load_stored_config = read_stored_config  # TRANSITIONAL


def read_settings(config: ConfigLike, folder: Path, seen: tuple[Path, ...] = ()) -> Settings:
    """A config's unchecked settings, with `extends` followed and paths made absolute."""
    if isinstance(config, Config):
        return as_settings(config)
    if not isinstance(config, Mapping):
        path = find_file(config, "configs", folder)
        if path in seen:
            raise JaxmtError(f"{path} extends itself. Remove one `extends` from the circle.")
        if len(seen) > limits.NESTING:
            raise too_deep("`extends`")
        return read_settings(upgraded_settings(read_yaml(path), path), path.parent, (*seen, path))
    own = dict(_bounded(config))
    parent = own.pop("extends", None)
    base = {} if parent is None else read_settings(_as_name(parent), folder, seen)
    return _absolute_paths(_layer(base, own, folder), folder)


def _as_name(parent: Any) -> str:
    if not isinstance(parent, str | os.PathLike):
        raise JaxmtError(f"`extends` takes one config's name or path, not {brief(parent)}.")
    return os.fspath(parent)


def _bounded(value: Any, depth: int = 0) -> Any:
    """Also for settings that a program built, which no YAML parser has seen."""
    if depth > limits.NESTING:
        raise too_deep("The config")
    if isinstance(value, int) and abs(value) > 10**100:
        raise JaxmtError("The config holds a number of over 100 digits. Use a smaller value.")
    for inner in (
        value.values()
        if isinstance(value, Mapping)
        else value
        if isinstance(value, list | tuple)
        else ()
    ):
        _bounded(inner, depth + 1)
    return value


def apply_overrides(settings: Settings, overrides: Overrides, folder: Path) -> Settings:
    return _absolute_paths(_layer(settings, nested(overrides), folder), folder)


def nested(overrides: Overrides) -> Settings:
    layer: Settings = {}
    for key, value in (
        overrides.items() if isinstance(overrides, Mapping) else _parse_overrides(overrides)
    ):
        for part in reversed(str(key).split(".")):
            value = {part: value}
        layer = _merge_sections(layer, _bounded(value))
    return layer


def own_settings(config: ConfigLike, folder: Path) -> Settings:
    """Return what a config sets itself, and does not inherit."""
    if isinstance(config, Config):
        return {}
    return (
        dict(config)
        if isinstance(config, Mapping)
        else read_yaml(find_file(config, "configs", folder))
    )


def _parse_overrides(texts: Iterable[str]) -> list[tuple[str, Any]]:
    pairs: list[tuple[str, Any]] = []
    for text in [texts] if isinstance(texts, str) else texts:
        key, equals, written = text.partition("=")
        if not equals:
            raise JaxmtError(
                f"Each of `overrides` (--set) is KEY=VALUE, such as train.steps=100, not {brief(text)}."
            )
        key, value = key.strip(), parse_yaml(written, f"--set {key[:80]}")
        if not isinstance(value, Mapping) and dict(pairs).get(key, value) != value:
            log.warning(f"{key} is set more than once. The last value counts: {brief(value)}.")
        pairs.append((key, value))
    return pairs


def _merge_sections(base: Settings, layer: Settings) -> Settings:
    merged: Settings = merge(base, layer)
    for section, key in (each.split(".") for each in registry.BY_KEY):
        old, new = base.get(section), layer.get(section)
        if isinstance(old, Mapping) and isinstance(new, Mapping) and key in old and key in new:
            merged[section][key] = merge_choices(old[key], new[key])
    return merged


def _layer(base: Settings, layer: Settings, folder: Path) -> Settings:
    """Merges, except that a whole new source or another kind of model replaces the old one."""
    merged = _merge_sections(base, layer)
    old_model, model = base.get("model"), layer.get("model")
    if isinstance(old_model, Mapping) and isinstance(model, Mapping):
        old_kind = old_model.get("kind", "transformer")
        if model.get("kind", old_kind) != old_kind:
            merged["model"] = model
    if isinstance(old := base.get("data"), Mapping) and isinstance(
        new := layer.get("data"), Mapping
    ):
        merged["data"] = {**merged["data"], **_new_sources(old, new, SPLITS, folder)}
        if isinstance(old.get("tests"), Mapping) and isinstance(tests := new.get("tests"), Mapping):
            merged["data"]["tests"] |= _new_sources(old["tests"], tests, tests, folder)
    return merged


def _new_sources(
    base: Mapping[str, Any], layer: Mapping[str, Any], names: Iterable[str], folder: Path
) -> Settings:
    whole = (
        name
        for name in names
        if isinstance(layer.get(name), Mapping) and {"source", "target"} <= {*layer[name]}
    )
    return {name: layer[name] for name in whole if _is_new(layer[name], base.get(name), folder)}


def _is_new(source: Mapping[str, Any], inherited: Any, folder: Path) -> bool:
    """Whether `source` names its own data, and not just other columns or languages of the inherited data."""
    has_languages = isinstance(inherited, Mapping) and any(
        map(inherited.get, (*NAMED_KINDS, "tmx", "xml"))
    )

    def names_a_file(side: Any) -> bool:
        if not isinstance(side, str):
            return isinstance(side, list | os.PathLike)
        return os.sep in side or (has_languages and "." in side) or os.path.isfile(folder / side)  # noqa: PTH113

    return (
        bool(_SOURCE_KINDS & source.keys())
        or names_a_file(source["source"])
        or names_a_file(source["target"])
    )


def _absolute_paths(settings: Settings, folder: Path) -> Settings:
    def absolute(path: Any) -> Any:
        if isinstance(path, list | tuple):
            return [absolute(each) for each in path]
        is_path = isinstance(path, str | os.PathLike)
        return str(storage.local_path(os.path.expandvars(path), folder)) if is_path else path

    def in_source(source: Any) -> Any:
        if isinstance(source, list | tuple):
            return [in_source(each) for each in source]
        if not isinstance(source, Mapping):
            return source
        keys = (
            FILE_KINDS
            if any(map(source.get, _SOURCE_KINDS))
            else ("source", "target", "more_targets")
        )
        return {key: absolute(value) if key in keys else value for key, value in source.items()}

    data = settings.get("data")
    if isinstance(data, Mapping):
        settings = {
            **settings,
            "data": {k: in_source(v) if k in SPLITS else v for k, v in data.items()},
        }
        if isinstance(tests := data.get("tests"), Mapping):
            settings["data"]["tests"] = {
                name: in_source(each) for name, each in tests.items() if each is not None
            }
    for name, key in ("train", "init_from"), ("tokenizer", "pinned"):
        if isinstance(section := settings.get(name), Mapping) and section.get(key):
            settings = {**settings, name: {**section, key: absolute(section[key])}}
    return settings


def shipped_folder(name: str) -> Path:
    """`configs` or `experiments`: inside an installed wheel, or at the top of a checkout."""
    package = Path(__file__).parents[1]
    return (
        package / "shipped" / name if (package / "shipped").is_dir() else package.parents[1] / name
    )


def find_file(name: str | os.PathLike[str], shipped: str, folder: Path) -> Path:
    path = storage.local_path(name, folder)
    if path.is_file():
        return path.resolve()
    known = {file.stem: file for file in shipped_folder(shipped).glob("*.yaml")}
    if str(name) not in known:
        hint = typo_hint(path.name, (file.name for file in path.parent.glob("*.y*ml"))) or suggest(
            str(name), known
        )
        raise JaxmtError(f"'{name}' is neither a file nor one of jaxmt's {shipped}. {hint}")
    return known[str(name)]


def as_settings(config: Config) -> Settings:
    settings = config.model_dump(mode="json")
    for name, given in config.data.splits.items():
        sources = [source.model_dump(mode="json", exclude_defaults=True) for source in given]
        holder = settings["data"] if name in SPLITS else settings["data"]["tests"]
        holder[name] = sources[0] if len(sources) == 1 else sources
    return settings


def dump_config(config: Config, only: Iterable[str] = Config.model_fields) -> str:
    settings = as_settings(config)
    return dump_yaml({section: settings[section] for section in only})
