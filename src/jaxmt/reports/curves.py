"""The lines that a study's figures show: each variant's mean over its seeds, with their range."""

import json
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from jaxmt.reports.tables import Cell, Table, amount
from jaxmt.studies.stored import Record

LISTED_POINTS = 6
_DEFINING = {
    "loss": ("train.label_smoothing", "train.loss", "data.train", "data.subword_sampling"),
    "valid_bleu": ("data.valid",),
}


class Curve(NamedTuple):
    name: str
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    definition: Hashable = None
    """Only curves with the same one measure the same thing."""


def learning(results: Record, key: str, axis: str) -> list[Curve]:
    """`key` against tokens or seconds, as far as all of a variant's seeds went."""
    curves = []
    for variant in results["variants"]:
        runs = [
            run
            for run in results["runs"]
            if run["variant"] == variant["name"] and run["status"] == "done"
        ]
        runs = [
            run for run in runs if "diverged" not in run
        ]  # their losses would flatten every other curve
        if points := min((len(run["curves"][key]["value"]) for run in runs), default=0):
            first = min((run["curves"][key] for run in runs), key=lambda curve: curve["tokens"][-1])
            own = [run["curves"][key] for run in runs]
            if {len(curve["value"]) for curve in own} == {points}:
                x, y = (np.array([curve[column] for curve in own]) for column in (axis, "value"))
            else:  # some stopped early
                x, y = (
                    np.array(
                        [
                            np.interp(first["tokens"], curve["tokens"], curve[column])
                            for curve in own
                        ]
                    )
                    for column in (axis, "value")
                )
            changes = {
                name: value
                for name, value in variant["changes"].items()
                if name.startswith(_DEFINING[key])
            }
            # A part of the user's may add a loss of its own.
            loss = (
                (runs[0]["tokenizer_sha256"], variant.get("custom_parts"))
                if key == "loss"
                else runs[0]["tokenizer_sha256"] * (axis == "tokens")
            )
            curves.append(
                Curve(
                    variant["name"],
                    x.mean(0),
                    y.mean(0),
                    y.min(0),
                    y.max(0),
                    json.dumps([changes, loss]),
                )
            )
    return curves


def by_length(results: Record) -> list[Curve]:
    curves = []
    for variant in (each for each in results["variants"] if each["runs"]):
        mean, sd = (
            np.array([band[key] or 0 for band in variant["bleu_by_length"]])
            for key in ("mean", "sd")
        )
        curves.append(Curve(variant["name"], np.arange(len(mean)), mean, mean - sd, mean + sd))
    return curves


def tuned(results: Record, key: str) -> tuple[list[Curve], list, dict[str, int]]:
    """Validation scores against one tuned key, each the best over the others; its values; and each variant's choice."""
    tunings = {
        x["name"]: x["tuning"]
        for x in results["variants"]
        if key in x.get("tuning", {"trials": [{"settings": {}}]})["trials"][0]["settings"]
    }
    values = list(
        {
            json.dumps(x["settings"][key]): x["settings"][key]
            for each in tunings.values()
            for x in each["trials"]
        }.values()
    )
    values = sorted(values) if all(type(value) in (int, float) for value in values) else values
    curves = []
    for name, tuning in tunings.items():
        measure = tuning["measure"]
        best = min if measure == "character_perplexity" else max
        scores = (
            [x[measure] for x in tuning["trials"] if x["settings"][key] == value and measure in x]
            for value in values
        )
        if points := {place: best(each) for place, each in enumerate(scores) if each}:
            y = np.array(list(points.values()))
            curves.append(Curve(name, np.array(list(points)), y, y, y, measure))
    return (
        curves,
        values,
        {name: values.index(x["chosen"][key]) for name, x in tunings.items() if x["chosen"]},
    )


def values(curves: list[Curve]) -> Table:
    """Evenly spaced points of each curve, down to its last."""
    table = {"Variant": [Cell(curve.name) for curve in curves]}
    count = min(LISTED_POINTS, max((len(curve.x) for curve in curves), default=0))
    for share in np.arange(1, count + 1) / count:
        places = ((curve, int(np.ceil(share * len(curve.x) - 1e-9)) - 1) for curve in curves)
        table[f"{share:.0%} through"] = [
            Cell(f"{curve.mean[i]:.2f} at {amount(curve.x[i])}") for curve, i in places
        ]
    return table
