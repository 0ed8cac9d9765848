"""Describes what stands before a model's source sentences: tags such as `<bt>`, and languages."""

from collections.abc import Container

from pydantic import BaseModel

from jaxmt.config.data import DataConfig
from jaxmt.config.languages import Direction, language_token


class Tags(BaseModel, frozen=True):
    """Holds the tags and the languages that a model was trained with.

    Attributes:
        known: The tags, in sorted order.
        required: Whether every training source had one, so that the model has never seen a line
            without a tag.
        directions: The directions, in sorted order. It is empty if the data names no languages.
    """

    known: tuple[str, ...] = ()
    required: bool = False
    directions: tuple[Direction, ...] = ()

    @property
    def target_tokens(self) -> dict[str, str]:
        """Return each target language's reserved token. A model with one target needs none."""
        targets = sorted({direction.target for direction in self.directions})
        if len(targets) < 2:
            return {}
        return {language: language_token(language) for language in targets}

    @classmethod
    def of(cls, config: DataConfig) -> "Tags":
        """Return the tags and directions of a config's training sources."""
        known = {source.tag for source in config.train if source.tag}
        all_are_tagged = all(source.tag for source in config.train)
        return cls(
            known=tuple(sorted(known)),
            required=bool(known) and all_are_tagged,
            directions=config.directions,
        )

    def after(self, parent: "Tags") -> "Tags":
        """Return the tags of a model that is fine-tuned with these, from a parent with others."""
        known = {*self.known, *parent.known}
        directions = set(self.directions)
        if parent.target_tokens:  # Without a token, the parent's language can't be asked for.
            directions.update(parent.directions)
        return Tags(
            known=tuple(sorted(known)), required=self.required, directions=tuple(sorted(directions))
        )


def split_tag(line: str, tags: Container[str]) -> tuple[str, str]:
    """Return a line's tag and the rest of it. The tag is empty unless the first word is one."""
    parts = line.split(maxsplit=1)
    if not parts or parts[0] not in tags:
        return "", line
    rest = parts[1] if len(parts) > 1 else ""
    return parts[0], rest


def with_start(start: str, source: str) -> str:
    """Put tags or language tokens, if there are any, before a source. An empty one stays empty."""
    return f"{start} {source}" if start and source else source
