"""The command that compares systems' outputs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

import jaxmt
from jaxmt.cli import options
from jaxmt.cli.options import option, parse_encodings
from jaxmt.cli.output import print_empty_references, print_json, print_table

if TYPE_CHECKING:
    from jaxmt.evaluation.comparison import Comparison


def compare(
    systems: Annotated[
        list[str],
        Argument(
            metavar="SYSTEM", help="Two or more files of translations or runs, the baseline first."
        ),
    ],
    reference: options.OptionalReferences = None,
    metric: options.Metrics = None,
    source: Annotated[
        str | None, option("FILE", "The sources, for runs to translate and for metrics to read.")
    ] = None,
    test: Annotated[
        str | None, option("NAME", "Compare runs on this set of data.tests. By default data.test.")
    ] = None,
    to: options.To = None,
    from_: options.From = None,
    tokenize: options.Tokenize = None,
    encoding: options.Encoding = None,
    as_json: options.Json = False,
) -> None:
    """Score systems' outputs, and test each against the first."""
    comparison = jaxmt.compare(
        reference,
        systems,
        tokenize or "auto",
        parse_encodings(encoding),
        metrics=metric,
        source=source,
        test=test,
        to=to,
        from_=from_,
    )
    if as_json:
        print_json(comparison)
        return
    for name in comparison["metrics"]:
        _print_metric(comparison, name)
    print_empty_references(comparison)
    print(
        "This test covers the choice of test sentences, not of seeds. For that, use `jaxmt study`."
    )


def _print_metric(comparison: Comparison, name: str) -> None:
    """Print the systems' scores and tests by one metric, and then its signature."""
    from jaxmt.evaluation.registry import find_metric, format_score
    from jaxmt.evaluation.scores import signature_key

    metric = find_metric(name)
    systems: list[Mapping[str, Any]] = list(comparison["systems"])
    baseline, *others = systems
    columns = {
        "System": [system["name"] for system in systems],
        metric.label: [format_score(name, system[name]) for system in systems],
    }
    if any(name in system.get("as_given", {}) for system in systems):
        as_given = [system.get("as_given", system)[name] for system in systems]
        columns[f"{metric.label} as given"] = [format_score(name, value) for value in as_given]
    differences = [_format_difference(name, system, baseline) for system in others]
    columns[f"Δ {metric.label} [95% CI]"] = ["", *differences]
    for heading, key in {"p": "p_value", "p, corrected": "p_corrected"}.items():
        columns[heading] = ["", *(f"{system[f'{name}_{key}']:.4f}" for system in others)]
    print_table(columns)

    if "by_direction" in baseline:
        columns = {"By direction": [system["name"] for system in systems]}
        for direction in baseline["by_direction"]:
            values = [system["by_direction"][direction][name] for system in systems]
            columns[direction] = [format_score(name, value) for value in values]
        print_table(columns)

    remark = "" if metric.higher_is_better else " (lower is better)"
    print(f"{metric.label}{remark}: {comparison.get(signature_key(name))}\n")


def _format_difference(name: str, system: Mapping[str, Any], baseline: Mapping[str, Any]) -> str:
    from jaxmt.evaluation.registry import format_score

    interval = "too little data"
    if system[f"{name}_interval"]:
        bounds = [format_score(name, bound, signed=True) for bound in system[f"{name}_interval"]]
        interval = ", ".join(bounds)
    return f"{format_score(name, system[name] - baseline[name], signed=True)} [{interval}]"
