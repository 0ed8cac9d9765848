"""Turns overrides such as `train.steps=100` into nested settings."""

import logging
from collections.abc import Iterable, Mapping

from jaxmt import limits
from jaxmt.config.merging import merge_with_parts
from jaxmt.config.section import Settings
from jaxmt.config.yaml import nesting_error, parse_yaml
from jaxmt.errors import JaxmtError, brief

log = logging.getLogger(__name__)

Overrides = Mapping[str, object] | Iterable[str]
"""Gives overrides as a mapping like `{"train.steps": 10}`, or as strings like `train.steps=10`."""


def nest_overrides(overrides: Overrides) -> Settings:
    """Return the overrides as nested settings. A later override wins over an earlier one."""
    pairs = overrides.items() if isinstance(overrides, Mapping) else _parse(overrides)
    settings: Settings = {}
    for dotted_key, value in pairs:
        section, *inner_keys = str(dotted_key).split(".")
        for key in reversed(inner_keys):
            value = {key: value}
        layer = {section: value}
        require_bounded(layer)
        settings = merge_with_parts(settings, layer)
    return settings


def require_bounded(value: object, depth: int = 0) -> None:
    """Refuse settings that are nested too deep or hold a huge number.

    The YAML parser has limits too, but it never sees the settings that a program builds.
    """
    if depth > limits.NESTING:
        raise nesting_error("The config")
    if isinstance(value, int) and abs(value) > 10**100:
        raise JaxmtError("The config holds a number of over 100 digits. Use a smaller value.")
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for inner in value:
            require_bounded(inner, depth + 1)


def _parse(texts: Iterable[str]) -> list[tuple[str, object]]:
    """Return the key and the value of each `KEY=VALUE` string, in order."""
    if isinstance(texts, str):
        texts = [texts]
    pairs: list[tuple[str, object]] = []
    for text in texts:
        key, equals_sign, value_text = text.partition("=")
        if not equals_sign:
            raise JaxmtError(
                "Each of `overrides` (--set) is KEY=VALUE, such as train.steps=100, "
                f"not {brief(text)}."
            )
        key = key.strip()
        value = parse_yaml(value_text, f"--set {key[:80]}")
        earlier_value = dict(pairs).get(key, value)
        if earlier_value != value and not isinstance(value, Mapping):  # mappings are merged
            log.warning(f"{key} is set more than once. The last value counts: {brief(value)}.")
        pairs.append((key, value))
    return pairs
