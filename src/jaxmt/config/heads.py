"""Parses the names of attention heads, as in `cross:2:1,encoder:1:3`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from jaxmt.errors import brief

KINDS = ("encoder", "decoder", "cross")

_NUMBER = "[1-9][0-9]{0,5}"
_HEAD_NAME = re.compile(f"(?P<kind>{'|'.join(KINDS)}):(?P<layer>{_NUMBER}):(?P<head>{_NUMBER})")


class Head(NamedTuple):
    """Identifies one attention head. Layers and heads count from 1."""

    kind: str
    layer: int
    head: int

    def __str__(self) -> str:
        return f"{self.kind}:{self.layer}:{self.head}"


def heads_named(names: str) -> list[Head]:
    """Return the heads in a comma-separated list of names."""
    stripped = [name.strip() for name in names.split(",")]
    return [_parse_head(name) for name in stripped if name]


def _parse_head(name: str) -> Head:
    match = _HEAD_NAME.fullmatch(name)
    if not match:
        raise ValueError(
            f"{brief(name)} names no head. Write KIND:LAYER:HEAD, such as cross:2:1. "
            f"The kinds are {', '.join(KINDS)}, and layers and heads count from 1"
        )
    return Head(match["kind"], int(match["layer"]), int(match["head"]))


def canonical_head_names(value: object) -> str:
    """Return a set of heads as sorted, comma-separated names, so that equal sets compare equal.

    `value` is such text, a list of names, or a list of (kind, layer, head).
    """
    if isinstance(value, str) or not isinstance(value, Iterable):
        value = [value or ""]
    heads: set[Head] = set()
    for item in value:
        if isinstance(item, list | tuple):
            item = ":".join(map(str, item))
        heads.update(heads_named(str(item)))
    return ",".join(map(str, sorted(heads)))
