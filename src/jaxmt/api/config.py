"""A config as a user gives it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from jaxmt.assembly.unused_keys import require_effect, without_effect
from jaxmt.config import Config, flatten, loading
from jaxmt.config.loading import ConfigLike, Overrides, nested, own_settings
from jaxmt.errors import JaxmtError
from jaxmt.runs.bucket import Bucket
from jaxmt.runs.outputs import CONFIG, is_run
from jaxmt.runs.run import Run
from jaxmt.system.storage import FilePath, is_url, local_path
from jaxmt.training.recipe import OFFERED


def load_config(config: ConfigLike, overrides: Overrides = ()) -> Config:
    """Reads a YAML path, a shipped config's name or a mapping, and refuses a key of its own that has no effect.

    `overrides` is a list of `KEY=VALUE` strings, or a mapping such as `{"train.steps": 10}`.
    """
    layer: Mapping = nested(overrides)
    loaded = loading.read_config(config, layer)
    unused = without_effect(loaded)
    require_effect(flatten(layer), unused)
    own = [key for key in _chosen_keys(config, loaded) if key in unused]
    with suppress(JaxmtError):  # a key that only an override has made idle is as good as inherited
        own = own and [key for key in own if key in without_effect(loading.read_config(config))]
    require_effect(own, unused)
    return loaded


def _chosen_keys(config: ConfigLike, loaded: Config) -> list[str]:
    """Return the keys that a config sets itself.

    A run's config.yaml lists the keys of every optimizer and loss. In such a config, a key at its default is no choice.
    """
    written = flatten(own_settings(config, Path.cwd()))
    lists_all = all(f"train.{name}" in written for names in OFFERED.values() for name in names)
    changed = flatten(loaded.model_dump(mode="json", exclude_defaults=True))
    inherited = _inherited_by_run(config)
    return [key for key in written if (key in changed or not lists_all) and key not in inherited]


def _inherited_by_run(config: ConfigLike) -> list[str]:
    """Return the idle keys that a run inherited, if this is its config.yaml, so that the run can be repeated."""
    if not isinstance(config, str | os.PathLike):
        return []
    path = local_path(config)
    if path.name != CONFIG or not is_run(path.parent):
        return []
    return Run(path.parent).manifest.launches[-1].in_force.get("without_effect", [])


def config_for(out: FilePath, config: ConfigLike, overrides: Overrides = ()) -> Config:
    """A run that exists goes on under the config that it began with, idle keys and all."""
    exists = Bucket(out).holds_run() if is_url(out) else is_run(local_path(out))
    return (loading.read_config if exists else load_config)(config, overrides)
