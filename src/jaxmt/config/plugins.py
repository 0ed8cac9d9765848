"""Imports the code that registers a user's own parts."""

import os
import sys
from functools import cache
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from jaxmt.errors import JaxmtError


@cache
def import_plugins() -> None:
    """Installed packages with a `jaxmt.plugins` entry point, and the scripts that JAXMT_PLUGINS lists."""
    for plugin in entry_points(group="jaxmt.plugins"):
        plugin.load()
    for number, path in enumerate(
        filter(None, os.environ.get("JAXMT_PLUGINS", "").split(os.pathsep))
    ):
        spec = spec_from_file_location(f"jaxmt_plugin_{number}", path)
        if not (spec and spec.loader and Path(path).is_file()):
            raise JaxmtError(f"JAXMT_PLUGINS names {path}, which is not a Python file.")
        sys.path.append(
            str(Path(path).resolve().parent)
        )  # as for a script, so that it finds its helpers
        module = sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(module)
