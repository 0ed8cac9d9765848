"""A part: a Flax module's class or a function, with some of its arguments filled in."""

import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from jaxmt.errors import JaxmtError


class Part:
    """A callable with keyword arguments filled in, like `functools.partial`.

    Unlike partials, equal parts compare equal, so equal models share a compiled program.
    """

    def __init__(self, make: Callable, /, **options: Any) -> None:
        if isinstance(make, Part):
            options = {**make.options, **options}
            make = make.make
        self.make: Callable = make
        self.options: Frozen = freeze(options)

    def takes(self, name: str) -> bool:
        """Return whether the callable has a parameter of this name."""
        return name in parameters(self.make)

    def defaults(self) -> dict[str, Any]:
        """Return the callable's own default values, by parameter."""
        listed = _signature(self.make).parameters.values()
        return {each.name: each.default for each in listed if each.default is not each.empty}

    def bind(self, **values: object) -> "Part":
        """Return the part with those values that it has a parameter for, and no option yet."""
        wanted = {name: value for name, value in values.items() if self.takes(name)}
        return Part(self.make, **{**wanted, **self.options})

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Call the callable with the options and these arguments."""
        keywords = {**self.options, **keywords}
        if inspect.isfunction(self.make) and not self.takes("name"):
            keywords.pop("name", None)  # Flax then names the module that the function returns.
        try:
            _signature(self.make).bind(*arguments, **keywords)
        except TypeError as error:
            raise JaxmtError(
                f"{self} can't be made: {error}. Give it a default, or set it in the config."
            ) from None
        return self.make(*arguments, **keywords)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Part) and self.make == other.make and self.options == other.options

    def __hash__(self) -> int:
        return hash((self.make, self.options))

    def __repr__(self) -> str:
        return getattr(self.make, "__name__", repr(self.make))


class Frozen(dict):
    """A dictionary that can be hashed. Nothing may change it afterwards."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def freeze(value: Any) -> Any:
    """Return nested options in a hashable form, which JAX needs for static arguments."""
    if isinstance(value, Mapping):
        return Frozen({key: freeze(inner) for key, inner in value.items()})
    if isinstance(value, list):
        return tuple(freeze(inner) for inner in value)
    return value


_signature = lru_cache(256)(inspect.signature)


def parameters(function: Callable) -> list[str]:
    """Return the names of a callable's parameters."""
    return list(_signature(function).parameters)
