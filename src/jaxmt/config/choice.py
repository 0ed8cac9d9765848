"""The value of a key that names a part: `swiglu`, or with options `{name: mine, experts: 4}`."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic_core import core_schema


class Choice(str):
    """The name, with the options beside it."""

    options: dict[str, Any]

    def __new__(cls, name: str, options: Mapping[str, Any] | None = None) -> "Choice":
        choice = super().__new__(cls, name)
        choice.options = dict(options or {})
        return choice

    def __eq__(self, other: object) -> bool:
        """Compare options only with another choice's, so that a test of the name holds whatever the options."""
        same_options = not isinstance(other, Choice) or self.options == other.options
        return isinstance(other, str) and str(self) == str(other) and same_options

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    @classmethod
    def _read(cls, value: Any) -> "Choice":
        if isinstance(value, str):
            return cls(value, getattr(value, "options", None))
        if not isinstance(value, Mapping) or not isinstance(value.get("name"), str):
            raise ValueError("give a part's name, or a name with options as in {name: mine, size: 4}")
        try:
            options = json.loads(json.dumps({key: x for key, x in value.items() if key != "name"}, allow_nan=False))
        except (TypeError, ValueError):
            raise ValueError("a part's options are numbers, text, true, false, null, lists and mappings") from None
        return cls(value["name"], options)

    def _write(self) -> Any:
        return {"name": str(self), **self.options} if self.options else str(self)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        written = core_schema.plain_serializer_function_ser_schema(lambda value: cls._read(value)._write())
        return core_schema.no_info_plain_validator_function(cls._read, serialization=written)


def merge_choices(base: Any, layer: Any) -> Any:
    """Options alone join the inherited part. Another part starts without the inherited options."""
    old, new = ({"name": each} if isinstance(each, str) else each for each in (base, layer))
    if not (isinstance(old, Mapping) and isinstance(layer, Mapping)) or new.get("name", old.get("name")) != old.get(
        "name"
    ):
        return layer
    return merge(old, new)


def merge(base: Any, layer: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(layer, Mapping)):
        return layer
    return {**base, **{key: merge(base.get(key), value) for key, value in layer.items()}}
