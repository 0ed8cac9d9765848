"""Names for attention scores and models, so that a config can use yours without naming any code."""

import inspect
import os
import sys
from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType
from typing import TypeVar

import jax

from jaxmt.config.model import CustomConfig, ModelConfig, TransformerConfig
from jaxmt.errors import JaxmtError, suggest
from jaxmt.models.attention import AdditiveScore, DotScore, GeneralScore, ScaledDotScore, Score
from jaxmt.models.base import Seq2Seq

Registered = TypeVar("Registered", bound=type)

_BUILT_IN: dict[str, type[Score]] = {
    "scaled_dot": ScaledDotScore,
    "dot": DotScore,
    "general": GeneralScore,
    "additive": AdditiveScore,
    "concat": AdditiveScore,
}
_RESERVED = {*_BUILT_IN, "none", "local-m", "local-p"}
_scores = dict(_BUILT_IN)
_models: dict[str, type[Seq2Seq]] = {}


def register_attention(name: str) -> Callable[[Registered], Registered]:
    """Decorates a `Score`, which `model.attention` and `model.scoring` can then name."""
    if name in _RESERVED:
        raise JaxmtError(f"'{name}' is one of jaxmt's own kinds of attention. Choose another name.")
    return _register(_scores, name)


def register_model(name: str) -> Callable[[Registered], Registered]:
    """Decorates a `Seq2Seq`, which `model: {kind: custom, name: ...}` can then name."""
    return _register(_models, name)


def _register(table: dict, name: str) -> Callable[[Registered], Registered]:
    def decorate(cls: Registered) -> Registered:
        if name in table:  # compiled programs know the class only by its name
            jax.clear_caches()
        table[name] = cls
        return cls

    return decorate


def find_score(name: str) -> type[Score]:
    return _find(_scores, name, "attention")


def find_model(name: str) -> type[Seq2Seq]:
    return _find(_models, name, "model")


def _find(table: dict[str, Registered], name: str, what: str) -> Registered:
    if name not in table:
        _import_plugins()
    if name not in table:
        hint = f"{suggest(name, table)} " if table else ""
        raise JaxmtError(
            f"Unknown {what} '{name}'. {hint}If it is your own, name the script that calls "
            f"jaxmt.register_{what} in JAXMT_PLUGINS, import it first, or install its package."
        )
    return table[name]


@cache
def _import_plugins() -> None:
    """Installed packages with a `jaxmt.plugins` entry point, and the scripts that JAXMT_PLUGINS lists."""
    for plugin in entry_points(group="jaxmt.plugins"):
        plugin.load()
    for number, path in enumerate(filter(None, os.environ.get("JAXMT_PLUGINS", "").split(os.pathsep))):
        spec = spec_from_file_location(f"jaxmt_plugin_{number}", path)
        if not (spec and spec.loader and Path(path).is_file()):
            raise JaxmtError(f"JAXMT_PLUGINS names {path}, which is not a Python file.")
        module = sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(module)


def own_code(config: ModelConfig) -> str | None:
    """The source of the registered class that a config uses, so that a study notices when it is edited."""
    if isinstance(config, CustomConfig):
        cls: type = find_model(config.name)
    else:
        name = config.scoring if isinstance(config, TransformerConfig) else config.attention
        if name in _RESERVED:
            return None
        cls = find_score(name)
    try:
        return inspect.getsource(cls)
    except (OSError, TypeError):  # a class from a notebook has no file, so its bytecode stands in
        methods = (inspect.unwrap(method) for method in vars(cls).values() if inspect.isfunction(method))
        codes = [_bytecode(method.__code__) for method in methods if method.__module__ == cls.__module__]
        fields = {name: value for name, value in vars(cls).items() if isinstance(value, int | float | str | tuple)}
        return repr([codes, {name: value for name, value in fields.items() if not name.startswith("_")}])


def _bytecode(code: CodeType) -> list:
    return [code.co_code, code.co_names, [_bytecode(x) if isinstance(x, CodeType) else x for x in code.co_consts]]
