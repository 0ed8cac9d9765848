"""Lines up the variants' test sets, of which a bilingual variant has only its own direction."""

from typing import NamedTuple

import numpy as np

from jaxmt.config.data import DataConfig, config_key
from jaxmt.data.eval_sets import EvalSet, make_eval_set, read_eval_split
from jaxmt.data.sources import require_files
from jaxmt.data.text import clean
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.sacrebleu_metrics import resolve_bleu_tokenizer
from jaxmt.studies.fairness import require_apart
from jaxmt.studies.spec import Study, about_variant
from jaxmt.studies.work import OpenCorpus


class Lines(NamedTuple):
    """These are some rows of one variant's validation or test set."""

    held: EvalSet
    rows: np.ndarray

    def of(self, texts: list[str]) -> list[str]:
        """Return these rows of a text that has a line for each line of the set."""
        return [texts[row] for row in self.rows]


SharedSet = dict[str, dict[str, Lines]]
"""This gives each direction's lines by variant. A set without directions has the one key ""."""


def shared_sets(study: Study, corpus_of: OpenCorpus) -> dict[str, SharedSet]:
    """Return the sets that a study scores, or refuse variants whose sets differ."""
    by_name: dict[str, dict[str, EvalSet]] = {}
    for variant in dict.fromkeys([study.baseline, *study.variants]):
        with about_variant(variant):
            sets = _scored_sets(study.variants[variant].data, study.score_on, corpus_of)
        for name, held in sets.items():
            by_name.setdefault(name, {})[variant] = held
    return {name: _line_up(study, name, sets) for name, sets in by_name.items()}


def _scored_sets(data: DataConfig, score_on: str, corpus_of: OpenCorpus) -> dict[str, EvalSet]:
    sets = _eval_sets(data, corpus_of)
    if score_on == "valid":
        return {"valid": sets["valid"]}
    tests = {name: held for name, held in sets.items() if name != "valid" and held.pairs}
    if not tests:
        raise JaxmtError(
            "A study needs a test set. Add data.test, or set `score_on: valid` in the study."
        )
    for name, held in tests.items():
        require_apart(sets["valid"], held, name)
    return tests


def _eval_sets(data: DataConfig, corpus_of: OpenCorpus) -> dict[str, EvalSet]:
    """Return a config's validation and test sets, even before its teachers have translated."""
    if not data.teachers:
        return corpus_of(data).eval_sets
    for sources in data.splits.values():
        require_files(sources)
    splits = {name: read_eval_split(data, name) for name in data.splits if name != "train"}
    if splits["valid"]:
        return {name: make_eval_set(data, name, pairs) for name, pairs in splits.items()}
    given = tuple(source for source in data.train if not source.translated)
    if not given:
        raise JaxmtError("No pair that a teacher wrote can be held out. Give data.valid.")
    return corpus_of(data.model_copy(update={"train": given})).eval_sets


def _line_up(study: Study, name: str, sets: dict[str, EvalSet]) -> SharedSet:
    """Group the variants' lines by direction, and refuse any that differ within one."""
    shared: SharedSet = {}
    by_direction = {variant: held for variant, held in sets.items() if held.directions}
    for variant, held in by_direction.items():
        directions = np.array(held.directions)
        for direction in dict.fromkeys(held.directions or ()):
            rows = np.flatnonzero(directions == direction)
            shared.setdefault(direction, {})[variant] = Lines(held, rows)
    languages = {held.languages[0] for held in sets.values()}
    has_directions = bool(by_direction) or (len(languages) > 1 and None not in languages)
    for variant, held in sets.items():
        if variant not in by_direction:
            lines = Lines(held, np.arange(len(held.pairs)))
            direction = _direction_of(lines, shared) if has_directions else ""
            shared.setdefault(direction, {})[variant] = lines

    for variant, config in study.variants.items():
        trained = set(map(str, config.data.directions))
        has_lines = any(variant in members for members in shared.values())
        with about_variant(variant):
            for direction, members in shared.items():
                is_expected = not direction or direction in trained or not (trained or has_lines)
                if variant in members or is_expected:
                    _require_same(study, name, variant, members)
    return shared


def _direction_of(lines: Lines, shared: SharedSet) -> str:
    """Return the direction of a bilingual variant's set: that with its text, or its languages."""
    for direction, members in shared.items():
        if _content(next(iter(members.values()))) == _content(lines):
            return direction
    return str(lines.held.languages[0] or "")


def _require_same(study: Study, name: str, variant: str, members: dict[str, Lines]) -> None:
    """Refuse a variant whose lines, or whose way to score them, are not the first member's."""
    first = next(iter(members))
    whose = "the baseline's" if first == study.baseline else f"that of '{first}'"
    if variant not in members or _content(members[variant]) != _content(members[first]):
        raise JaxmtError(
            f"Its {config_key(name)} is not {whose}, so their scores can't be compared."
        )
    references = members[first].of(members[first].held.references[0])
    chosen = {study.entries[each].config.decode.bleu_tokenizer for each in (variant, first)}
    if len(chosen) > 1 and len({resolve_bleu_tokenizer(x, references) for x in chosen}) > 1:
        raise JaxmtError(
            f"Its decode.bleu_tokenizer is not {whose}, so their scores can't be compared."
        )


def _content(lines: Lines) -> tuple[list[int], list[list[str]]]:
    """Return the sentences, without any tag on the sources, which a variant may need."""
    references = [list(map(clean, lines.of(texts))) for texts in lines.held.references]
    return lines.held.hashes[lines.rows, 0].tolist(), references
