"""Reads the validation and test sets, which are held in memory and never filtered."""

from dataclasses import dataclass

import numpy as np

from jaxmt.config.data import DataConfig, Source, config_key
from jaxmt.config.languages import Direction
from jaxmt.data.examples import Example, examples_sha256
from jaxmt.data.sources import further_references, has_split, raw_pairs
from jaxmt.data.tags import Tags, split_tag, with_start
from jaxmt.data.text import Pair, clean, one_line
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.data.train_test_overlap import is_seen, pair_hashes
from jaxmt.errors import JaxmtError
from jaxmt.system import hashing


@dataclass(frozen=True)
class EvalSet:
    """Holds a validation or test set.

    Attributes:
        pairs: Each cleaned source sentence, with its tag, and its first reference.
        references: Each reference's lines as its file has them, which is what sacreBLEU's own
            command would read.
        sha256: The hash of `pairs`.
        hashes: Each sentence's hash, [pair, side], for finding it in the training data.
        plain_sources: The source sentences without their tags, as a metric sees them.
        languages: Each pair's direction, or None where the config names no languages.
        directions: Each pair's direction as text, if scores are reported by direction. They are not
            if the set and the training data have just one each.
    """

    pairs: list[Pair]
    references: list[list[str]]
    sha256: str
    hashes: np.ndarray
    plain_sources: list[str]
    languages: list[Direction | None]
    directions: list[str] | None

    @property
    def sources(self) -> list[str]:
        """Return the source sentences, with their tags but without language tokens."""
        return [source for source, _ in self.pairs]

    def sources_for(self, tokenizer: Tokenizer) -> list[str]:
        """Return the source sentences as a model reads them, with any language tokens it needs."""
        starts = {each: tokenizer.start_for(each) for each in dict.fromkeys(self.languages)}
        lines = zip(self.languages, self.sources, strict=True)
        return [with_start(starts[direction], source) for direction, source in lines]

    def seen_in(self, known: np.ndarray) -> np.ndarray:
        """Return whether each pair shares a sentence with these hashes."""
        return is_seen(self.hashes, known)


def read_eval_split(config: DataConfig, split: str) -> list[Example]:
    """Return a validation or test split's pairs as its files have them, before any cleaning.

    The list is empty if neither the config nor a named training corpus supplies the split.
    """
    origins = config.splits[split] or _supplied_by_training_sources(config, split)
    dataset_split = "valid" if split == "valid" else "test"
    examples = []
    for origin in dict.fromkeys(origins):
        direction = config.direction_of(origin)
        pairs = raw_pairs(origin, dataset_split)
        as_written = [Example(source, target, origin, direction) for source, target in pairs]
        examples += as_written
        if origin.both_directions and direction:
            examples += [example.reversed() for example in as_written]

    has_full_pair = any(clean(example.source) and clean(example.target) for example in examples)
    if config.splits[split] and not has_full_pair:
        raise JaxmtError(
            f"{config_key(split)} holds no pair with text on both sides. Check its files."
        )
    return examples


def make_eval_set(config: DataConfig, split: str, raw_examples: list[Example]) -> EvalSet:
    """Clean and hash a split's pairs, and read any further references."""
    examples = _cleaned(raw_examples)
    untagged = for_overlap(config, raw_examples)
    return EvalSet(
        pairs=[example.pair for example in examples],
        references=_references(split, raw_examples),
        sha256=_sha256(examples),
        hashes=pair_hashes(untagged),
        plain_sources=[example.source for example in untagged],
        languages=[example.direction for example in examples],
        directions=_reported_directions(config, examples),
    )


def _sha256(examples: list[Example]) -> str:
    """Hash the text, and its directions where several are named by hand and so could change."""
    text_sha256 = examples_sha256(examples)
    directions = [example.direction for example in examples]
    if len(set(directions)) > 1 and any(example.origin.languages for example in examples):
        return hashing.json_sha256([text_sha256, directions])
    return text_sha256


def _reported_directions(config: DataConfig, examples: list[Example]) -> list[str] | None:
    """Return each pair's direction, unless one has none or the model and the set have just one."""
    in_set = {example.direction for example in examples}
    has_several = len(in_set) > 1 or len(config.directions) > 1
    if not examples or None in in_set or not has_several:
        return None
    return [str(example.direction) for example in examples]


def for_overlap(config: DataConfig, raw_examples: list[Example]) -> list[Example]:
    """Return the examples as they are compared with training pairs: cleaned, and without tags.

    A training tag may be written within the lines, where it would hide a seen sentence.
    """
    tags = Tags.of(config).known
    untagged = []
    for example in _cleaned(raw_examples):
        _, source = split_tag(example.source, tags)
        untagged.append(example._replace(source=source))
    return untagged


def _cleaned(examples: list[Example]) -> list[Example]:
    return [
        each._replace(source=clean(each.source), target=clean(each.target)) for each in examples
    ]


def _supplied_by_training_sources(config: DataConfig, split: str) -> tuple[Source, ...]:
    """Return the named corpora under `data.train` that bring this split, set up to read it."""
    return tuple(
        source.model_copy(update={"split": None, "weight": 1})
        for source in config.train
        if has_split(source, split)
    )


def _references(split: str, examples: list[Example]) -> list[list[str]]:
    """Return the lines of each reference. Only a test set can have more than one."""
    references = [[example.target for example in examples]]
    if split != "valid":
        origins = dict.fromkeys(example.origin for example in examples)
        further_by_origin = [further_references(origin) for origin in origins]
        if len({len(further) for further in further_by_origin}) > 1:
            raise JaxmtError(
                f"The sources of {config_key(split)} differ in their number of references. "
                "Give each as many."
            )
        # The set's n-th reference is the n-th reference of each origin, end to end.
        for parts in zip(*further_by_origin, strict=True):
            references.append([line for part in parts for line in part])
    return [list(map(one_line, lines)) for lines in references]
