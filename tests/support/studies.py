"""A small study with awkward names and a variant that fails."""

import jaxmt

AWKWARD = "=_<script>alert(1)</script> $x$ & 50% | \\b"


def spec(files, **changes):
    variants = {
        "base": {},
        AWKWARD: {"train.learning_rate": 0.0005},
        "diverges": {"train.learning_rate": 1e38},
    }
    return {
        "title": "<b>Rates</b>",
        "base": str(files / "transformer.yaml"),
        "variants": variants,
        "seeds": [1, 2],
    } | changes


def finished(shared, files):
    return shared("study", lambda out: jaxmt.study(spec(files), out))


def keeps_figures(row, stored):
    """Whether a row of `Report.runs` has every single value of an earlier results.json's run."""
    values = {key: value for key, value in stored.items() if not isinstance(value, dict)}
    return {key: row.get(key) for key in values} == values
