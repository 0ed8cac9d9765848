"""Refuses sources whose languages are missing, or are not those of the model."""

from collections.abc import Iterable

from jaxmt.config.data import DataConfig, Source, config_key
from jaxmt.data.checks import describe_source
from jaxmt.data.tokenizing.base import SIDES, Tokenizer
from jaxmt.data.training_set import TrainingSet
from jaxmt.errors import JaxmtError, listed


def require_languages(config: DataConfig, splits: Iterable[str]) -> None:
    """Refuse a source of these splits that has no languages, if several directions are trained."""
    if len(config.directions) < 2:
        return
    directions = listed([str(direction) for direction in config.directions])
    for split in splits:
        for source in config.splits[split]:
            if source.direction is None:
                raise JaxmtError(
                    f"{describe_source(split, source)} names no languages, and data.train has "
                    f"several directions: {directions}. Add languages: [SOURCE, TARGET] to it."
                )


def require_known_languages(config: DataConfig, tokenizer: Tokenizer, split: str) -> None:
    """Refuse a validation or test source in a language that the model does not have."""
    for source in config.splits[split]:
        if not _is_checked(source, tokenizer):
            continue
        for direction in source.directions:
            try:
                tokenizer.mark([], to=direction.target, from_=direction.source)
            except JaxmtError as error:
                raise JaxmtError(
                    f"{describe_source(split, source)} is {direction}. {error} "
                    f"Correct its languages, or remove it from {config_key(split)}."
                ) from None


def _is_checked(source: Source, tokenizer: Tokenizer) -> bool:
    """Return whether a source's language codes are meant to be the model's.

    With one direction, formats may differ in their codes, as `en-US` and `en` do.
    """
    if not all(tokenizer.languages(side) for side in SIDES):
        return False
    return bool(source.languages) or len(tokenizer.tags.directions) > 1


def require_pairs_in_each_direction(data: TrainingSet) -> None:
    """Refuse a direction that has no training pairs left, since the model could not learn it."""
    for direction, pairs, _ in data.directions:
        if not pairs:
            raise JaxmtError(
                f"No training pair of {direction} is left: each is empty, too long, filtered, held "
                "out or beyond data.max_pairs. Check its files and those settings, or remove it."
            )
