"""The lines that a study's figures show: each variant's mean over its seeds, with their range."""

import json
from collections.abc import Callable
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np
from pydantic import JsonValue

from jaxmt.reports.pipelines import describe_pipeline
from jaxmt.reports.view import View, runs_of
from jaxmt.studies.results import Curve as History
from jaxmt.studies.results import StudyResults, Training, Tuning, VariantResult

Axis = Literal["tokens", "seconds"]

# A variant that changes one of these settings changes what the curve measures.
_LOSS_SETTINGS = ("train.label_smoothing", "train.loss", "data.train", "data.subword_sampling")
_VALIDATION_SETTINGS = ("data.valid",)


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


def validated_metric(view: View) -> str:
    """Return the study's measure if validation computed it, or else the first that it did."""
    logged = {key for run in view.study.runs if run.training for key in run.training.curves}
    return next((name for name in view.metrics if f"valid_{name}" in logged), view.measure)


def learning_curves(study: StudyResults, key: str, axis: Axis) -> list[Curve]:
    """Return each variant's `loss` or `valid_NAME` against tokens or seconds.

    A curve goes as far as all of the variant's seeds went.
    """
    curves = []
    for variant in study.variants:
        # The losses of a run that diverged would flatten every other curve.
        runs = [run for run in runs_of(study, variant) if not run.diverged]
        trainings = [run.training for run in runs if run.training and key in run.training.curves]
        histories = [training.curves[key] for training in trainings]
        if not histories or not all(history.value for history in histories):
            continue
        x = _stack_seeds(histories, attrgetter(axis))
        y = _stack_seeds(histories, attrgetter("value"))
        curve = Curve(
            name=variant.name,
            x=x.mean(axis=0),
            mean=y.mean(axis=0),
            low=y.min(axis=0),
            high=y.max(axis=0),
            definition=_definition(variant, trainings[0], key, axis),
        )
        curves.append(curve)
    return curves


def _stack_seeds(histories: list[History], read: Callable[[History], list[float]]) -> np.ndarray:
    """Return one column of every seed's history, as [seed, point].

    If some seeds stopped early, all are interpolated at the points of the one that stopped first.
    """
    lengths = {len(history.value) for history in histories}
    if len(lengths) == 1:
        return np.array([read(history) for history in histories])
    shortest = min(histories, key=lambda history: history.tokens[-1])
    return np.array([np.interp(shortest.tokens, each.tokens, read(each)) for each in histories])


def _definition(variant: VariantResult, training: Training, key: str, axis: Axis) -> str:
    """Return a text that is equal for two variants if their curves can share a panel."""
    is_loss = key == "loss"
    prefixes = _LOSS_SETTINGS if is_loss else _VALIDATION_SETTINGS
    changes = {name: value for name, value in variant.changes.items() if name.startswith(prefixes)}
    definition: dict[str, object] = {"changes": changes}
    if is_loss or axis == "tokens":
        definition["tokenizer"] = training.tokenizer_sha256
    if is_loss:
        # A custom part may add an auxiliary loss, and a teacher's text is easier to fit.
        definition["custom_parts"] = variant.custom_parts
        definition["pipeline"] = describe_pipeline(variant)
    return json.dumps(definition)


def length_curves(view: View) -> list[Curve]:
    """Return each variant's score by source length, with a band of one standard deviation."""
    curves = []
    for variant in view.variants:
        bands = view.scores_of(variant).by_length
        if not bands:
            continue
        mean = np.array([band.mean for band in bands])
        sd = np.array([band.sd or 0 for band in bands])
        x = np.arange(len(bands))
        curves.append(Curve(variant.name, x, mean, low=mean - sd, high=mean + sd))
    return curves


def _tunings(study: StudyResults) -> dict[str, Tuning]:
    """Return the tuning of each variant and auxiliary model that has one, by its name."""
    return {each.name: each.tuning for each in [*study.variants, *study.auxiliary] if each.tuning}


def tuned_keys(study: StudyResults) -> list[str]:
    """Return the config keys that are tuned, in order of first use."""
    keys: list[str] = []
    for tuning in _tunings(study).values():
        keys.extend(tuning.trials[0].settings)
    return list(dict.fromkeys(keys))


def tuning_curves(view: View, key: str) -> TuningCurves:
    """Return validation scores against one tuned key, each the best over the other tuned keys."""
    tunings = {
        name: tuning
        for name, tuning in _tunings(view.study).items()
        if key in tuning.trials[0].settings
    }
    values = _values_tried(list(tunings.values()), key)
    curves = []
    chosen = {}
    for name, tuning in tunings.items():
        scores = _best_scores(view, tuning, key, values)
        if scores:
            x = np.array(list(scores))
            y = np.array(list(scores.values()))
            curves.append(Curve(name, x, mean=y, low=y, high=y, definition=tuning.measure))
        if tuning.chosen:
            chosen[name] = values.index(tuning.chosen[key])
    return TuningCurves(curves, values, chosen)


def _values_tried(tunings: list[Tuning], key: str) -> list[JsonValue]:
    values = [trial.settings[key] for tuning in tunings for trial in tuning.trials]
    return distinct_values(values)


def is_number(value: object) -> bool:
    """Return whether a setting's value is a number. True and false are not."""
    return type(value) in (int, float)


def distinct_values(values: list[JsonValue]) -> list[JsonValue]:
    """Return each value once: the numbers in rising order, and then the others as they came."""
    by_text = {json.dumps(value): value for value in values}  # A list can't be a key itself.
    numbers = [value for value in by_text.values() if is_number(value)]
    others = [value for value in by_text.values() if not is_number(value)]
    return sorted(numbers, key=float) + others  # type: ignore[arg-type]


def _best_scores(view: View, tuning: Tuning, key: str, values: list[JsonValue]) -> dict[int, float]:
    """Return the best trial's score by the index of each value that has a scored trial."""
    measure = tuning.measure
    scored = [trial for trial in tuning.trials if measure in trial.scores]
    best_scores = {}
    for index, value in enumerate(values):
        scores = [trial.scores[measure] for trial in scored if trial.settings[key] == value]
        if scores:
            best_scores[index] = max(scores, key=lambda score: view.merit(score, measure))
    return best_scores
