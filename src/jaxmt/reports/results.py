"""Look-ups in a study's results, which the tables, the plots and the text share."""

from typing import Any, TypeAlias

from jaxmt.errors import JaxmtError, suggest

StudyRecord: TypeAlias = dict[str, Any]
"""This is the content of a study's results.json or examples.json, or any object inside it."""

MEASURE_LABELS = {
    "bleu": "BLEU",
    "chrf": "chrF",
    "perplexity": "Perplexity",
    "character_perplexity": "Per character",
}


def baseline_variant(results: StudyRecord) -> StudyRecord:
    """Return the variant that the others are compared with."""
    variants = {variant["name"]: variant for variant in results["variants"]}
    return variants[results["baseline"]]


def tuned_variants(results: StudyRecord) -> list[StudyRecord]:
    """Return the variants that have tuning trials."""
    return [variant for variant in results["variants"] if "tuning" in variant]


def finished_runs(results: StudyRecord) -> list[StudyRecord]:
    """Return the runs that have scores, without those that failed or repeat another."""
    return [run for run in results["runs"] if run["status"] == "done"]


def is_compared_on_subset(results: StudyRecord, variant: StudyRecord) -> bool:
    """Return whether a variant's test against the baseline leaves out some test sentences.

    It leaves out those that one of the two had seen before the test.
    """
    total = results["test_sentences"]
    return variant.get("compared_on", total) < total


def find_pair(results: StudyRecord, first: str, second: str) -> StudyRecord:
    """Return the second variant minus the first, corrected for comparing all pairs.

    The record holds `variants`, `sentences`, and `differences` by measure.
    """
    names = [variant["name"] for variant in results["variants"]]
    for name in first, second:
        if name not in names:
            raise JaxmtError(f"'{name}' is not a variant. {suggest(name, names)}")
    for pair in results["pairs"]:
        if list(pair["variants"]) == [first, second]:
            return pair
        if list(pair["variants"]) == [second, first]:
            differences = {key: _negate(value) for key, value in pair["differences"].items()}
            return {**pair, "variants": [first, second], "differences": differences}
    raise JaxmtError(
        f"These results don't compare '{second}' with '{first}'. "
        f"Run the study with `baseline: {first}`."
    )


def _negate(comparison: StudyRecord) -> StudyRecord:
    """Return a difference and its interval with the two variants swapped."""
    return {
        **comparison,
        "difference": -comparison["difference"],
        "low": _negate_bound(comparison["high"]),
        "high": _negate_bound(comparison["low"]),
    }


def _negate_bound(bound: float | None) -> float | None:
    # None means that there is no interval, and 0 must not become -0.
    return -bound if bound else bound
