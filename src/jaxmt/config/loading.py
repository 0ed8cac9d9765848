"""Reads a config from YAML files, `extends` and overrides, and writes one back."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from jaxmt import limits
from jaxmt.config.checking import check, require_within_limits
from jaxmt.config.data import SPLITS
from jaxmt.config.merging import merge_layer
from jaxmt.config.overrides import Overrides, nest_overrides, require_bounded
from jaxmt.config.paths import with_absolute_paths
from jaxmt.config.schema import Config
from jaxmt.config.section import Settings
from jaxmt.config.yaml import dump_yaml, nesting_error, read_yaml
from jaxmt.errors import JaxmtError, brief, suggest, typo_hint
from jaxmt.migration.configs import upgraded_settings
from jaxmt.system.paths import local_path

ConfigLike = Config | Mapping[str, object] | str | os.PathLike[str]
"""Gives a config as a `Config`, a mapping, a YAML file's path or a shipped config's name."""


def read_config(config: ConfigLike, overrides: Overrides = ()) -> Config:
    """Return a config that is valid and within the limits.

    `jaxmt.load_config` adds the search for keys that have no effect, which needs the parts' code.
    """
    return require_within_limits(read_stored_config(config, overrides))


def read_stored_config(config: ConfigLike, overrides: Overrides = ()) -> Config:
    """Return a config that a run has stored, without checking the limits.

    A run that is past a limit can then still be opened and corrected.
    """
    settings = read_settings(config, Path.cwd())
    settings = apply_overrides(settings, overrides, Path.cwd())
    return check(Config, settings)


def read_settings(config: ConfigLike, folder: Path, children: tuple[Path, ...] = ()) -> Settings:
    """Return a config's unchecked settings, with `extends` followed and paths made absolute.

    Relative paths start from `folder`. `children` are the files whose `extends` led here.
    """
    if isinstance(config, Config):
        # The keys of `decode` that nobody set stay unset, so that an earlier run keeps its own.
        decode = config.decode.model_dump(mode="json", exclude_unset=True)
        return {**as_settings(config), "decode": decode}
    if not isinstance(config, Mapping):
        return _read_file(find_file(config, "configs", folder), children)
    require_bounded(config)
    layer = dict(config)
    parent = layer.pop("extends", None)
    if parent is None:
        inherited = {}
    elif isinstance(parent, str | os.PathLike):
        inherited = read_settings(os.fspath(parent), folder, children)
    else:
        raise JaxmtError(f"`extends` takes one config's name or path, not {brief(parent)}.")
    return with_absolute_paths(merge_layer(inherited, layer, folder), folder)


def _read_file(path: Path, children: tuple[Path, ...]) -> Settings:
    if path in children:
        raise JaxmtError(f"{path} extends itself. Remove one `extends` from the cycle.")
    if len(children) > limits.NESTING:
        raise nesting_error("`extends`")
    settings = upgraded_settings(read_yaml(path), path)
    return read_settings(settings, path.parent, (*children, path))


def written_settings(config: ConfigLike, folder: Path) -> Settings:
    """Return the settings that a config writes itself, without those that it inherits."""
    if isinstance(config, Config):
        return {}
    if isinstance(config, Mapping):
        return dict(config)
    return read_yaml(find_file(config, "configs", folder))


def apply_overrides(settings: Settings, overrides: Overrides, folder: Path) -> Settings:
    """Return the settings with the overrides applied. Their relative paths start from `folder`."""
    merged = merge_layer(settings, nest_overrides(overrides), folder)
    return with_absolute_paths(merged, folder)


def shipped_folder(name: str) -> Path:
    """Return the folder of jaxmt's `configs` or `experiments`, in a wheel or in a checkout."""
    package = Path(__file__).parents[1]
    in_wheel = package / "shipped"
    if in_wheel.is_dir():
        return in_wheel / name
    return package.parents[1] / name


def find_file(name: str | os.PathLike[str], shipped: str, folder: Path) -> Path:
    """Return the file at a path from `folder`, or else the one of that name in a shipped folder."""
    path = local_path(name, folder)
    if path.is_file():
        return path.resolve()
    shipped_files = {file.stem: file for file in shipped_folder(shipped).glob("*.yaml")}
    if str(name) in shipped_files:
        return shipped_files[str(name)]
    neighbours = [file.name for file in path.parent.glob("*.y*ml")]
    hint = typo_hint(path.name, neighbours)
    if not hint:
        hint = suggest(str(name), shipped_files)
    raise JaxmtError(f"'{name}' is neither a file nor one of jaxmt's {shipped}. {hint}")


def as_settings(config: Config) -> Settings:
    """Return every key of a config as plain values, except a source's keys at their defaults."""
    settings = config.model_dump(mode="json")
    for name, sources in config.data.splits.items():
        written = [source.model_dump(mode="json", exclude_defaults=True) for source in sources]
        section = settings["data"] if name in SPLITS else settings["data"]["tests"]
        section[name] = written[0] if len(written) == 1 else written
    return settings


def dump_config(config: Config, only: Iterable[str] = Config.model_fields) -> str:
    """Return a config as YAML text, or just the sections that `only` names."""
    settings = as_settings(config)
    return dump_yaml({section: settings[section] for section in only})
