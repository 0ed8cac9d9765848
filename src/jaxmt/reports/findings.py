"""A study's answer in words: which variant won, and what would settle the rest."""

from collections.abc import Sequence

from jaxmt.evaluation.significance import FEWEST_SENTENCES
from jaxmt.reports.cells import format_mean_and_sd, format_signed
from jaxmt.reports.results import StudyRecord, baseline_variant, is_compared_on_subset

MAX_NAMED = 3


def join_names(names: Sequence[str]) -> str:
    """Join names as in "a, b and c". A long list ends with a count of the rest."""
    if len(names) > MAX_NAMED + 1:
        names = [*names[:MAX_NAMED], f"{len(names) - MAX_NAMED} more"]
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} and {names[-1]}"


def answer(results: StudyRecord) -> str:
    """Say who won, how each variant compares with the baseline, and what would settle the rest."""
    baseline = baseline_variant(results)
    name = baseline["name"]
    if "diverged" in baseline:
        return f"The baseline, {name}, diverged, so nothing is compared with it."
    if not baseline["runs"]:
        return f"No run of the baseline, {name}, has finished, so nothing can be compared yet."

    others = [variant for variant in _scored_variants(results) if variant is not baseline]
    compared = [variant for variant in others if variant["versus_baseline"]]
    compared.sort(key=lambda variant: -abs(_bleu_comparison(variant)["difference"]))
    candidates = [
        _describe_winner(results),
        *_describe_bleu(results, compared),
        _describe_perplexity(results, compared),
        *_describe_untested(others),
    ]
    sentences = [sentence for sentence in candidates if sentence]
    if not sentences:
        score = format_mean_and_sd(baseline["bleu"])
        sentences.append(f"{name} scores {score} BLEU, with nothing to compare it with.")
    diverged = [variant["name"] for variant in results["variants"] if "diverged" in variant]
    if diverged:
        sentences.append(f"{join_names(diverged)} diverged.")
    return " ".join(sentences)


def _scored_variants(results: StudyRecord) -> list[StudyRecord]:
    """Return the variants that have finished runs, none of which diverged."""
    return [each for each in results["variants"] if each["runs"] and "diverged" not in each]


def _bleu_comparison(variant: StudyRecord) -> StudyRecord:
    return variant["versus_baseline"]["bleu"]


def _describe_winner(results: StudyRecord) -> str:
    """Name the winner if the tests show one, or else say why there is none."""
    ranked = sorted(_scored_variants(results), key=lambda variant: -variant["bleu"]["mean"])
    if not _rivals(results, ranked[0], ranked):
        return ""
    for variant in ranked:
        rivals = _rivals(results, variant, ranked)
        if rivals and all(_beats(results, variant, rival) for rival in rivals):
            return _describe_win(results, variant, rivals)
    if any(is_compared_on_subset(results, variant) for variant in ranked):
        # The order of the means is no guide, because sentences that were seen inflate them.
        return "No variant is shown to beat all the others on unseen sentences."
    return _describe_tie(results, ranked)


def _describe_win(results: StudyRecord, winner: StudyRecord, rivals: list[StudyRecord]) -> str:
    """Say that a variant beat all its rivals, with any limit to that claim."""
    if len(rivals) == 1:
        beaten = rivals[0]["name"]
    else:
        beaten = f"each of the other {len(rivals)}"
        if len(_scored_variants(results)) < len(results["variants"]):
            beaten += " that finished"
    tested_on = min(_pair_test(results, winner, rival)["sentences"] for rival in rivals)
    if tested_on < results["test_sentences"]:
        beaten += " on unseen sentences"
    score = f"{winner['bleu']['mean']:.2f}"
    return f"{winner['name']} wins, with {score} BLEU: it is significantly better than {beaten}."


def _describe_tie(results: StudyRecord, ranked: list[StudyRecord]) -> str:
    """Name the variant with the highest BLEU, and the best rival that it does not beat."""
    best = ranked[0]
    rivals = _rivals(results, best, ranked)
    unbeaten = next(rival for rival in rivals if not _beats(results, best, rival))
    highest = f"{best['name']} has the highest BLEU, {best['bleu']['mean']:.2f}"
    other = f"{unbeaten['name']} ({unbeaten['bleu']['mean']:.2f})"
    if not _pair_test(results, best, unbeaten):
        return f"{highest}, but was not tested against {other}."

    # The test against the baseline is corrected for fewer comparisons, so it can pass alone.
    baseline_test = _baseline_test(results, best, unbeaten)
    correction = " after correcting for all pairs" if _is_significant(baseline_test) else ""
    if unbeaten is not rivals[0]:
        return f"{highest}, but can't be told apart from {other}{correction}."
    leader = f"{best['name']} ({best['bleu']['mean']:.2f} BLEU)"
    both = "The best two" if len(ranked) > 2 else "The two"
    return f"{both}, {leader} and {other}, can't be told apart{correction}."


def _rivals(
    results: StudyRecord, variant: StudyRecord, variants: list[StudyRecord]
) -> list[StudyRecord]:
    """Return the other variants, without any that is the same experiment under another name."""
    rivals = []
    for other in variants:
        test = _pair_test(results, variant, other)
        is_same_experiment = test.get("sentences") and not test["differences"]
        if other is not variant and not is_same_experiment:
            rivals.append(other)
    return rivals


def _beats(results: StudyRecord, variant: StudyRecord, rival: StudyRecord) -> bool:
    """Return whether the variant's BLEU is significantly higher than the rival's."""
    test = _pair_test(results, variant, rival)
    if not _is_significant(test):
        return False
    first, second = test["variants"]
    better = second if test["differences"]["bleu"]["difference"] > 0 else first
    return variant["name"] == better


def _is_significant(test: StudyRecord) -> bool:
    """Return whether a pair's test, which may be empty, found a difference in BLEU."""
    bleu = test.get("differences", {}).get("bleu", {})
    return bool(bleu.get("significant"))


def _pair_test(results: StudyRecord, one: StudyRecord, other: StudyRecord) -> StudyRecord:
    """Return two variants' entry in `pairs`, or an empty record if they were not compared."""
    for pair in results["pairs"]:
        if set(pair["variants"]) == {one["name"], other["name"]}:
            return pair
    return _baseline_test(results, one, other)  # A study with many variants has no pairs.


def _baseline_test(results: StudyRecord, one: StudyRecord, other: StudyRecord) -> StudyRecord:
    """Return two variants' test in the form of a pair. It is empty unless one is the baseline."""
    for baseline, variant in (one, other), (other, one):
        if baseline["name"] == results["baseline"] and variant is not baseline:
            return {
                "variants": [baseline["name"], variant["name"]],
                "sentences": variant.get("compared_on", results["test_sentences"]),
                "differences": variant["versus_baseline"],
            }
    return {}


def _describe_bleu(results: StudyRecord, variants: list[StudyRecord]) -> list[str]:
    """Compare the variants' BLEU with the baseline's. They come with the widest gap first."""
    significant = [each for each in variants if _bleu_comparison(each)["significant"]]
    undecided = [each for each in variants if not _bleu_comparison(each)["significant"]]
    sentences = []
    if significant:
        sentences.append(_describe_significant(results, significant))
    if undecided:
        sentences.append(_describe_undecided(results, undecided, others_differ=bool(significant)))
    return sentences


def _describe_significant(results: StudyRecord, variants: list[StudyRecord]) -> str:
    """Give the first few variants' differences from the baseline, and count the rest."""
    clauses = []
    for variant in variants[:MAX_NAMED]:
        difference = _bleu_comparison(variant)["difference"]
        direction = "better" if difference > 0 else "worse"
        size = f"{abs(difference):.2f} BLEU{_subset_remark(results, variant)}"
        clauses.append(f"{variant['name']} is {direction} by {size}")
    if len(variants) > MAX_NAMED:
        clauses.append(f"{len(variants) - MAX_NAMED} more differ by less")
    return f"Against {results['baseline']}, {join_names(clauses)}."


def _describe_undecided(
    results: StudyRecord, variants: list[StudyRecord], others_differ: bool
) -> str:
    """Say that these variants may equal the baseline, and what would settle the easiest case."""
    decidable = [variant for variant in variants if _bleu_comparison(variant).get("seeds_needed")]
    easiest = variants[0]
    if decidable:
        easiest = min(decidable, key=lambda variant: _bleu_comparison(variant)["seeds_needed"])
    comparison = _bleu_comparison(easiest)
    size = format_signed(comparison["difference"]) + _subset_remark(results, easiest)

    if len(variants) == 1:
        subject = easiest["name"]
        gap = f"its {size}"
    else:
        subject = f"the other {len(variants)}" if others_differ else f"any of the {len(variants)}"
        gap = f"the {size} of {easiest['name']}"
    return f"BLEU can't tell {subject} from {results['baseline']}; {_remedy(comparison, gap)}."


def _remedy(comparison: StudyRecord, gap: str) -> str:
    """Say what it would take to find out whether a gap is real."""
    if comparison["low"] is None:
        return f"at least {FEWEST_SENTENCES} distinct test sentences would be needed"
    if not comparison["covers_seeds"]:
        return f"one seed can't settle {gap}, and about 3 seeds would be a start"
    if comparison["seeds_needed"]:
        return f"about {comparison['seeds_needed']} seeds would settle {gap}"
    return f"more seeds alone would not settle {gap}, which takes a larger test set"


def _subset_remark(results: StudyRecord, variant: StudyRecord) -> str:
    return " on unseen sentences" if is_compared_on_subset(results, variant) else ""


def _describe_perplexity(results: StudyRecord, variants: list[StudyRecord]) -> str:
    """Say whose perplexity is significantly better than the baseline's, and whose is worse."""
    by_direction: dict[str, list[str]] = {"better": [], "worse": []}
    for variant in variants:
        for measure in "perplexity", "character_perplexity":
            comparison = variant["versus_baseline"].get(measure)
            if comparison and comparison["significant"]:
                direction = "better" if comparison["difference"] < 0 else "worse"
                by_direction[direction].append(variant["name"])
                break
    clauses = []
    for direction, names in by_direction.items():
        if names:
            clauses.append(f"{direction} for {join_names(names)}")
    if not clauses:
        return ""
    return f"Against {results['baseline']}, perplexity is {', and '.join(clauses)}."


def _describe_untested(variants: list[StudyRecord]) -> list[str]:
    """Say which finished variants have no test against the baseline, and why."""
    all_seen = []
    same_as_baseline = []
    for variant in variants:
        if variant.get("compared_on") == 0:
            all_seen.append(variant["name"])
        elif variant.get("compared_on") and not variant["versus_baseline"]:
            same_as_baseline.append(variant["name"])
    sentences = []
    if all_seen:
        reason = "it or the baseline had seen every test sentence"
        sentences.append(f"Can't tell for {join_names(all_seen)}: {reason}.")
    if same_as_baseline:
        sentences.append(f"The baseline is the same experiment as {join_names(same_as_baseline)}.")
    return sentences
