"""Defines a side of a training source that a model writes: `{translated_by: ...}`."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import ConfigDict, PlainValidator, SerializeAsAny

from jaxmt.config.section import FromVariant, Section, Settings


def _parse_teacher(value: object) -> str | FromVariant:
    """Return the value of `translated_by`. A union would report a fault once for each type."""
    if isinstance(value, FromVariant) or (value and isinstance(value, str)):
        return value
    if isinstance(value, Mapping) and list(value) == ["variant"]:
        return FromVariant(variant=str(value["variant"]))
    raise ValueError("give a run's folder or, in a study, a variant's name")


class TranslatedBy(Section):
    """Stands for a model's translations of the source's other side.

    Any further keys are those of `decode` or of sampling, and replace the model's own.
    """

    model_config = ConfigDict(extra="allow")

    translated_by: Annotated[SerializeAsAny[str | FromVariant], PlainValidator(_parse_teacher)]
    """Names the teacher: a run's folder or, in a study, a variant or an auxiliary model."""
    file: str | None = None
    """Names the file of the translations. jaxmt sets it when it has written them."""

    @property
    def options(self) -> Settings:
        """Return the decoding options."""
        return dict(self.model_extra or {})
