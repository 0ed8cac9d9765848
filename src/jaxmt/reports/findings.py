"""A study's answer in words: which variant won, and what would settle the rest."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxmt.evaluation.groups import Difference
from jaxmt.evaluation.significance import FEWEST_SENTENCES
from jaxmt.reports.cells import format_mean_and_sd, format_signed
from jaxmt.reports.pipelines import is_ensemble
from jaxmt.reports.view import View
from jaxmt.studies.results import PERPLEXITIES, Comparison, VariantResult

MAX_NAMED = 3


class _Gap(NamedTuple):
    """This is a variant's difference from the baseline, in the study's measure."""

    name: str
    test: Difference
    remark: str
    """This says if the test left out sentences."""


def join_names(names: Sequence[str]) -> str:
    """Join names as in "a, b and c". A long list ends with a count of the rest."""
    if len(names) > MAX_NAMED + 1:
        names = [*names[:MAX_NAMED], f"{len(names) - MAX_NAMED} more"]
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} and {names[-1]}"


def answer(view: View) -> str:
    """Say who won, how each variant compares with the baseline, and what would settle the rest."""
    baseline = view.baseline
    if baseline.diverged:
        return f"The baseline, {baseline.name}, diverged, so nothing is compared with it."
    if not baseline.runs:
        return (
            f"No run of the baseline, {baseline.name}, has finished, "
            "so nothing can be compared yet."
        )

    sentences = []
    overall = [*_describe_winner(view), *_describe_against_baseline(view)]
    if overall and view.directions:
        sentences.append(f"Mean of {len(view.directions)} directions:")
    sentences += overall
    for part in view.directions:
        on_direction = _describe_against_baseline(part)
        if on_direction:
            sentences += [f"On {part.direction}:", *on_direction]
    if not sentences:
        sentences.append(_describe_baseline_alone(view))
    diverged = [variant.name for variant in view.study.variants if variant.diverged]
    if diverged:
        sentences.append(f"{join_names(diverged)} diverged.")
    return " ".join(sentences)


def _describe_baseline_alone(view: View) -> str:
    baseline = view.baseline
    for part in view, *view.directions:
        score = format_mean_and_sd(part.spread(baseline), part.decimals())
        if score:
            place = f" on {part.direction}" if part.direction else ""
            return (
                f"{baseline.name} scores {score} {view.label()}{place}, "
                "with nothing to compare it with."
            )
    return f"The baseline, {baseline.name}, translates none of these sentences."


def _format_mean(view: View, variant: VariantResult) -> str:
    return f"{view.mean(variant):.{view.decimals()}f}"


def _describe_winner(view: View) -> list[str]:
    """Name the winner if the tests show one, or else say why there is none."""
    ranked = view.ranked_variants()
    if not ranked or not _rivals(view, ranked[0], ranked):
        return []
    for variant in ranked:
        rivals = _rivals(view, variant, ranked)
        if rivals and all(_beats(view, variant, rival) for rival in rivals):
            return [_describe_win(view, variant, rivals)]
    if any(view.is_on_subset(view.versus_baseline(variant)) for variant in ranked):
        # The order of the means is no guide, because sentences that were seen inflate them.
        return ["No variant is shown to beat all the others on unseen sentences."]
    return [_describe_tie(view, ranked)]


def _describe_win(view: View, winner: VariantResult, rivals: list[VariantResult]) -> str:
    """Say that a variant beat all its rivals, with any limit to that claim."""
    if len(rivals) == 1:
        beaten = rivals[0].name
    else:
        beaten = f"each of the other {len(rivals)}"
        if len(view.ranked_variants()) < len(view.variants):
            beaten += " that finished"
    if any(view.is_on_subset(_pair_test(view, winner, rival)) for rival in rivals):
        beaten += " on unseen sentences"
    score = f"{_format_mean(view, winner)} {view.label()}"
    return f"{winner.name} wins, with {score}: it is significantly better than {beaten}."


def _describe_tie(view: View, ranked: list[VariantResult]) -> str:
    """Name the variant with the best score, and the best rival that it does not beat."""
    best = ranked[0]
    rivals = _rivals(view, best, ranked)
    unbeaten = next(rival for rival in rivals if not _beats(view, best, rival))
    extreme = "highest" if view.study.measures[view.measure].higher_is_better else "lowest"
    leads = f"{best.name} has the {extreme} {view.label()}, {_format_mean(view, best)}"
    other = f"{unbeaten.name} ({_format_mean(view, unbeaten)})"
    if not _pair_test(view, best, unbeaten):
        return f"{leads}, but was not tested against {other}."

    # The test against the baseline is corrected for fewer comparisons, so it can pass alone.
    passes_alone = _significant_gap(view, _baseline_test(view, best, unbeaten))
    correction = " after correcting for all pairs" if passes_alone else ""
    if unbeaten is not rivals[0]:
        return f"{leads}, but can't be told apart from {other}{correction}."
    leader = f"{best.name} ({_format_mean(view, best)} {view.label()})"
    both = "The best two" if len(ranked) > 2 else "The two"
    return f"{both}, {leader} and {other}, can't be told apart{correction}."


def is_same_experiment(comparison: Comparison | None) -> bool:
    """Return whether two variants have no test because they are one experiment under two names."""
    return comparison is not None and comparison.sentences > 0 and not comparison.differences


def _rivals(
    view: View, variant: VariantResult, variants: list[VariantResult]
) -> list[VariantResult]:
    """Return the other variants, without any that is the same experiment under another name."""
    others = [other for other in variants if other is not variant]
    return [other for other in others if not is_same_experiment(_pair_test(view, variant, other))]


def _beats(view: View, variant: VariantResult, rival: VariantResult) -> bool:
    """Return whether the variant's score is significantly better than the rival's."""
    test = _pair_test(view, variant, rival)
    gap = _significant_gap(view, test)
    if test is None or gap is None:
        return False
    first, second = test.variants
    better = second if view.merit(gap.difference) > 0 else first
    return variant.name == better


def _significant_gap(view: View, test: Comparison | None) -> Difference | None:
    """Return a test's difference in the study's measure, if it is significant."""
    gap = test.differences.get(view.measure) if test else None
    return gap if gap and gap.significant else None


def _pair_test(view: View, one: VariantResult, other: VariantResult) -> Comparison | None:
    """Return two variants' comparison. A study with many variants has only the baseline's."""
    return view.pair(one.name, other.name) or _baseline_test(view, one, other)


def _baseline_test(view: View, one: VariantResult, other: VariantResult) -> Comparison | None:
    """Return two variants' comparison, if one of them is the baseline."""
    if one.name == view.study.baseline:
        return view.versus_baseline(other)
    if other.name == view.study.baseline:
        return view.versus_baseline(one)
    return None


def _describe_against_baseline(view: View) -> list[str]:
    """Compare the variants with the baseline, starting with the widest gap."""
    gaps = []
    for variant in view.ranked_variants():
        difference = view.difference(variant)
        if difference:
            on_subset = view.is_on_subset(view.versus_baseline(variant))
            gaps.append(_Gap(variant.name, difference, " on unseen sentences" if on_subset else ""))
    gaps.sort(key=lambda gap: -abs(gap.test.difference))
    significant = [gap for gap in gaps if gap.test.significant]
    undecided = [gap for gap in gaps if not gap.test.significant]

    sentences = []
    if significant:
        sentences.append(_describe_significant(view, significant))
    if undecided:
        sentences.append(_describe_undecided(view, undecided, others_differ=bool(significant)))
    return sentences + _describe_perplexity(view, gaps) + _describe_untested(view)


def _describe_significant(view: View, gaps: list[_Gap]) -> str:
    """Give the first few variants' differences from the baseline, and count the rest."""
    clauses = []
    for gap in gaps[:MAX_NAMED]:
        verdict = "better" if view.merit(gap.test.difference) > 0 else "worse"
        size = f"{abs(gap.test.difference):.{view.decimals()}f} {view.label()}{gap.remark}"
        clauses.append(f"{gap.name} is {verdict} by {size}")
    if len(gaps) > MAX_NAMED:
        clauses.append(f"{len(gaps) - MAX_NAMED} more differ by less")
    return f"Against {view.study.baseline}, {join_names(clauses)}."


def _describe_undecided(view: View, gaps: list[_Gap], others_differ: bool) -> str:
    """Say that these variants may equal the baseline, and what would settle the easiest case."""
    decidable = [gap for gap in gaps if gap.test.seeds_needed]
    easiest = min(decidable, key=lambda gap: gap.test.seeds_needed or 0, default=gaps[0])
    size = format_signed(easiest.test.difference, view.decimals()) + easiest.remark

    if len(gaps) == 1:
        subject = easiest.name
        gap_name = f"its {size}"
    else:
        subject = f"the other {len(gaps)}" if others_differ else f"any of the {len(gaps)}"
        gap_name = f"the {size} of {easiest.name}"
    sides = [each for each in view.variants if each.name in (easiest.name, view.study.baseline)]
    remedy = _remedy(easiest.test, gap_name, has_ensemble=any(map(is_ensemble, sides)))
    return f"{view.label()} can't tell {subject} from {view.study.baseline}; {remedy}."


def _remedy(test: Difference, gap: str, has_ensemble: bool) -> str:
    """Say what it would take to find out whether a gap is real."""
    if test.low is None:
        return f"at least {FEWEST_SENTENCES} distinct test sentences would be needed"
    if has_ensemble:
        return f"an ensemble is one model, whatever the seeds, so no test can settle {gap}"
    if not test.covers_seeds:
        return f"one seed can't settle {gap}, and about 3 seeds would be a start"
    if test.seeds_needed:
        return f"about {test.seeds_needed} seeds would settle {gap}"
    return f"more seeds alone would not settle {gap}, which takes a larger test set"


def _describe_perplexity(view: View, gaps: list[_Gap]) -> list[str]:
    """Say whose perplexity is significantly better than the baseline's, and whose is worse."""
    variants = {variant.name: variant for variant in view.variants}
    by_verdict: dict[str, list[str]] = {"better": [], "worse": []}
    for gap in gaps:
        for measure in PERPLEXITIES:
            test = view.difference(variants[gap.name], measure)
            if test and test.significant:
                by_verdict["better" if test.difference < 0 else "worse"].append(gap.name)
                break
    clauses = []
    for verdict, names in by_verdict.items():
        if names:
            clauses.append(f"{verdict} for {join_names(names)}")
    if not clauses:
        return []
    return [f"Against {view.study.baseline}, perplexity is {', and '.join(clauses)}."]


def _describe_untested(view: View) -> list[str]:
    """Say which finished variants have no test against the baseline, and why."""
    all_seen = []
    same_as_baseline = []
    for variant in view.ranked_variants():
        comparison = view.versus_baseline(variant)
        if is_same_experiment(comparison):
            same_as_baseline.append(variant.name)
        elif comparison and not comparison.sentences:
            all_seen.append(variant.name)
    sentences = []
    if all_seen:
        reason = "it or the baseline had seen every test sentence"
        sentences.append(f"Can't tell for {join_names(all_seen)}: {reason}.")
    if same_as_baseline:
        sentences.append(f"The baseline is the same experiment as {join_names(same_as_baseline)}.")
    return sentences
