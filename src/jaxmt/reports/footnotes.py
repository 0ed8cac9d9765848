"""The text below a study's table: what could mislead, and how the numbers were made."""

import json
import statistics
from collections.abc import Iterator

from jaxmt.evaluation.significance import FEWEST_SENTENCES
from jaxmt.reports.findings import join_names
from jaxmt.reports.results import (
    StudyRecord,
    finished_runs,
    is_compared_on_subset,
    tuned_variants,
)


def caveats(results: StudyRecord) -> list[str]:
    """Return the warnings that a reader needs. Every form of the table for people shows them."""
    lines = [*_overlap_caveats(results), *_statistics_caveats(results)]
    for variant in results["variants"]:
        lines.extend(_tuning_caveats(variant))
        lines.extend(_untested_caveats(results, variant))
    lines.extend(_run_caveats(results))
    return lines


def _overlap_caveats(results: StudyRecord) -> Iterator[str]:
    """Say how many test sentences the variants had seen before the test."""
    variants = results["variants"]
    seen = {variant["name"]: variant.get("seen_sentences", 0) for variant in variants}
    on_subset = [variant for variant in variants if is_compared_on_subset(results, variant)]
    most_seen = max(seen.values())
    if on_subset or len(set(seen.values())) > 1:
        yield _unequal_overlap(results, seen, on_subset)
    elif most_seen:
        yield (
            f"Every variant had seen {most_seen:,} of the {results['test_sentences']:,} test "
            "sentences, which flatters all their scores."
        )
    for variant in variants:
        if variant.get("parent_data_unknown"):
            yield (
                f"The data behind the parent of {variant['name']} is unknown, "
                "so it may have seen more test sentences."
            )


def _unequal_overlap(
    results: StudyRecord, seen: dict[str, int], on_subset: list[StudyRecord]
) -> str:
    """Explain the mark ‡, with the number of sentences that each variant had seen."""
    named = [name for name in seen if seen[name] or name == results["baseline"]]
    seen_counts = "; ".join(f"{name} {seen[name]:,}" for name in named)
    text = (
        "‡ The variants had seen different test sentences, in training, in validation or through "
        f"a parent run. Of the {results['test_sentences']:,}: {seen_counts}. That flatters their "
        "scores, which are on all sentences. Marked differences are tested only on those that "
        "neither side had seen"
    )
    if not on_subset:
        return f"{text}."
    sizes = "; ".join(f"{variant['name']} {variant['compared_on']:,}" for variant in on_subset)
    return f"{text}: {sizes}."


def _statistics_caveats(results: StudyRecord) -> Iterator[str]:
    """Say where the scores or their intervals show less than they seem to."""
    if results["scored_on"] == "valid":
        yield (
            "These are validation scores, for choosing. "
            "The same sentences chose each run's checkpoint."
        )
    comparisons = []
    for variant in results["variants"]:
        comparisons.extend(variant["versus_baseline"].values())
    with_interval = [comparison for comparison in comparisons if comparison["low"] is not None]
    if len(with_interval) < len(comparisons):
        yield (
            f"With fewer than {FEWEST_SENTENCES} distinct test sentences, "
            "there is no interval or p-value."
        )
    if not all(comparison["covers_seeds"] for comparison in with_interval):
        yield (
            "† With one seed, seed variation is unknown: "
            "these figures leave it out and can't settle a difference."
        )


def _tuning_caveats(variant: StudyRecord) -> Iterator[str]:
    """Say which way to widen each tuned range whose lowest or highest value was chosen."""
    tuning = variant.get("tuning", {})
    for key in tuning.get("at_edge", []):
        chosen = tuning["chosen"][key]
        highest = max(trial["settings"][key] for trial in tuning["trials"])
        direction = "higher" if chosen == highest else "lower"
        choice = f"{variant['name']} chose {key}: {chosen}"
        yield f"{choice}, at the edge of the range tried. Widen it with {direction} values."


def _untested_caveats(results: StudyRecord, variant: StudyRecord) -> Iterator[str]:
    """Say why a variant has no test against the baseline."""
    name = variant["name"]
    if "diverged" in variant:
        yield (
            f"{name} diverged with {variant['diverged']} of {len(results['seeds'])} seeds, "
            "so it is not tested. Lower its learning rate."
        )
    if variant.get("compared_on") and not variant["versus_baseline"]:
        yield f"{name} is the same experiment as the baseline, so there is nothing to test."


def _run_caveats(results: StudyRecord) -> Iterator[str]:
    """Say how the runs differ besides their settings, and how many are missing."""
    runs = finished_runs(results)
    if len({run["tokenizer_sha256"] for run in runs}) > 1:
        yield (
            "The variants' tokenizers differ, "
            "so perplexity compares only per character, and tokens not at all."
        )
    if len({run["precision"] for run in runs}) > 1:
        clauses = []
        for precision in "float32", "bfloat16":
            names = _variant_names([run for run in runs if run["precision"] == precision])
            clauses.append(f"{precision} for {join_names(names)}")
        yield f"Precision differs: {'; '.join(clauses)}."
    environments = {json.dumps(run["environment"], sort_keys=True) for run in runs}
    if len(environments) > 1:
        yield (
            "The runs were made with different hardware, versions or code: "
            "see `environment` in results.json."
        )
    outdated = sum("earlier_search" in run for run in runs)
    if outdated:
        yield (
            f"{outdated} runs were translated by an earlier release's search, and their weights "
            "are deleted. To train and translate them again, delete their seed-N.json."
        )
    total = len(results["runs"])
    if len(runs) < total:
        yield (
            f"{total - len(runs)} of {total} runs failed, are unfinished or repeat another, "
            "and are left out."
        )


def notes(results: StudyRecord) -> list[str]:
    """Return sentences on how the numbers were made, ending with sacreBLEU's signatures."""
    lines = [_method_note(results)]
    if tuned_variants(results):
        seed = results["seeds"][0]
        lines.append(f"Tuned settings were chosen on the validation set, with seed {seed}.")

    runs = finished_runs(results)
    split_lines = max((run.get("split_lines", 0) for run in runs), default=0)
    if split_lines:
        lines.append(
            f"Up to {split_lines:,} lines were translated one sentence at a time: "
            "see decode.split_sentences."
        )
    normalised = [run for run in runs if "as_given" in run]
    if normalised:
        lines.append(_normalisation_note(normalised))
    if runs:
        lines.append(f"BLEU: {runs[0]['signature']}")
        lines.append(f"chrF: {runs[0]['chrf_signature']}")
    return lines


def _method_note(results: StudyRecord) -> str:
    """Explain the means, and also the differences if the table has any."""
    means = f"Mean ± standard deviation over seeds, on {results['test_sentences']:,} sentences."
    if not any(variant["versus_baseline"] for variant in results["variants"]):
        return means
    test_sets = 1 + len(results["tests"])
    comparisons = (len(results["variants"]) - 1) * test_sets
    return (
        f"{means} Differences are from the baseline, {results['baseline']}. "
        f"Bold means significant: p < 0.05, after correcting for {comparisons} comparison(s), "
        "as the intervals are. Detectable is the smallest true difference in BLEU that would be "
        "found four times in five."
    )


def _normalisation_note(runs: list[StudyRecord]) -> str:
    """Give each variant's mean BLEU against the references as they were before normalisation."""
    means = []
    for name in _variant_names(runs):
        scores = [run["as_given"]["bleu"] for run in runs if run["variant"] == name]
        means.append(f"{name} {statistics.mean(scores):.2f}")
    return (
        "The references were normalised, as the signatures show. "
        f"BLEU against them as given: {'; '.join(means)}."
    )


def _variant_names(runs: list[StudyRecord]) -> list[str]:
    """Return the name of each of these runs' variants once, in order."""
    return list(dict.fromkeys(run["variant"] for run in runs))
