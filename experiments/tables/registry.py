"""Holds the tables by name, and reads the result files."""

import json
from pathlib import Path

EXPERIMENTS = Path(__file__).parents[1]
TABLES = {}


def table(function):
    """Register a function that returns a table's rows, under its own name."""
    TABLES[function.__name__] = function
    return function


def result(name):
    """Return the content of a result file, such as `speed/decoding`."""
    return json.loads((EXPERIMENTS / f"{name}.json").read_bytes())


def millions(count):
    return f"{count / 1e6:.1f}M"
