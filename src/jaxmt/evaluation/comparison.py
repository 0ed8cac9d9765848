"""Comparing systems."""

from typing import NotRequired, TypedDict

from jaxmt.evaluation.metrics import MetricScores


class SystemScores(TypedDict):
    name: str
    bleu: float
    chrf: float
    as_given: NotRequired[MetricScores]
    interval: NotRequired[list[float] | None]
    p_value: NotRequired[float]
    p_corrected: NotRequired[float]
    chrf_interval: NotRequired[list[float] | None]
    chrf_p_value: NotRequired[float]
    chrf_p_corrected: NotRequired[float]


class Comparison(TypedDict):
    systems: list[SystemScores]
    signature: str
    chrf_signature: str
