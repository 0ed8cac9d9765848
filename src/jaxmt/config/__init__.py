"""Defines the typed, frozen settings, and reads them from YAML files."""

from jaxmt.config.loading import dump_config
from jaxmt.config.schema import Config
from jaxmt.config.section import flatten

__all__ = ["Config", "dump_config", "flatten"]
