"""Converts an earlier results.json, and tests each of its differences again by today's rule."""

import math
from dataclasses import asdict

import numpy as np
from scipy import optimize, stats

from jaxmt.errors import Diverged
from jaxmt.evaluation.groups import WIDEST_GAP, has_diverged, seed_samples, tested
from jaxmt.evaluation.significance import RESAMPLES
from jaxmt.evaluation.variance import LEVEL, POWER
from jaxmt.migration.run_files import Json
from jaxmt.migration.study_folders import upgraded_error

RESULTS_FORMAT = 3


def upgraded_results(results: Json) -> Json:
    """Return the results in today's format. It needs no translation, since an interval shows its variance."""
    if results["jaxmt_results"] >= RESULTS_FORMAT:
        return results
    unstated_in_format_1 = {"scored_on": "test", "length_unit": "words", "baseline_settings": {}}
    results = {
        **unstated_in_format_1,
        "pairs": [],
        "tests": {},
        **results,
        "jaxmt_results": RESULTS_FORMAT,
    }
    for run in results["runs"]:
        if run["status"] == "done" and has_diverged(run["perplexity"]):
            run["diverged"] = True
        if run["status"] == "failed" and upgraded_error(run.get("error", "")).startswith(
            Diverged.MARK
        ):
            run["diverged"] = True
    for variant in results["variants"]:
        diverged = sum(
            "diverged" in run for run in results["runs"] if run["variant"] == variant["name"]
        )
        if diverged:
            variant["diverged"] = diverged
    for view in results, *results["tests"].values():
        _test_again(results, view)
    return results


def _test_again(results: Json, view: Json) -> None:
    """Replace the differences on one test set."""
    names = [variant["name"] for variant in results["variants"]]
    diverged = {variant["name"] for variant in results["variants"] if "diverged" in variant}
    runs: dict[str, list[Json]] = {name: [] for name in names}
    for run, scores in zip(results["runs"], view["runs"], strict=True):
        if run["status"] == "done":
            runs[run["variant"]].append({**run, **scores})
    sets = 1 + len(results["tests"])

    def again(differences: Json, pair: list[str], sentences: int, comparisons: int) -> Json:
        if diverged.intersection(pair):
            return {}
        groups = [runs[name] for name in pair]
        return {
            measure: _difference(old, measure, groups, sentences, comparisons, sets)
            for measure, old in differences.items()
        }

    for name, variant in zip(names, view["variants"], strict=True):
        sentences = variant.get("compared_on", view["test_sentences"])
        pair = [results["baseline"], name]
        variant["versus_baseline"] = again(
            variant["versus_baseline"], pair, sentences, len(names) - 1
        )
        if diverged.intersection(pair):
            variant.pop("compared_on", None)
    all_pairs = math.comb(sum(map(bool, runs.values())), 2)
    for each in view["pairs"]:
        each["differences"] = again(
            each["differences"], each["variants"], each["sentences"], all_pairs
        )
    view["pairs"] = [each for each in view["pairs"] if not diverged.intersection(each["variants"])]


def _difference(
    old: Json, measure: str, groups: list[list[Json]], sentences: int, comparisons: int, sets: int
) -> Json:
    if old["low"] is None:
        return old
    weights = [{run["params_sha256"] for run in group} for group in groups]
    shared = weights[0] & weights[1]
    scores = [
        np.array([run[measure] for run in group if not shared or run["params_sha256"] in shared])
        for group in groups
    ]
    sides = seed_samples(
        scores[0], scores[1], paired=bool(shared) and len(scores[0]) == len(scores[1])
    )
    seed_variance = sum(side.var(ddof=1) / len(side) for side in sides if len(side) > 1)
    test_set_variance = float(max(_total_variance(old, comparisons) - seed_variance, 0))
    widest = WIDEST_GAP if measure in ("bleu", "chrf") else math.inf
    freedom = min(RESAMPLES, sentences) - 1
    return asdict(
        tested(old["difference"], sides, test_set_variance, freedom, comparisons * sets, widest)
    )


def _total_variance(old: Json, comparisons: int) -> float:
    """Recover the variance behind an interval of Student's t, whose degrees of freedom weren't stored.

    The margin and the detectable difference are two quantiles of that t, so their ratio gives those.
    """
    margin = max(old["high"] - old["difference"], old["difference"] - old["low"])
    rest = old["smallest_detectable"] - margin
    if (
        rest <= 0 or old["smallest_detectable"] == WIDEST_GAP
    ):  # no variance, or so much from seeds that it was cut off
        return 0.0
    tail = LEVEL / comparisons / 2

    def misfit(log_freedom: float) -> float:
        t = stats.t(math.exp(log_freedom))
        return float(abs(math.log(t.isf(tail) / t.ppf(POWER) / (margin / rest))))

    best = optimize.minimize_scalar(
        misfit, bounds=(0, math.log(2 * RESAMPLES)), options={"xatol": 1e-9}
    )
    return float(margin / stats.t.isf(tail, math.exp(best.x))) ** 2
