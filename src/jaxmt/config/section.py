"""Defines the base class and the number types that all sections of a config share."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Settings = dict[str, Any]
"""Holds settings as a user wrote them. They are unchecked, so a value can have any type."""


class Section(BaseModel):
    """Holds a frozen group of settings, and refuses unknown keys and non-finite numbers."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


class FromVariant(Section):
    """Names the variant of a study that another variant needs."""

    variant: str


def flatten(settings: BaseModel | Mapping[str, object], prefix: str = "") -> Settings:
    """Return nested settings under dotted keys, as in `{"train.steps": 200}`."""
    if isinstance(settings, BaseModel):
        settings = settings.model_dump(mode="json")
    flat: Settings = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _refuse_boolean(value: object) -> object:
    """Refuse true and false, which pydantic would read as 1 and 0."""
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


Count = Annotated[int, Field(ge=1), BeforeValidator(_refuse_boolean)]
Natural = Annotated[int, Field(ge=0), BeforeValidator(_refuse_boolean)]
Seed = Annotated[Natural, Field(lt=2**32)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_refuse_boolean)]
NonNegative = Annotated[float, Field(ge=0), BeforeValidator(_refuse_boolean)]
