"""A user's own measurements, at each logged step."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxmt.errors import JaxmtError, brief
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.runs.run import Run


@dataclass(frozen=True)
class Event:
    step: int
    params: Params
    """The weights after this update. The next one reuses their memory, so copy any that you keep."""
    metrics: Mapping[str, Any]
    """This step's row so far."""
    model: Seq2Seq
    run: Run


Callback = Callable[[Event], Mapping[str, Any] | None]

VALIDATION_METRICS = frozenset(
    f"valid_{name}"
    for name in ("loss", "perplexity", "bleu", "signature", "chrf", "chrf_signature")
)
"""The names in jaxmt's validation rows, by which readers tell those rows from the others."""


def measurements(callbacks: Iterable[Callback], event: Event) -> dict[str, Any]:
    """Call each callback, and return their metrics in a form that JSON can hold."""
    taken = VALIDATION_METRICS | event.metrics.keys()
    row: dict[str, Any] = {}
    for callback in callbacks:
        returned = callback(event)
        if not isinstance(returned, Mapping | None):
            raise JaxmtError(
                f"A callback returns a dictionary of metrics, or None, not {brief(returned)}."
            )
        for key, value in (returned or {}).items():
            if not isinstance(key, str) or key in row or key in taken:
                raise JaxmtError(
                    f"A callback returned the metric {brief(key)}, whose name is taken. Choose another."
                )
            row[key] = _plain(key, value)
    return row


def _plain(key: str, value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    array = np.asarray(value)
    if array.dtype.kind in "OcUS":
        raise JaxmtError(
            f"A callback returned {brief(value)} as '{key}', where a number, an array or text belongs."
        )
    if array.ndim:
        return [_plain(key, each) for each in array]
    return array.item() if math.isfinite(array.item()) else None
