"""Callbacks, which add a user's measurements to the metrics at each logged step."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from pydantic import JsonValue

from jaxmt.errors import JaxmtError, brief
from jaxmt.evaluation.registry import metrics_of
from jaxmt.evaluation.scores import signature_key
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.runs.logs import MetricsRow
from jaxmt.runs.run import Run


@dataclass(frozen=True)
class Event:
    """What a callback receives at each logged step.

    Attributes:
        step: The number of updates made so far.
        params: The weights after this update. The next update reuses their memory, so copy any
            that you keep.
        metrics: This step's row of `metrics.jsonl`, without the callbacks' measurements.
        model: The model, computing in float32.
        run: The run that is training.
    """

    step: int
    params: Params
    metrics: MetricsRow
    model: Seq2Seq
    run: Run


Callback = Callable[[Event], Mapping[str, object] | None]


def validation_keys(run: Run) -> set[str]:
    """Return the keys of a run's validation rows, which callbacks may not use for other numbers."""
    metrics = metrics_of(run.config)
    names = ["loss", "perplexity", "empty_references", "by_direction"]
    names += [*metrics, *map(signature_key, metrics)]
    return {f"valid_{name}" for name in names}


def measurements(callbacks: Iterable[Callback], event: Event) -> dict[str, JsonValue]:
    """Call each callback, and return their metrics in a form that JSON can hold."""
    reserved = validation_keys(event.run) | event.metrics.keys()
    row: dict[str, JsonValue] = {}
    for callback in callbacks:
        returned = callback(event)
        if returned is None:
            continue
        if not isinstance(returned, Mapping):
            raise JaxmtError(
                f"A callback returns a dictionary of metrics, or None, not {brief(returned)}."
            )
        for name, value in returned.items():
            if not isinstance(name, str) or name in row or name in reserved:
                raise JaxmtError(
                    f"A callback returned the metric {brief(name)}, whose name is taken. "
                    "Choose another."
                )
            row[name] = _as_json(name, value)
    return row


def _as_json(name: str, value: object) -> JsonValue:
    """Convert a metric to plain Python. JSON has no infinity or NaN, so those become None."""
    if value is None or isinstance(value, str):
        return value
    array = np.asarray(value)
    if array.dtype.kind in "OcUS":  # Objects, complex numbers, text or bytes.
        raise JaxmtError(
            f"A callback returned {brief(value)} as '{name}', where a number, an array or text "
            "belongs."
        )
    if array.ndim:
        return [_as_json(name, element) for element in array]
    number = array.item()
    return number if math.isfinite(number) else None
