"""Loads a user's config, and refuses keys that have no effect."""

import os
from pathlib import Path

from jaxmt.assembly.unused_keys import require_effect, without_effect
from jaxmt.config import Config, flatten
from jaxmt.config.loading import ConfigLike, read_config, written_settings
from jaxmt.config.overrides import Overrides, nest_overrides
from jaxmt.errors import JaxmtError
from jaxmt.runs.bucket import Bucket
from jaxmt.runs.outputs import CONFIG, is_run
from jaxmt.runs.run import Run
from jaxmt.system.paths import FilePath, is_url, local_path


def load_config(config: ConfigLike, overrides: Overrides = ()) -> Config:
    """Read a config, follow its `extends`, apply the overrides, and check every key.

    A key that has no effect is refused if the config or an override sets it. One that is only
    inherited is let through.

    Args:
        config: A YAML file's path, a shipped config's name, a mapping, or a `Config`.
        overrides: Keys to change. Give a mapping such as `{"train.steps": 10}`, or a list of
            `KEY=VALUE` strings whose values are YAML.

    Returns:
        The validated config, with absolute paths.

    Raises:
        JaxmtError: If a file can't be read, or a key is unknown, invalid, past a limit or without
            effect.
    """
    layer = nest_overrides(overrides)
    loaded = read_config(config, layer)
    unused = without_effect(loaded)
    require_effect(flatten(layer), unused)

    unused_keys = [key for key in _chosen_keys(config) if key in unused]
    if unused_keys:
        require_effect(_unused_without_overrides(config, unused_keys), unused)
    return loaded


def config_for(out: FilePath, config: ConfigLike, overrides: Overrides = ()) -> Config:
    """Return the config for training into `out`.

    A run that exists goes on under the config that it began with, so its unused keys are allowed.
    """
    run_exists = Bucket(out).holds_run() if is_url(out) else is_run(local_path(out))
    if run_exists:
        return read_config(config, overrides)
    return load_config(config, overrides)


def _chosen_keys(config: ConfigLike) -> list[str]:
    """Return the keys that a config sets itself."""
    written = flatten(written_settings(config, Path.cwd()))
    inherited = _unused_keys_of_run(config)
    return [key for key in written if key not in inherited]


def _unused_keys_of_run(config: ConfigLike) -> list[str]:
    """Return the unused keys that a run's manifest lists, if this is that run's config.yaml.

    The run inherited them. That file writes them out, and must still be able to repeat the run.
    """
    if not isinstance(config, str | os.PathLike):
        return []
    path = local_path(config)
    if path.name != CONFIG or not is_run(path.parent):
        return []
    last_launch = Run(path.parent).manifest.launches[-1]
    return last_launch.in_force.get("without_effect", [])


def _unused_without_overrides(config: ConfigLike, keys: list[str]) -> list[str]:
    """Return those of the keys that have no effect even before the overrides.

    A key that only an override has made unused counts as inherited.
    """
    try:
        unused = without_effect(read_config(config))
    except JaxmtError:  # the config is not valid without its overrides
        return keys
    return [key for key in keys if key in unused]
