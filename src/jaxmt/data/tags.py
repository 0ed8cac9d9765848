"""The tags that a model was trained with: words that stand before a source sentence."""

from pydantic import BaseModel

from jaxmt.config.data import DataConfig


class Tags(BaseModel, frozen=True):
    known: tuple[str, ...] = ()
    required: bool = False
    """Whether every training source had one, so that the model has never seen a line without."""

    @classmethod
    def of(cls, config: DataConfig) -> "Tags":
        """Return the tags of a config's training sources."""
        tags = {source.tag for source in config.train}
        return cls(
            known=tuple(sorted(filter(None, tags))), required=bool(tags) and None not in tags
        )

    def after(self, parent: "Tags") -> "Tags":
        """Return the tags of a model that is fine-tuned with these, from a parent with others."""
        return Tags(known=tuple(sorted({*self.known, *parent.known})), required=self.required)


def split_tag(line: str, tags: tuple[str, ...]) -> tuple[str, str]:
    """Return the tag that is the line's first word, or an empty one, and the rest of the line."""
    first_word, *rest = line.split(maxsplit=1) or [""]
    return (first_word, "".join(rest)) if first_word in tags else ("", line)
