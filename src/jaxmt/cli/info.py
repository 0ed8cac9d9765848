"""The command that describes a run."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING

import jaxmt
from jaxmt.cli import options
from jaxmt.cli.output import print_json
from jaxmt.errors import listed

if TYPE_CHECKING:
    from jaxmt.runs.scores import StoredScores
    from jaxmt.runs.summary import RunInfo

WIDTH = 100
MAX_TEST_SETS = 8
"""With this many, the longest description has 21 lines."""


def info(run: options.RunFolder, as_json: options.Json = False) -> None:
    """Describe a run and its latest checkpoint on one screen.

    With --json, it also gives signatures, hashes, all counts and each direction's scores.
    """
    facts = jaxmt.info(run)
    if as_json:
        print_json(facts)
        return
    for label, text in _rows(facts):
        if text:
            start = f"{label:<12}"
            print(start + textwrap.shorten(text, WIDTH - len(start), placeholder=" ..."))


def _rows(facts: RunInfo) -> list[tuple[str, str]]:
    """Return the label and the text of each line. A text is empty if there is nothing to say."""
    earlier_steps = [f"{model['step']:,}" for model in facts["finished_before"]]
    return [
        ("state", _state(facts)),
        ("model", _model(facts)),
        ("directions", listed(facts["directions"], most=9)),
        ("tags", listed(facts["tags"])),
        ("pairs", _pairs(facts["pairs"])),
        ("left out", _left_out(facts["pairs"])),
        ("settings", _settings(facts["in_force"])),
        ("trained", _work(facts)),
        ("checkpoints", _last_checkpoints(facts["checkpoints"])),
        ("finished", f"before, at step {listed(earlier_steps)}" if earlier_steps else ""),
        ("best", _best(facts["best"])),
        *_test_rows(facts),
    ]


def _state(facts: RunInfo) -> str:
    step = facts["step"]
    if "imported" in facts:
        return "imported from " + " at ".join(facts["imported"].values())
    if facts["stopped_early"]:
        return f"finished: stopped early at step {step:,} of {facts['steps']:,}"
    if facts["finished"]:
        return f"finished at step {step:,}"
    saved = f"saved at step {step:,}" if facts["checkpoints"] else "not saved yet"
    return f"unfinished, at step {facts['reached_step']:,} of {facts['steps']:,}; {saved}"


def _model(facts: RunInfo) -> str:
    parts = [facts["model"]]
    if facts["parameters"]:
        parts.append(f"{facts['parameters']:,} parameters")
    if "imported" not in facts:
        parts.append(f"{facts['precision']} matmuls")
    return ", ".join(parts)


def _pairs(pairs: Mapping[str, int]) -> str:
    uses = {"kept": "for training", "valid": "for validation", "test": "for testing"}
    return _counts(pairs, uses)


def _left_out(pairs: Mapping[str, int]) -> str:
    """Count the training pairs that were dropped, by reason."""
    reasons = {"empty": "empty", "too_long": "too long", "withheld": "withheld"}
    reasons["beyond_max_pairs"] = "beyond data.max_pairs"
    for key in pairs:
        if key.startswith("filtered_"):
            reasons[key] = f"by {key.removeprefix('filtered_')}"
    return _counts(pairs, reasons)


def _counts(counts: Mapping[str, int], words: Mapping[str, str]) -> str:
    """List the counts that are above 0 and have words to describe them."""
    return ", ".join(f"{counts[key]:,} {words[key]}" for key in words if counts.get(key))


def _settings(in_force: Mapping[str, object]) -> str:
    """List the values that the config leaves to be worked out, and the budget if there is one."""
    values = {key: in_force[key] for key in ("learning_rate", "warmup") if key in in_force}
    budget = in_force.get("budget")
    if isinstance(budget, Mapping):
        values.update(budget)
    return ", ".join(f"{key} {value:.4g}" for key, value in values.items())


def _work(facts: RunInfo) -> str:
    if not facts["tokens"]:
        return ""
    duration = timedelta(seconds=round(facts["seconds"]))
    return f"{facts['tokens']:,} target tokens in {duration}"


def _last_checkpoints(steps: list[int], most: int = 8) -> str:
    shown = ", ".join(map(str, steps[-most:]))
    return f"{shown}, and {len(steps) - most:,} earlier" if len(steps) > most else shown


def _best(best: Mapping[str, object] | None) -> str:
    if not best:
        return ""
    values = {name: value for name, value in best.items() if isinstance(value, float)}
    return f"step {best['step']:,}: {_scores(values)}"


def _test_rows(facts: RunInfo) -> list[tuple[str, str]]:
    rows = [("test", _test_scores(facts["test"]) if facts["test"] else "")]
    further_sets = list(facts["tests"].items())
    for name, scores in further_sets[:MAX_TEST_SETS]:
        rows.append(("test", f"{name}: {_test_scores(scores) if scores else 'not scored yet'}"))
    if len(further_sets) > MAX_TEST_SETS:
        rows.append(("test", f"and {len(further_sets) - MAX_TEST_SETS} more sets, in --json"))
    return rows


def _test_scores(scores: StoredScores) -> str:
    from jaxmt.evaluation.scores import values_of

    text = f"{_scores(values_of(scores))}, perplexity {scores['perplexity']:.2f}"
    if "by_direction" in scores:
        text += f" (mean of {len(scores['by_direction'])} directions)"
    seen = scores.get("sources_in_train")
    if seen:
        text += f"; {seen:,} pairs overlap with training"
    return text


def _scores(values: Mapping[str, float]) -> str:
    from jaxmt.evaluation.registry import format_score, label_of

    scores = [f"{label_of(name)} {format_score(name, value)}" for name, value in values.items()]
    return ", ".join(scores)
