"""Defines the value of a key that names a part: `swiglu`, or `{name: mine, experts: 4}`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import GetCoreSchemaHandler, JsonValue
from pydantic_core import core_schema


@dataclass(frozen=True)
class Choice:
    """Holds a part's name, and the options that the config gives it."""

    name: str
    options: Mapping[str, JsonValue] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        serializer = core_schema.plain_serializer_function_ser_schema(_serialize)
        return core_schema.no_info_plain_validator_function(_parse, serialization=serializer)


def _parse(value: object) -> Choice:
    """Return the choice that a config's value stands for."""
    if isinstance(value, Choice):
        return value
    if isinstance(value, str):
        return Choice(value)
    if not isinstance(value, Mapping) or not isinstance(value.get("name"), str):
        raise ValueError("give a part's name, or a name with options as in {name: mine, size: 4}")
    options = {key: option for key, option in value.items() if key != "name"}
    try:
        # Going through JSON gives the options the form that they will have in a stored config.
        as_json = json.dumps(options, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError(
            "a part's options are numbers, text, true, false, null, lists and mappings"
        ) from None
    return Choice(value["name"], json.loads(as_json))


def _serialize(value: object) -> JsonValue:
    """Return a choice as a config writes it."""
    choice = _parse(value)  # `model_copy` doesn't validate, so this can still be a plain name
    if not choice.options:
        return choice.name
    return {"name": choice.name, **choice.options}
