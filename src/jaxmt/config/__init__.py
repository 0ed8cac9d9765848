"""Typed, frozen settings, and the YAML files that they come from."""

from jaxmt.config.loading import dump_config, flatten, load_config
from jaxmt.config.schema import Config

__all__ = ["Config", "dump_config", "flatten", "load_config"]
