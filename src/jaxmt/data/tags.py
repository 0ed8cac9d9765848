"""Describes a model's tags: words such as `<bt>` that stand before a source sentence."""

from pydantic import BaseModel

from jaxmt.config.data import DataConfig


class Tags(BaseModel, frozen=True):
    """Holds the tags that a model was trained with.

    Attributes:
        known: The tags, in sorted order.
        required: Whether every training source had one, so that the model has never seen a line
            without a tag.
    """

    known: tuple[str, ...] = ()
    required: bool = False

    @classmethod
    def of(cls, config: DataConfig) -> "Tags":
        """Return the tags of a config's training sources."""
        known = {source.tag for source in config.train if source.tag}
        all_are_tagged = all(source.tag for source in config.train)
        return cls(known=tuple(sorted(known)), required=bool(known) and all_are_tagged)

    def after(self, parent: "Tags") -> "Tags":
        """Return the tags of a model that is fine-tuned with these, from a parent with others."""
        known = {*self.known, *parent.known}
        return Tags(known=tuple(sorted(known)), required=self.required)


def split_tag(line: str, tags: tuple[str, ...]) -> tuple[str, str]:
    """Return a line's tag and the rest of it. The tag is empty unless the first word is one."""
    parts = line.split(maxsplit=1)
    if not parts or parts[0] not in tags:
        return "", line
    rest = parts[1] if len(parts) > 1 else ""
    return parts[0], rest
