"""Validates settings, and turns pydantic's errors into one message with the likely remedy."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from jaxmt import limits
from jaxmt.config.section import flatten
from jaxmt.errors import JaxmtError, brief, suggest

Schema = TypeVar("Schema", bound=BaseModel)

DEFAULT_MODEL_KIND = "transformer"


def check(schema: type[Schema], settings: Mapping[str, object]) -> Schema:
    """Return the settings as an instance of `schema`, or raise a JaxmtError for the first fault."""
    model = settings.get("model")
    if isinstance(model, Mapping):
        settings = {**settings, "model": {"kind": DEFAULT_MODEL_KIND, **model}}
    try:
        return schema.model_validate(settings)
    except ValidationError as error:
        faults = error.errors()
        # A misspelt key also makes the right one look missing, so it is the one to report.
        unknown_keys = [fault for fault in faults if fault["type"] == "extra_forbidden"]
        first = unknown_keys[0] if unknown_keys else faults[0]
        raise JaxmtError(_explain(schema, first)) from None


def require_within_limits(settings: Schema, prefix: str = "") -> Schema:
    """Return the settings unchanged, or raise a JaxmtError if a value is over its limit.

    `prefix` is the place of a single section in the config, such as `decode.`.
    """
    for key, value in flatten(settings.model_dump(), prefix).items():
        if key in limits.SETTINGS and value is not None:
            limits.require_within(limits.SETTINGS[key], value, key)
        elif isinstance(value, int):
            limits.require_within(limits.WHOLE_NUMBER, value, key)
    return settings


class _Place(NamedTuple):
    """Holds a dotted key, and the section in which its last part was looked up."""

    key: str
    section: type[BaseModel]


def _explain(schema: type[BaseModel], fault: ErrorDetails) -> str:
    """Return the message for one of pydantic's errors."""
    place = _locate(schema, fault["loc"])
    key = place.key
    message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    match fault["type"]:
        case "extra_forbidden":
            return _explain_unknown_key(place, name=str(fault["loc"][-1]))
        case "missing":
            return f"The key '{key}' is missing. Add it."
        case "union_tag_invalid":
            kind = fault["ctx"]["tag"]
            known_kinds = fault["ctx"]["expected_tags"].replace("'", "").split(", ")
            return f"Unknown {key}.kind '{kind}'. {suggest(kind, known_kinds)}"
        case "value_error":
            return f"{key or 'Config'}: {message}."
        case "model_type" | "model_attributes_type" | "tuple_type":
            return f"{key} should hold `key: value` settings, not {brief(fault['input'])}."
    return f"{key}: {message}, not {brief(fault['input'])}."


def _explain_unknown_key(place: _Place, name: str) -> str:
    """Return the message for a key that its section doesn't have."""
    fields = place.section.model_fields
    parts = name.split(".")
    if len(parts) > 1 and parts[0] in fields:
        nested = ": {".join(parts) + ": ..." + "}" * (len(parts) - 1)
        return (
            f"Unknown key '{place.key}'. Dots are for --set and a study's variants; "
            f"here, write {nested}."
        )
    for_kind = ""
    if place.key.startswith("model.") and "kind" in fields:
        for_kind = f" for a {fields['kind'].default} model"
    return f"Unknown key '{place.key}'{for_kind}. {suggest(name, fields)}"


def _locate(schema: type[BaseModel], location: tuple[int | str, ...]) -> _Place:
    """Return the place in a config that the location of a pydantic error stands for."""
    names: list[str] = []
    section = schema
    candidates = [schema]  # the sections that the next part of the location can be a key of
    for part in location:
        if len(candidates) > 1:  # pydantic puts the model's kind into the location
            candidates = [each for each in candidates if each.model_fields["kind"].default == part]
        elif names and names[-1] == "tests":  # the user chose this name for a test set
            names.append(str(part))
        elif isinstance(part, str) and candidates and part != "[key]":
            section = candidates[0]
            names.append(part)
            field = section.model_fields.get(part)
            candidates = _sections_in(field.annotation) if field else []
    return _Place(".".join(names), section)


def _sections_in(annotation: object) -> list[type[BaseModel]]:
    """Return the section classes that a type annotation mentions, at any depth."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    sections = []
    for inner in get_args(annotation):
        sections += _sections_in(inner)
    return sections
