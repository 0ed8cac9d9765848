"""Where commands write their results, and the forms of printing that several share."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from jaxmt.evaluation.comparison import Comparison
    from jaxmt.evaluation.scores import CorpusScores
    from jaxmt.inference.scoring import EvaluationScores
    from jaxmt.runs.scores import StoredScores


def checked_output(output: Path | None, *inputs: Path | TextIO | None) -> Path | None:
    """Return the file to write, or None for standard output. Refuse one that is also an input."""
    from jaxmt.runs.outputs import output_file, require_apart

    if output is None:
        require_apart(sys.stdout, *inputs)
        return None
    path = output_file(output)
    require_apart(path, *inputs)
    return path


def print_json(value: object) -> None:
    """Print a value as indented JSON, with its text unescaped."""
    print(json.dumps(value, indent=1, ensure_ascii=False))


def print_table(columns: dict[str, list[str]]) -> None:
    """Print columns under their headings. Names and settings align left, and numbers right."""
    padded_columns = []
    for index, (heading, cells) in enumerate(columns.items()):
        texts = [heading, *cells]
        width = max(len(text) for text in texts)
        pad = (
            str.ljust
            if index == 0 or heading in ("State", "Direction", "Pipeline", "Settings")
            else str.rjust
        )
        padded_columns.append([pad(text, width) for text in texts])
    for row in zip(*padded_columns, strict=True):
        print("  ".join(row).rstrip())


def print_scores(scores: EvaluationScores | StoredScores) -> None:
    """Print a test set's scores, and then whatever a reader needs to judge them."""
    from jaxmt.evaluation.scores import signatures_of, values_of

    if "by_direction" in scores:
        _print_directions(scores)
    for prefix, group in {"": scores, "As given, ": scores.get("as_given", {})}.items():
        for name, value in values_of(group).items():
            print(f"{prefix}{_format_metric(name, value)}  {signatures_of(group)[name]}")
    print(f"Perplexity {scores['perplexity']:.2f}")
    if scores.get("character_perplexity"):
        print(f"Per character {scores['character_perplexity']:.3f}")
    known = scores.get("no_unk")
    if known:
        subset = f"the {known['sentences']} sentences without unknown words"
        for name, value in values_of(known).items():
            print(f"{_format_metric(name, value)} on {subset}")
    print_empty_references(scores)
    _print_conditions(scores)


def print_empty_references(scores: CorpusScores | Comparison) -> None:
    """Say how many pairs were not scored, if there are any."""
    count = scores.get("empty_references", 0)
    if count:
        print(f"Left out: {count} of the {scores['sentences'] + count} pairs have no reference")


def _format_metric(name: str, value: float) -> str:
    from jaxmt.evaluation.registry import format_score, label_of

    return f"{label_of(name)} {format_score(name, value)}"


def _print_directions(scores: EvaluationScores | StoredScores) -> None:
    """Print a table with a row for each direction, and one for their mean."""
    from jaxmt.evaluation.registry import format_score, label_of
    from jaxmt.evaluation.scores import values_of

    rows: dict[str, Mapping[str, Any]] = dict(scores["by_direction"])
    if len(rows) > 1:
        rows["Mean"] = scores
    columns = {"Direction": list(rows)}
    for name in values_of(scores):
        columns[label_of(name)] = [format_score(name, row[name]) for row in rows.values()]
    columns["Perplexity"] = [f"{row['perplexity']:.2f}" for row in rows.values()]
    columns["Sentences"] = [str(row["sentences"]) for row in rows.values()]
    if "empty_references" in scores:
        columns["No reference"] = [str(row.get("empty_references", 0)) for row in rows.values()]
    print_table(columns)


def _print_conditions(scores: EvaluationScores | StoredScores) -> None:
    """Print the test set's overlap with training, and how its translations were made."""
    total = scores["sentences"] + scores.get("empty_references", 0)
    overlaps = {
        "this run's training data": scores.get("sources_in_train"),
        "the training data behind train.init_from or translated_by": scores.get(
            "sources_in_parent"
        ),
    }
    for data, count in overlaps.items():
        if count:
            print(f"Overlap: {count} of the {total} pairs share a sentence with {data}")
    if scores.get("split_lines"):
        print(f"Split into sentences: {scores['split_lines']} of the {total} lines")
    if scores.get("mask_heads"):
        print(f"Masked heads: {scores['mask_heads']}")
    if scores.get("weights"):
        print(f"Weights: {scores['weights']}")
