"""The value of a key that names a part: `swiglu`, or with options `{name: mine, experts: 4}`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import JsonValue
from pydantic_core import core_schema


@dataclass(frozen=True)
class Choice:
    """A part's name, with the options that the config gives it."""

    name: str
    options: Mapping[str, JsonValue] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:  # TRANSITIONAL: finds comparisons with text
        assert not isinstance(other, str), "compare choice.name"
        return isinstance(other, Choice) and (self.name, self.options) == (
            other.name,
            other.options,
        )

    def __hash__(self) -> int:  # TRANSITIONAL
        return hash(self.name)

    @classmethod
    def _read(cls, value: object) -> "Choice":
        if isinstance(value, Choice):
            return value
        if isinstance(value, str):
            return cls(value)
        if not isinstance(value, Mapping) or not isinstance(value.get("name"), str):
            raise ValueError(
                "give a part's name, or a name with options as in {name: mine, size: 4}"
            )
        try:
            options = json.loads(
                json.dumps({key: x for key, x in value.items() if key != "name"}, allow_nan=False)
            )
        except (TypeError, ValueError):
            raise ValueError(
                "a part's options are numbers, text, true, false, null, lists and mappings"
            ) from None
        return cls(value["name"], options)

    def _write(self) -> Any:
        return {"name": self.name, **self.options} if self.options else self.name

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        written = core_schema.plain_serializer_function_ser_schema(
            lambda value: cls._read(value)._write()
        )
        return core_schema.no_info_plain_validator_function(cls._read, serialization=written)


def merge_choices(base: Any, layer: Any) -> Any:
    """Options alone join the inherited part. Another part starts without the inherited options."""
    old, new = ({"name": each} if isinstance(each, str) else each for each in (base, layer))
    if not (isinstance(old, Mapping) and isinstance(layer, Mapping)) or new.get(
        "name", old.get("name")
    ) != old.get("name"):
        return layer
    return merge(old, new)


def merge(base: Any, layer: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(layer, Mapping)):
        return layer
    return {**base, **{key: merge(base.get(key), value) for key, value in layer.items()}}
