"""Naming attention heads, as in `cross:2:1,encoder:1:3`."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from jaxmt.errors import brief

KINDS = "encoder", "decoder", "cross"


class Head(NamedTuple):
    kind: str
    layer: int
    """From 1, as is `head`."""
    head: int

    def __str__(self) -> str:
        return ":".join(map(str, self))


def heads_named(names: str) -> list[Head]:
    heads = []
    for name in filter(None, map(str.strip, names.split(","))):
        if not (
            match := re.fullmatch(
                rf"({'|'.join(KINDS)}):([1-9][0-9]{{0,5}}):([1-9][0-9]{{0,5}})", name
            )
        ):
            raise ValueError(
                f"{brief(name)} names no head. Write KIND:LAYER:HEAD, such as cross:2:1. "
                f"The kinds are {', '.join(KINDS)}, and layers and heads count from 1"
            )
        heads.append(Head(match[1], int(match[2]), int(match[3])))
    return heads


def head_list(value: Any) -> str:
    """One spelling for each set of heads, from text or from a list of names or of triples."""
    listed = value if isinstance(value, Iterable) and not isinstance(value, str) else [value or ""]
    names = (
        ":".join(map(str, each)) if isinstance(each, list | tuple) else str(each) for each in listed
    )
    return ",".join(map(str, sorted(set(heads_named(",".join(names))))))
