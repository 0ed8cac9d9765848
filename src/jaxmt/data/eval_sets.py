"""Reads the validation and test sets, which are held in memory and never filtered."""

from dataclasses import dataclass

import numpy as np

from jaxmt.config.data import DataConfig, Source, config_key
from jaxmt.data.examples import Example, examples_sha256
from jaxmt.data.sources import further_references, has_split, raw_pairs
from jaxmt.data.tags import Tags, split_tag
from jaxmt.data.text import Pair, clean, one_line
from jaxmt.data.train_test_overlap import is_seen, pair_hashes
from jaxmt.errors import JaxmtError


@dataclass(frozen=True)
class EvalSet:
    """Holds a validation or test set.

    Attributes:
        pairs: Each cleaned source sentence, with its tag, and its first reference.
        references: Each reference's lines as its file has them, which is what sacreBLEU's own
            command would read.
        sha256: The hash of `pairs`.
        hashes: Each sentence's hash, [pair, side], for finding it in the training data.
    """

    pairs: list[Pair]
    references: list[list[str]]
    sha256: str
    hashes: np.ndarray

    @property
    def sources(self) -> list[str]:
        """Return the source sentences, with their tags."""
        return [source for source, _ in self.pairs]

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
        for source, target in raw_pairs(origin, dataset_split):
            examples.append(Example(source, target, origin))

    has_full_pair = any(clean(example.source) and clean(example.target) for example in examples)
    if config.splits[split] and not has_full_pair:
        raise JaxmtError(
            f"{config_key(split)} holds no pair with text on both sides. Check its files."
        )
    return examples


def make_eval_set(config: DataConfig, split: str, raw_examples: list[Example]) -> EvalSet:
    """Clean and hash a split's pairs, and read any further references."""
    examples = _cleaned(raw_examples)
    return EvalSet(
        pairs=[example.pair for example in examples],
        references=_references(split, raw_examples),
        sha256=examples_sha256(examples),
        hashes=pair_hashes(for_overlap(config, raw_examples)),
    )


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
    return [Example(clean(source), clean(target), origin) for source, target, origin in examples]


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
