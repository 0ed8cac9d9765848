"""A config as a user gives it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from jaxmt.config import Config, flatten, loading
from jaxmt.config.loading import ConfigLike, Overrides, nested, own_settings
from jaxmt.errors import JaxmtError
from jaxmt.runs.bucket import Bucket
from jaxmt.runs.outputs import is_run
from jaxmt.system.storage import FilePath, is_url, local_path
from jaxmt.training.effects import require_effect, without_effect


def load_config(config: ConfigLike, overrides: Overrides = ()) -> Config:
    """Reads a YAML path, a shipped config's name or a mapping, and refuses a key of its own that has no effect.

    `overrides` is a list of `KEY=VALUE` strings, or a mapping such as `{"train.steps": 10}`.
    """
    layer: Mapping = nested(overrides)
    loaded = loading.load_config(config, layer)
    unused = without_effect(loaded)
    require_effect(flatten(layer), unused)
    own = [key for key in flatten(own_settings(config, Path.cwd())) if key in unused]
    with suppress(JaxmtError):  # a key that only an override has made idle is as good as inherited
        own = own and [key for key in own if key in without_effect(loading.load_config(config))]
    require_effect(own, unused)
    return loaded


def config_for(out: FilePath, config: ConfigLike, overrides: Overrides = ()) -> Config:
    """A run that exists goes on under the config that it began with, idle keys and all."""
    exists = Bucket(out).holds_run() if is_url(out) else is_run(local_path(out))
    return (loading.load_config if exists else load_config)(config, overrides)
