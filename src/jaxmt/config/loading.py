"""From YAML files, `extends` and overrides to a checked Config."""

import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError

from jaxmt.config.checking import check
from jaxmt.config.data import SPLITS
from jaxmt.config.schema import Config
from jaxmt.errors import JaxmtError, suggest

Settings = dict[str, Any]
Overrides = Mapping[str, Any] | Iterable[str]
ConfigLike = Config | Mapping[str, Any] | str | os.PathLike[str]

_SOURCE_KINDS = {"tsv", "jsonl", "corpus", "tfds"}


def load_config(config: ConfigLike, overrides: Overrides = ()) -> Config:
    """Reads a YAML path, a shipped config's name or a mapping.

    `overrides` is a list of `KEY=VALUE` strings, or a mapping such as `{"train.steps": 10}`.
    """
    return check(Config, apply_overrides(read_settings(config, Path.cwd()), overrides, Path.cwd()))


def read_settings(config: ConfigLike, folder: Path, seen: tuple[Path, ...] = ()) -> Settings:
    """A config's unchecked settings, with `extends` followed and paths made absolute."""
    if isinstance(config, Config):
        return as_settings(config)
    if not isinstance(config, Mapping):
        path = find_file(config, "configs", folder)
        if path in seen:
            raise JaxmtError(f"{path} extends itself. Remove one `extends` from the circle.")
        return read_settings(read_yaml(path), path.parent, (*seen, path))
    own = dict(config)
    parent = own.pop("extends", None)
    base = {} if parent is None else read_settings(str(parent), folder, seen)
    return _absolute_paths(_layer(base, own, folder), folder)


def apply_overrides(settings: Settings, overrides: Overrides, folder: Path) -> Settings:
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_parse_override, overrides)
    layer: Settings = {}
    for key, value in pairs:
        for part in reversed(str(key).split(".")):
            value = {part: value}
        layer = _merge(layer, value)
    return _absolute_paths(_layer(settings, layer, folder), folder)


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise JaxmtError(f"--set takes KEY=VALUE, such as train.steps=100, not '{text}'.")
    return key.strip(), _parse_yaml(value, f"--set {key}")


def _merge(base: Any, layer: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(layer, Mapping)):
        return layer
    return {**base, **{key: _merge(base.get(key), value) for key, value in layer.items()}}


def _layer(base: Settings, layer: Settings, folder: Path) -> Settings:
    """Merges, except that a whole new source or another kind of model replaces the old one."""
    merged: Settings = _merge(base, layer)
    old_model, model = base.get("model"), layer.get("model")
    if isinstance(old_model, Mapping) and isinstance(model, Mapping):
        old_kind = old_model.get("kind", "transformer")
        if model.get("kind", old_kind) != old_kind:
            merged["model"] = model
    for split in SPLITS:
        source = layer["data"].get(split) if isinstance(layer.get("data"), Mapping) else None
        if isinstance(source, Mapping) and {"source", "target"} <= source.keys() and _is_new(source, folder):
            merged["data"] = {**merged["data"], split: source}
    return merged


def _is_new(source: Mapping[str, Any], folder: Path) -> bool:
    """Whether `source` names its own data, and not just other columns or languages of the inherited data."""
    side = str(source["source"])
    names_files = isinstance(source["source"], list) or os.sep in side or (folder / side).is_file()
    return names_files or bool(_SOURCE_KINDS & source.keys())


def _absolute_paths(settings: Settings, folder: Path) -> Settings:
    def absolute(path: Any) -> Any:
        if isinstance(path, list | tuple):
            return [absolute(each) for each in path]
        is_path = isinstance(path, str | os.PathLike)
        return str(folder / Path(os.path.expandvars(path)).expanduser()) if is_path else path

    def in_source(source: Any) -> Any:
        if isinstance(source, list | tuple):
            return [in_source(each) for each in source]
        if not isinstance(source, Mapping):
            return source
        keys = ("tsv", "jsonl") if any(map(source.get, _SOURCE_KINDS)) else ("source", "target")
        return {key: absolute(value) if key in keys else value for key, value in source.items()}

    data, train = settings.get("data"), settings.get("train")
    if isinstance(data, Mapping):
        settings = {**settings, "data": {k: in_source(v) if k in SPLITS else v for k, v in data.items()}}
    if isinstance(train, Mapping) and train.get("init_from"):
        settings = {**settings, "train": {**train, "init_from": absolute(train["init_from"])}}
    return settings


def shipped_folder(name: str) -> Path:
    """`configs` or `experiments`: inside an installed wheel, or at the top of a checkout."""
    package = Path(__file__).parents[1]
    return package / "shipped" / name if (package / "shipped").is_dir() else package.parents[1] / name


def find_file(name: str | os.PathLike[str], shipped: str, folder: Path) -> Path:
    path = folder / Path(name).expanduser()
    if path.is_file():
        return path.resolve()
    known = {file.stem: file for file in shipped_folder(shipped).glob("*.yaml")}
    if str(name) not in known:
        raise JaxmtError(f"'{name}' is neither a file nor one of jaxmt's {shipped}. {suggest(str(name), known)}")
    return known[str(name)]


def read_yaml(path: Path) -> Settings:
    settings = _parse_yaml(path.read_bytes(), str(path))
    if not isinstance(settings, dict):
        raise JaxmtError(f"{path} should hold `key: value` lines.")
    return settings


def _parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{origin}, line {mark.line + 1}" if mark else origin
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        if isinstance(error, DuplicateKeyError):
            raise JaxmtError(f"{place}: {problem.split(' with value')[0]}. Keep one of the two.") from None
        raise JaxmtError(f"{place} is not valid UTF-8 YAML: {problem}.") from None


def as_settings(config: Config) -> Settings:
    settings = config.model_dump(mode="json")
    for split in SPLITS:
        sources = [source.model_dump(exclude_defaults=True) for source in getattr(config.data, split)]
        settings["data"][split] = sources[0] if len(sources) == 1 else sources
    return settings


def dump_config(config: Config, only: Iterable[str] = Config.model_fields) -> str:
    settings = as_settings(config)
    return dump_yaml({section: settings[section] for section in only})


def dump_yaml(settings: Settings) -> str:
    yaml, text = YAML(pure=True), io.StringIO()
    yaml.width = 4096
    yaml.dump(settings, text)
    return text.getvalue()


def flatten(settings: BaseModel | Mapping[str, Any], prefix: str = "") -> Settings:
    """`{"train.steps": 200, ...}`, for comparing configs."""
    flat: Settings = {}
    nested = settings.model_dump(mode="json") if isinstance(settings, BaseModel) else settings
    for key, value in nested.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat
