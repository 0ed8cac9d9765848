"""Converts an earlier results.json, and tests each of its differences again by today's rule."""

import math
from dataclasses import asdict

import numpy as np
from scipy import optimize, stats

from jaxmt.errors import Diverged
from jaxmt.evaluation.groups import WIDEST_GAP, assess_difference, has_diverged, seed_samples
from jaxmt.evaluation.significance import RESAMPLES
from jaxmt.evaluation.variance import LEVEL, POWER
from jaxmt.migration.run_files import Json
from jaxmt.migration.study_errors import upgraded_error

RESULTS_FORMAT = 3


def retested_results(results: Json) -> Json:
    """Return the results in today's format.

    Nothing is translated again, because each stored interval reveals its variance.
    """
    if results["jaxmt_results"] >= RESULTS_FORMAT:
        return results
    missing_in_format_1 = {
        "scored_on": "test",
        "length_unit": "words",
        "baseline_settings": {},
        "pairs": [],
        "tests": {},
    }
    results = {**missing_in_format_1, **results, "jaxmt_results": RESULTS_FORMAT}
    _mark_diverged(results)
    # The scores on the main test set lie at the top level.
    for test_set in [results, *results["tests"].values()]:
        _retest_differences(results, test_set)
    return results


def _mark_diverged(results: Json) -> None:
    """Mark the runs that diverged, and count them for each variant."""
    for run in results["runs"]:
        if _run_has_diverged(run):
            run["diverged"] = True
    for variant in results["variants"]:
        runs = [run for run in results["runs"] if run["variant"] == variant["name"]]
        count = sum("diverged" in run for run in runs)
        if count:
            variant["diverged"] = count


def _run_has_diverged(run: Json) -> bool:
    if run["status"] == "done":
        return has_diverged(run["perplexity"])
    if run["status"] == "failed":
        return upgraded_error(run.get("error", "")).startswith(Diverged.MARK)
    return False


def _retest_differences(results: Json, test_set: Json) -> None:
    """Replace the differences on one test set. A variant with a diverged run gets none."""
    names = [variant["name"] for variant in results["variants"]]
    diverged = {variant["name"] for variant in results["variants"] if "diverged" in variant}
    test_set_count = 1 + len(results["tests"])
    done_runs: dict[str, list[Json]] = {name: [] for name in names}
    for run, scores in zip(results["runs"], test_set["runs"], strict=True):
        if run["status"] == "done":
            done_runs[run["variant"]].append({**run, **scores})

    def retested(differences: Json, pair: list[str], sentences: int, comparisons: int) -> Json:
        groups = [done_runs[name] for name in pair]
        return {
            measure: _retest(old, measure, groups, sentences, comparisons, test_set_count)
            for measure, old in differences.items()
        }

    for name, variant in zip(names, test_set["variants"], strict=True):
        pair = [results["baseline"], name]
        if diverged.intersection(pair):
            variant["versus_baseline"] = {}
            variant.pop("compared_on", None)
        else:
            sentences = variant.get("compared_on", test_set["test_sentences"])
            old = variant["versus_baseline"]
            variant["versus_baseline"] = retested(old, pair, sentences, len(names) - 1)

    variants_with_runs = sum(1 for runs in done_runs.values() if runs)
    pair_count = math.comb(variants_with_runs, 2)
    test_set["pairs"] = [row for row in test_set["pairs"] if diverged.isdisjoint(row["variants"])]
    for row in test_set["pairs"]:
        old = row["differences"]
        row["differences"] = retested(old, row["variants"], row["sentences"], pair_count)


def _retest(
    old: Json,
    measure: str,
    groups: list[list[Json]],
    sentences: int,
    comparisons: int,
    test_set_count: int,
) -> Json:
    """Test one stored difference by today's rule.

    Args:
        old: The difference and its interval, as they were stored.
        measure: The score that it is a difference of.
        groups: The finished runs of each of the two variants.
        sentences: The number of sentences that they were compared on.
        comparisons: The number of comparisons that the stored interval was corrected for.
        test_set_count: The number of test sets, which today's rule also corrects for.
    """
    if old["low"] is None:
        return old
    # Runs that share their weights differ only in decoding, so those are compared in pairs.
    first_weights = {run["params_sha256"] for run in groups[0]}
    shared_weights = first_weights.intersection(run["params_sha256"] for run in groups[1])
    first = _scores_of(groups[0], measure, shared_weights)
    second = _scores_of(groups[1], measure, shared_weights)
    is_paired = bool(shared_weights) and len(first) == len(second)
    samples = seed_samples(first, second, paired=is_paired)

    seed_variance = sum(sample.var(ddof=1) / len(sample) for sample in samples if len(sample) > 1)
    test_set_variance = float(max(_total_variance(old, comparisons) - seed_variance, 0))
    widest = WIDEST_GAP if measure in ("bleu", "chrf") else math.inf
    freedom = min(RESAMPLES, sentences) - 1
    difference = assess_difference(
        old["difference"], samples, test_set_variance, freedom, comparisons * test_set_count, widest
    )
    return asdict(difference)


def _scores_of(runs: list[Json], measure: str, shared_weights: set[str]) -> np.ndarray:
    """Return the runs' scores. If any weights are shared, only the runs with those count."""
    if shared_weights:
        runs = [run for run in runs if run["params_sha256"] in shared_weights]
    return np.array([run[measure] for run in runs])


def _total_variance(old: Json, comparisons: int) -> float:
    """Recover the variance behind a stored interval of Student's t.

    Its degrees of freedom weren't stored. But the interval's margin is one quantile of that t, and
    the smallest detectable difference adds another. The ratio of the two gives the degrees.
    """
    margin = max(old["high"] - old["difference"], old["difference"] - old["low"])
    power_margin = old["smallest_detectable"] - margin
    # There is no variance, or so much from the seeds that the stored figure was capped.
    if power_margin <= 0 or old["smallest_detectable"] == WIDEST_GAP:
        return 0.0
    tail = LEVEL / comparisons / 2

    def ratio_error(log_freedom: float) -> float:
        distribution = stats.t(math.exp(log_freedom))
        ratio = distribution.isf(tail) / distribution.ppf(POWER)
        return float(abs(math.log(ratio / (margin / power_margin))))

    bounds = (0, math.log(2 * RESAMPLES))
    best = optimize.minimize_scalar(ratio_error, bounds=bounds, options={"xatol": 1e-9})
    standard_error = margin / stats.t.isf(tail, math.exp(best.x))
    return float(standard_error) ** 2
