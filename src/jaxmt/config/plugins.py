"""Imports the code that registers a user's custom parts."""

import os
import sys
from functools import cache
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from jaxmt.errors import JaxmtError


@cache
def import_plugins() -> None:
    """Import each `jaxmt.plugins` entry point, and each script that JAXMT_PLUGINS lists."""
    for plugin in entry_points(group="jaxmt.plugins"):
        plugin.load()
    listed = os.environ.get("JAXMT_PLUGINS", "").split(os.pathsep)
    scripts = [path for path in listed if path]
    for number, path in enumerate(scripts):
        _import_script(path, module_name=f"jaxmt_plugin_{number}")


def _import_script(path: str, module_name: str) -> None:
    spec = spec_from_file_location(module_name, path)
    if not (spec and spec.loader and Path(path).is_file()):
        raise JaxmtError(
            f"JAXMT_PLUGINS names {path}, which is not a Python file. Correct or remove that path."
        )
    # Like any script, it can import the files that lie beside it.
    sys.path.append(str(Path(path).resolve().parent))
    module = module_from_spec(spec)
    sys.modules[module_name] = module
    spec.loader.exec_module(module)
