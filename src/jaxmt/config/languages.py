"""Defines the names of languages, and the direction from one language into another."""

from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field

Language = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=32)]
"""Names a language by any code, such as `gn`, `pt-BR` or `spa_Latn`."""


class Direction(NamedTuple):
    """Holds the language that is read and the one that is written. As text, it is `es-gn`."""

    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source}-{self.target}"

    def reversed(self) -> "Direction":
        """Return the direction from this one's target into its source."""
        return Direction(self.target, self.source)

    def fits(self, to: str | None, from_: str | None) -> bool:
        """Return whether this direction has these languages, where None stands for any."""
        return to in (None, self.target) and from_ in (None, self.source)


def language_token(language: str) -> str:
    """Return the token that asks one of jaxmt's own models to write this language."""
    return f"<2{language}>"


def _require_two(value: object) -> object:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("give the source's language and then the target's, as in [es, gn]")
    return value


LanguagePair = Annotated[tuple[Language, Language], BeforeValidator(_require_two)]
