"""Names for attention scores and models, so that a config can use yours without naming any code."""

from collections.abc import Callable
from typing import TypeVar

import jax

from jaxmt.config.model import CustomConfig, ModelConfig, TransformerConfig
from jaxmt.errors import JaxmtError, suggest
from jaxmt.models.attention import AdditiveScore, DotScore, GeneralScore, ScaledDotScore, Score
from jaxmt.models.base import Seq2Seq
from jaxmt.plugins import import_plugins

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
        import_plugins()
    if name not in table:
        hint = f"{suggest(name, table)} " if table else ""
        raise JaxmtError(
            f"Unknown {what} '{name}'. {hint}If it is your own, name the script that calls "
            f"jaxmt.register_{what} in JAXMT_PLUGINS, import it first, or install its package."
        )
    return table[name]


def own_class(config: ModelConfig) -> type | None:
    """The class that a user registered, if the config names one."""
    if isinstance(config, CustomConfig):
        return find_model(config.name)
    name = config.scoring if isinstance(config, TransformerConfig) else config.attention
    return None if name in _RESERVED else find_score(name)
