"""Where commands write their results, and the forms of printing that several share."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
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
        pad = str.ljust if index == 0 or heading == "Settings" else str.rjust
        padded_columns.append([pad(text, width) for text in texts])
    for row in zip(*padded_columns, strict=True):
        print("  ".join(row).rstrip())


def print_scores(scores: EvaluationScores | StoredScores) -> None:
    """Print a test set's scores, and then whatever a reader needs to judge them."""
    print(f"BLEU {scores['bleu']:.2f}  {scores['signature']}")
    print(f"chrF {scores['chrf']:.2f}  {scores['chrf_signature']}")
    as_given = scores.get("as_given")
    if as_given:
        print(f"As given, BLEU {as_given['bleu']:.2f}  {as_given['signature']}")
        print(f"As given, chrF {as_given['chrf']:.2f}  {as_given['chrf_signature']}")
    print(f"Perplexity {scores['perplexity']:.2f}")
    if scores.get("character_perplexity"):
        print(f"Per character {scores['character_perplexity']:.3f}")
    known = scores.get("no_unk")
    if known:
        subset = f"the {known['sentences']} sentences without unknown words"
        print(f"BLEU {known['bleu']:.2f} on {subset}")
    _print_conditions(scores)


def _print_conditions(scores: EvaluationScores | StoredScores) -> None:
    """Print the test set's overlap with training, and how its translations were made."""
    total = scores["sentences"]
    overlaps = {
        "this run's training data": scores.get("sources_in_train"),
        "the training data behind train.init_from": scores.get("sources_in_parent"),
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
