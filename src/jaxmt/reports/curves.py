"""The lines that a study's figures show: each variant's mean over its seeds, with their range."""

import json
from typing import NamedTuple

import numpy as np
from pydantic import JsonValue

from jaxmt.reports.results import StudyRecord, finished_runs, tuned_variants

# A variant that changes one of these settings changes what the curve measures.
_DEFINING_SETTINGS = {
    "loss": ("train.label_smoothing", "train.loss", "data.train", "data.subword_sampling"),
    "valid_bleu": ("data.valid",),
}


class Curve(NamedTuple):
    """A curve is one variant's line, with a band from `low` to `high` around it."""

    name: str
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    definition: str = ""
    """Two curves measure the same thing only if their definitions are equal."""


class TuningCurves(NamedTuple):
    """These are the validation scores against one tuned setting."""

    curves: list[Curve]
    """Each curve's `x` holds indices into `values`, and its definition names its measure."""
    values: list[JsonValue]
    """These are the setting's values that any variant tried."""
    chosen: dict[str, int]
    """This maps a variant's name to the index of the value that it chose."""


def learning_curves(results: StudyRecord, measure: str, axis: str) -> list[Curve]:
    """Return each variant's "loss" or "valid_bleu" against "tokens" or "seconds".

    A curve goes as far as all of the variant's seeds went.
    """
    # The losses of a run that diverged would flatten every other curve.
    usable_runs = [run for run in finished_runs(results) if "diverged" not in run]
    curves = []
    for variant in results["variants"]:
        runs = [run for run in usable_runs if run["variant"] == variant["name"]]
        histories = [run["curves"][measure] for run in runs]
        if not histories or not all(history["value"] for history in histories):
            continue
        x = _stack_seeds(histories, axis)
        y = _stack_seeds(histories, "value")
        curve = Curve(
            name=variant["name"],
            x=x.mean(axis=0),
            mean=y.mean(axis=0),
            low=y.min(axis=0),
            high=y.max(axis=0),
            definition=_definition(variant, runs[0], measure, axis),
        )
        curves.append(curve)
    return curves


def _stack_seeds(histories: list[StudyRecord], column: str) -> np.ndarray:
    """Return one column of every seed's history, as [seed, point].

    If some seeds stopped early, all are interpolated at the points of the one that stopped first.
    """
    lengths = {len(history["value"]) for history in histories}
    if len(lengths) == 1:
        return np.array([history[column] for history in histories])
    shortest = min(histories, key=lambda history: history["tokens"][-1])
    tokens = shortest["tokens"]
    return np.array([np.interp(tokens, each["tokens"], each[column]) for each in histories])


def _definition(variant: StudyRecord, run: StudyRecord, measure: str, axis: str) -> str:
    """Return a text that is equal for two variants if their curves can share a panel."""
    prefixes = _DEFINING_SETTINGS[measure]
    changes = {key: value for key, value in variant["changes"].items() if key.startswith(prefixes)}
    definition = {"changes": changes}
    if measure == "loss" or axis == "tokens":
        definition["tokenizer"] = run["tokenizer_sha256"]
    if measure == "loss":
        # A custom part may add an auxiliary loss.
        definition["custom_parts"] = variant.get("custom_parts", [])
    return json.dumps(definition)


def length_curves(results: StudyRecord) -> list[Curve]:
    """Return each variant's BLEU by source length, with a band of one standard deviation."""
    curves = []
    for variant in results["variants"]:
        if not variant["runs"]:
            continue
        bands = variant["bleu_by_length"]
        mean = np.array([band["mean"] or 0 for band in bands])
        sd = np.array([band["sd"] or 0 for band in bands])
        x = np.arange(len(bands))
        curves.append(Curve(variant["name"], x, mean, low=mean - sd, high=mean + sd))
    return curves


def tuned_keys(variants: list[StudyRecord]) -> list[str]:
    """Return the config keys that any of these tuned variants varies, in order of first use."""
    keys: list[str] = []
    for variant in variants:
        keys.extend(variant["tuning"]["trials"][0]["settings"])
    return list(dict.fromkeys(keys))


def tuning_curves(results: StudyRecord, key: str) -> TuningCurves:
    """Return validation scores against one tuned key, each the best over the other tuned keys."""
    variants = [variant for variant in tuned_variants(results) if key in tuned_keys([variant])]
    values = _values_tried(variants, key)
    curves = []
    chosen = {}
    for variant in variants:
        name = variant["name"]
        tuning = variant["tuning"]
        scores = _best_scores(tuning, key, values)
        if scores:
            x = np.array(list(scores))
            y = np.array(list(scores.values()))
            curves.append(Curve(name, x, mean=y, low=y, high=y, definition=tuning["measure"]))
        if tuning["chosen"]:
            chosen[name] = values.index(tuning["chosen"][key])
    return TuningCurves(curves, values, chosen)


def _values_tried(variants: list[StudyRecord], key: str) -> list[JsonValue]:
    """Return each value of a tuned key once: sorted if all are numbers, or else as first tried."""
    by_text = {}  # Lists and mappings can't be keys, but their JSON can.
    for variant in variants:
        for trial in variant["tuning"]["trials"]:
            value = trial["settings"][key]
            by_text[json.dumps(value)] = value
    values = list(by_text.values())
    if all(type(value) in (int, float) for value in values):
        values.sort()
    return values


def _best_scores(tuning: StudyRecord, key: str, values: list[JsonValue]) -> dict[int, float]:
    """Return the best trial's score by the index of each value that has a scored trial."""
    measure = tuning["measure"]
    best = min if measure == "character_perplexity" else max
    scored = [trial for trial in tuning["trials"] if measure in trial]
    best_scores = {}
    for index, value in enumerate(values):
        scores = [trial[measure] for trial in scored if trial["settings"][key] == value]
        if scores:
            best_scores[index] = best(scores)
    return best_scores
