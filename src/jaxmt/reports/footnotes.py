"""The text below a study's table: what could mislead, and how the numbers were made."""

import json
import statistics
from collections.abc import Iterator

from jaxmt.evaluation.significance import FEWEST_SENTENCES
from jaxmt.reports.findings import is_same_experiment, join_names
from jaxmt.reports.pipelines import is_ensemble
from jaxmt.reports.view import View, runs_of
from jaxmt.studies.results import Comparison, RunResult, RunScores, StudyResults, VariantResult


def caveats(view: View) -> list[str]:
    """Return the warnings that a reader needs. Every form of the table for people shows them."""
    study = view.study
    lines = [*_overlap_caveats(view), *_statistics_caveats(view)]
    for variant in [*study.variants, *study.auxiliary]:
        lines.extend(_tuning_caveats(variant))
    for variant in study.variants:
        lines.extend(_untested_caveats(view, variant))
    lines.extend(_run_caveats(study))
    return lines


def unfinished_runs(study: StudyResults) -> list[RunResult]:
    """Return the runs that have no result, starting with those of auxiliary models."""
    return [run for run in [*study.auxiliary_runs, *study.runs] if run.status != "done"]


def _baseline_tests(view: View) -> list[Comparison]:
    """Return the comparisons with the baseline, on the whole set and on single directions."""
    found = []
    for part in view, *view.directions:
        found += [part.versus_baseline(variant) for variant in part.variants]
    return [comparison for comparison in found if comparison]


def _overlap_caveats(view: View) -> Iterator[str]:
    """Say how many test sentences the variants had seen before the test."""
    yield from _seen_sentences(view)
    for part in view.directions:
        # The whole set's counts cover a direction unless it has variants of its own.
        if len(part.variants) > len(view.variants):
            yield from _seen_sentences(part)
    for variant in view.study.variants:
        if variant.parent_data_unknown:
            yield (
                f"The data behind the parent or a teacher of {variant.name} is unknown, "
                "so it may have seen more test sentences."
            )


def _seen_sentences(view: View) -> Iterator[str]:
    seen = {name: scores.seen_sentences for name, scores in view.scores.variants.items()}
    comparisons = [view.versus_baseline(variant) for variant in view.variants]
    on_subset = [each for each in comparisons if each and view.is_on_subset(each)]
    most_seen = max(seen.values(), default=0)
    if on_subset or len(set(seen.values())) > 1:
        yield _unequal_overlap(view, seen, on_subset)
    elif most_seen:
        yield (
            f"Every variant had seen {most_seen:,} of the {view.scores.sentences:,} test "
            f"sentences{_of_direction(view)}, which flatters all their scores."
        )


def _of_direction(view: View) -> str:
    return f" of {view.direction}" if view.direction else ""


def _unequal_overlap(view: View, seen: dict[str, int], on_subset: list[Comparison]) -> str:
    """Explain the mark ‡, with the number of sentences that each variant had seen."""
    named = [name for name in seen if seen[name] or name == view.study.baseline]
    seen_counts = "; ".join(f"{name} {seen[name]:,}" for name in named)
    text = (
        f"‡ The variants had seen different test sentences{_of_direction(view)}, in training, in "
        "validation or through a parent run or a teacher. "
        f"Of the {view.scores.sentences:,}: {seen_counts}. That flatters their scores, which are "
        "on all sentences. Marked differences are tested only on those that neither side had seen"
    )
    if not on_subset:
        return f"{text}."
    sizes = "; ".join(f"{each.variants[1]} {each.sentences:,}" for each in on_subset)
    return f"{text}: {sizes}."


def _statistics_caveats(view: View) -> Iterator[str]:
    """Say where the scores or their intervals show less than they seem to."""
    if view.set_name == "valid":
        yield (
            "These are validation scores, for choosing. "
            "The same sentences chose each run's checkpoint."
        )
    tests = [test for each in _baseline_tests(view) for test in each.differences.values()]
    with_interval = [test for test in tests if test.low is not None]
    if len(with_interval) < len(tests):
        yield (
            f"With fewer than {FEWEST_SENTENCES} distinct test sentences, "
            "there is no interval or p-value."
        )
    if _has_mean_of_one_seed(view) or not all(test.covers_seeds for test in with_interval):
        one_run = "With one seed"
        if any(map(is_ensemble, view.study.variants)):
            one_run += ", or one ensemble of all seeds"
        yield (
            f"† {one_run}, seed variation is unknown: "
            "these figures leave it out and can't settle a difference."
        )


def _has_mean_of_one_seed(view: View) -> bool:
    """Return whether the table of directions shows an interval that leaves out seed variation."""
    spreads = [view.spread(variant) for variant in view.variants if view.directions]
    return any(each.low is not None and each.sd is None for each in spreads if each)


def _tuning_caveats(variant: VariantResult) -> Iterator[str]:
    """Say which way to widen each tuned range whose lowest or highest value was chosen."""
    tuning = variant.tuning
    if tuning is None or tuning.chosen is None:
        return
    for key in tuning.at_edge:
        chosen = tuning.chosen[key]
        tried = [trial.settings[key] for trial in tuning.trials]
        highest = max(value for value in tried if isinstance(value, int | float))
        way = "higher" if chosen == highest else "lower"
        choice = f"{variant.name} chose {key}: {chosen}"
        yield f"{choice}, at the edge of the range tried. Widen it with {way} values."


def _untested_caveats(view: View, variant: VariantResult) -> Iterator[str]:
    """Say why a variant has no test against the baseline."""
    if variant.diverged:
        seeds = len(runs_of(view.study, variant))
        others = ", or that of the model that it needs" if variant.needs else ""
        yield (
            f"{variant.name} diverged with {variant.diverged} of {seeds} seeds, "
            f"so it is not tested. Lower its learning rate{others}."
        )
    if any(is_same_experiment(part.versus_baseline(variant)) for part in [view, *view.directions]):
        yield f"{variant.name} is the same experiment as the baseline, so there is nothing to test."


def _run_caveats(study: StudyResults) -> Iterator[str]:
    """Say how the runs differ besides their settings, and how many are missing."""
    trainings = [run.training for run in study.runs if run.training]
    if len({training.tokenizer_sha256 for training in trainings}) > 1:
        yield (
            "The variants' tokenizers differ, "
            "so perplexity compares only per character, and tokens not at all."
        )
    yield from _precision_caveats(study)
    environments = {json.dumps(training.environment, sort_keys=True) for training in trainings}
    if len(environments) > 1:
        yield (
            "The runs were made with different hardware, versions or code: "
            "see `environment` in results.json."
        )
    outdated = sum(run.earlier_search for run in study.runs)
    if outdated:
        yield (
            f"{outdated} runs were translated by an earlier release's search, and their weights "
            "are deleted. To train and translate them again, delete their seed-N.json."
        )
    total = len(study.runs)
    if len(trainings) < total:
        yield (
            f"{total - len(trainings)} of {total} runs failed, are unfinished or repeat another, "
            "and are left out."
        )


def _precision_caveats(study: StudyResults) -> Iterator[str]:
    names_by_precision: dict[str, list[str]] = {}
    for run in study.runs:
        if run.training:
            names = names_by_precision.setdefault(run.training.precision, [])
            if run.variant not in names:
                names.append(run.variant)
    if len(names_by_precision) > 1:
        ordered = sorted(names_by_precision.items(), reverse=True)
        clauses = [f"{precision} for {join_names(names)}" for precision, names in ordered]
        yield f"Precision differs: {'; '.join(clauses)}."


def notes(view: View) -> list[str]:
    """Return sentences on how the numbers were made, ending with the metrics' signatures."""
    study = view.study
    lines = [_method_note(view), *_direction_notes(view), *_pipeline_notes(view)]
    if any(variant.tuning for variant in [*study.variants, *study.auxiliary]):
        lines.append(
            f"Tuned settings were chosen on the validation set, with seed {study.seeds[0]}."
        )
    runs = [run for part in [view, *view.directions] for run in _scored_runs(part)]
    split_lines = max((run.split_lines for run in runs), default=0)
    if split_lines:
        lines.append(
            f"Up to {split_lines:,} lines were translated one sentence at a time: "
            "see decode.split_sentences."
        )
    return [*lines, *_normalisation_notes(view), *_signatures(view)]


def _scored_runs(view: View) -> list[RunScores]:
    return [run for scores in view.scores.variants.values() for run in scores.runs]


def _method_note(view: View) -> str:
    """Explain the means, and also the differences if the table has any."""
    text = f"Mean ± standard deviation over seeds, on {view.scores.sentences:,} sentences."
    descending = [name for name in view.metrics if not view.study.measures[name].higher_is_better]
    if descending:
        text += f" Lower is better in {join_names([view.label(name) for name in descending])}."
    if not any(comparison.differences for comparison in _baseline_tests(view)):
        return text
    return (
        f"{text} Differences are from the baseline, {view.study.baseline}. Bold means significant: "
        f"p < 0.05, after correcting for {view.study.comparisons} comparison(s), as the intervals "
        f"are. Detectable is the smallest true difference in {view.label()} that would be found "
        "four times in five."
    )


def _direction_notes(view: View) -> Iterator[str]:
    if not view.directions:
        return
    yield (
        f"Under each direction is its {view.label()}, as a mean over seeds. Other scores are means "
        "over the directions, and their intervals cover seeds and test sentences."
    )
    partial = [variant.name for variant in view.study.variants if variant not in view.variants]
    if partial:
        yield (
            f"Not every direction is translated by {join_names(partial)}. "
            "Such a variant has no mean, and is compared only on its own directions."
        )


def _pipeline_notes(view: View) -> Iterator[str]:
    if any(variant.total_flops != variant.flops for variant in view.study.variants):
        yield (
            "Total FLOPs add the training of a variant's teachers and parents in this study, "
            "but not the teachers' translating."
        )
    paired = [
        each.variants[1] for each in _baseline_tests(view) if each.paired and each.differences
    ]
    if paired:
        yield (
            f"Compared seed by seed, because of a run or a parent shared with the baseline: "
            f"{join_names(list(dict.fromkeys(paired)))}."
        )


def _normalisation_notes(view: View) -> Iterator[str]:
    """Give each variant's mean score against the references as they were before normalisation."""
    for measure in view.metrics:
        means = []
        for name, scores in view.scores.variants.items():
            values = [run.as_given[measure] for run in scores.runs if measure in run.as_given]
            if values:
                means.append(f"{name} {statistics.mean(values):.2f}")
        if means:
            yield (
                "The references were normalised, or empty ones left out. "
                f"{view.label(measure)} against them as given: {'; '.join(means)}."
            )
            return


def _signatures(view: View) -> Iterator[str]:
    """Give each metric's signature, and its directions if they don't all have the same one."""
    for measure in view.metrics:
        directions_by_signature: dict[str, list[str]] = {}
        for part in view.directions or [view]:
            signatures = [run.signatures.get(measure) for run in _scored_runs(part)]
            for signature in dict.fromkeys(filter(None, signatures)):
                directions_by_signature.setdefault(signature, []).append(part.direction or "")
        for signature, directions in directions_by_signature.items():
            is_shared = len(directions) == len(view.directions or [view])
            place = "" if is_shared else f" on {', '.join(directions)}"
            yield f"{view.label(measure)}{place}: {signature}"
