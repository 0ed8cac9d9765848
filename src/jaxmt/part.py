"""A replaceable part: a Flax module's class or a function, with some of its arguments filled in."""

import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from jaxmt.errors import JaxmtError


class Part:
    """Like `functools.partial`, but equal parts compare equal, so equal models share a compiled program."""

    def __init__(self, make: Callable, /, **options: Any) -> None:
        self.make: Callable = make.make if isinstance(make, Part) else make
        self.options: Frozen = freeze(
            {**(make.options if isinstance(make, Part) else {}), **options}
        )

    def takes(self, name: str) -> bool:
        return name in parameters(self.make)

    def defaults(self) -> dict[str, Any]:
        listed = _signature(self.make).parameters.values()
        return {each.name: each.default for each in listed if each.default is not each.empty}

    def bind(self, **offered: Any) -> "Part":
        """With those of the offered values that it has a parameter for, and no value yet."""
        wanted = {name: value for name, value in offered.items() if self.takes(name)}
        return Part(self.make, **{**wanted, **self.options})

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        keywords = {**self.options, **keywords}
        if inspect.isfunction(self.make) and not self.takes(
            "name"
        ):  # Flax then names the module that it returns
            keywords.pop("name", None)
        try:
            _signature(self.make).bind(*arguments, **keywords)
        except TypeError as error:
            raise JaxmtError(
                f"{self} can't be made: {error}. Give it a default, or set it in the config."
            ) from None
        return self.make(*arguments, **keywords)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Part) and (self.make, self.options) == (other.make, other.options)

    def __hash__(self) -> int:
        return hash((self.make, self.options))

    def __repr__(self) -> str:
        return getattr(self.make, "__name__", repr(self.make))


class Frozen(dict):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def freeze(value: Any) -> Any:
    """Nested options, made hashable as JAX needs them to be."""
    if isinstance(value, Mapping):
        return Frozen({key: freeze(inner) for key, inner in value.items()})
    return tuple(map(freeze, value)) if isinstance(value, list) else value


_signature = lru_cache(256)(inspect.signature)


def parameters(function: Callable) -> list[str]:
    return list(_signature(function).parameters)
