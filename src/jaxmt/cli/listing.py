"""The command that finds runs and studies again."""

from __future__ import annotations

import sys
from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument

import jaxmt
from jaxmt.cli import options
from jaxmt.cli.options import option
from jaxmt.cli.output import print_json, print_table

if TYPE_CHECKING:
    from pydantic import JsonValue

    from jaxmt.reports.listing import Listed

MOST_CHARACTERS = 120
SORT_HELP = "A metric, valid_METRIC, valid_loss, a config key, state, progress or modified."


def runs(
    folder: Annotated[str, Argument(metavar="FOLDER", help="The folder to search.")] = ".",
    sort: Annotated[str | None, option("KEY", SORT_HELP)] = None,
    as_json: options.Json = False,
) -> None:
    """List the runs and studies below a folder, with their state, scores and settings."""
    entries = jaxmt.list_runs(folder, sort)
    if as_json:
        print_json([asdict(entry) for entry in entries])
    elif entries:
        _print_entries(entries)
    else:
        print(f"There is no run or study in {folder}.", file=sys.stderr)


def _print_entries(entries: list[Listed]) -> None:
    from jaxmt.reports.cells import one_line

    usual = _usual_settings(entries)
    columns: dict[str, list[str]] = {
        "Path": [one_line(entry.path) for entry in entries],
        "State": [entry.state for entry in entries],
        "Progress": [_describe_progress(entry) for entry in entries],
        **_score_columns(entries),
        "Settings": [_describe_entry(entry, usual) for entry in entries],
    }
    print_table({heading: cells for heading, cells in columns.items() if any(cells)})
    if usual:
        print(f"\nWhere a run shows no other: {_describe_settings(usual)}")
    for entry in entries:
        if entry.error:
            print(f"{entry.path}: {entry.error}", file=sys.stderr)


def _describe_progress(entry: Listed) -> str:
    if not entry.total:
        return ""
    unit = " jobs" if entry.kind == "study" else ""
    return f"{entry.done:,}/{entry.total:,}{unit}"


def _score_columns(entries: list[Listed]) -> dict[str, list[str]]:
    """Return a column for each metric's test score, and then for each best validation."""
    from jaxmt.evaluation.registry import format_score, label_of
    from jaxmt.reports.listing import VALID

    keys = dict.fromkeys(key for entry in entries for key in entry.scores)
    columns = {}
    for key in sorted(keys, key=lambda key: key.startswith(VALID)):
        name = key.removeprefix(VALID)
        heading = label_of(name) if name == key else f"Valid {label_of(name)}"
        scores = [entry.scores.get(key) for entry in entries]
        columns[heading] = ["" if score is None else format_score(name, score) for score in scores]
    return columns


def _usual_settings(entries: list[Listed]) -> dict[str, JsonValue]:
    """Return the values that most runs have, which are then said once and not in each row."""
    all_settings = [entry.settings for entry in entries if entry.settings]
    counts: Counter[tuple[str, str]] = Counter()
    usual = {}
    for settings in all_settings:
        for key, value in settings.items():
            counts[key, repr(value)] += 1
            if counts[key, repr(value)] > len(all_settings) / 2:
                usual[key] = value
    return usual


def _describe_entry(entry: Listed, usual: dict[str, JsonValue]) -> str:
    if entry.best_variant is not None:
        return f"best mean: {' '.join(entry.best_variant.split())}"
    settings = entry.settings.items()
    return _describe_settings({key: x for key, x in settings if (key, x) not in usual.items()})


def _describe_settings(settings: dict[str, JsonValue]) -> str:
    """Write settings on one line, with long values such as a list of sources cut short."""
    from jaxmt.reports.cells import format_value

    parts = []
    for key, value in settings.items():
        text = format_value(value)
        if isinstance(value, list | dict):
            text = text.replace('"', "")
        if len(text) > MOST_CHARACTERS:
            text = text[:MOST_CHARACTERS] + "…"
        parts.append(f"{key}: {' '.join(text.split())}")
    return "; ".join(parts)
