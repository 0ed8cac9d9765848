"""Turns pydantic's findings into one message with the likely fix."""

from collections.abc import Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from jaxmt import limits
from jaxmt.config.section import flatten
from jaxmt.errors import JaxmtError, brief, suggest

Schema = TypeVar("Schema", bound=BaseModel)


def check(schema: type[Schema], settings: Mapping[str, Any]) -> Schema:
    if isinstance(settings.get("model"), Mapping):
        settings = {**settings, "model": {"kind": "transformer", **settings["model"]}}
    try:
        return schema.model_validate(settings)
    except ValidationError as error:
        # A misspelt key also makes the right one look missing, so it is the one to report.
        first = min(error.errors(), key=lambda finding: finding["type"] != "extra_forbidden")
        raise JaxmtError(_explain(schema, first)) from None


def require_within_limits(settings: Schema, prefix: str = "") -> Schema:
    for key, value in flatten(settings.model_dump(), prefix).items():
        if key in limits.SETTINGS and value is not None:
            limits.require_within(limits.SETTINGS[key], value, key)
        elif isinstance(value, int):
            limits.require_within(limits.WHOLE_NUMBER, value, key)
    return settings


def _sections(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [section for inner in get_args(annotation) for section in _sections(inner)]


def _locate(
    schema: type[BaseModel], location: tuple[int | str, ...]
) -> tuple[str, type[BaseModel]]:
    """The dotted key of a pydantic location, and the section that holds it."""
    parts: list[str] = []
    holder, sections = schema, [schema]
    for part in location:
        if len(sections) > 1:  # pydantic puts the model's kind into the location
            sections = [
                section for section in sections if section.model_fields["kind"].default == part
            ]
        elif parts[-1:] == ["tests"]:  # a name of the user's
            parts.append(str(part))
        elif isinstance(part, str) and sections and part != "[key]":
            holder = sections[0]
            parts.append(part)
            field = holder.model_fields.get(part)
            sections = _sections(field.annotation) if field else []
    return ".".join(parts), holder


def _explain(schema: type[BaseModel], finding: Mapping[str, Any]) -> str:
    key, holder = _locate(schema, finding["loc"])
    message = finding["msg"].removeprefix("Value error, ").removeprefix("Input ")
    match finding["type"]:
        case "extra_forbidden":
            name = str(finding["loc"][-1])
            if "." in name and name.split(".")[0] in holder.model_fields:
                nested = ": {".join(name.split(".")) + ": ..." + "}" * name.count(".")
                return f"Unknown key '{key}'. Dots are for --set and a study's variants; here, write {nested}."
            kind = (
                holder.model_fields["kind"].default
                if key.startswith("model.") and "kind" in holder.model_fields
                else None
            )
            where = f" for a {kind} model" if kind else ""
            return f"Unknown key '{key}'{where}. {suggest(name, holder.model_fields)}"
        case "missing":
            return f"The key '{key}' is missing. Add it."
        case "union_tag_invalid":
            kinds = finding["ctx"]["expected_tags"].replace("'", "").split(", ")
            return f"Unknown {key}.kind '{finding['ctx']['tag']}'. {suggest(finding['ctx']['tag'], kinds)}"
        case "value_error":
            return f"{key or 'Config'}: {message}."
        case "model_type" | "model_attributes_type" | "tuple_type":
            return f"{key} should hold `key: value` settings, not {brief(finding['input'])}."
    return f"{key}: {message}, not {brief(finding['input'])}."
