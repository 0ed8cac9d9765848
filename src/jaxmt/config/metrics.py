"""Defines the values of the keys that name metrics. `evaluation/` looks the names up."""

import re
from typing import Annotated

from pydantic import AfterValidator

METRIC_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_+-]{0,63}")
"""Matches a name that is safe as a key in JSON, in a dotted key, and in `best-NAME`."""


def _require_metric_name(name: str) -> str:
    if not METRIC_NAME.fullmatch(name):
        raise ValueError("give a metric's name, such as chrf++")
    return name


MetricName = Annotated[str, AfterValidator(_require_metric_name)]
