"""What a study's numbers say, in words: the answer, and what a reader of its tables has to know."""

import json
import statistics
from collections.abc import Iterator, Sequence

from jaxmt.evaluation.significance import FEWEST_SENTENCES
from jaxmt.reports import tables
from jaxmt.studies.stored import Record

MOST_NAMED = 3


def _listed(items: Sequence[str]) -> str:
    items = (
        [*items[:MOST_NAMED], f"{len(items) - MOST_NAMED} more"]
        if len(items) > MOST_NAMED + 1
        else items
    )
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _bleu(variant: Record) -> Record:
    return variant["versus_baseline"]["bleu"]


def answer(results: Record) -> str:
    """Say who won, how each variant compares with the baseline, and what would settle the rest."""
    baseline = next(each for each in results["variants"] if each["name"] == results["baseline"])
    others = [each for each in _sound(results) if each is not baseline]
    if "diverged" in baseline:
        return f"The baseline, {baseline['name']}, diverged, so nothing is compared with it."
    if not baseline["runs"]:
        return f"No run of the baseline, {baseline['name']}, has finished, so nothing can be compared yet."
    compared = sorted(
        (x for x in others if x["versus_baseline"]), key=lambda x: -abs(_bleu(x)["difference"])
    )
    found, open_ = (
        [x for x in compared if bool(_bleu(x)["significant"]) == side] for side in (True, False)
    )
    sentences = [_verdict(results)]
    if found:
        sentences.append(_found(results, found))
    if open_:
        sentences.append(_cannot_tell(results, open_, bool(found)))
    sentences.append(_perplexity(results, compared))
    if leaked := [x["name"] for x in others if x.get("compared_on") == 0]:
        sentences.append(
            f"Can't tell for {_listed(leaked)}: it or the baseline had seen every test sentence."
        )
    if same := [x["name"] for x in others if not x["versus_baseline"] and x.get("compared_on")]:
        sentences.append(f"The baseline is the same experiment as {_listed(same)}.")
    diverged = [each["name"] for each in results["variants"] if "diverged" in each]
    alone = f"{baseline['name']} scores {tables.spread(baseline['bleu'])} BLEU, with nothing to compare it with."
    told = " ".join(filter(None, sentences)) or alone
    return f"{told} {_listed(diverged)} diverged." if diverged else told


def _sound(results: Record) -> list[Record]:
    """Return the variants that have finished runs, none of which diverged."""
    return [each for each in results["variants"] if each["runs"] and "diverged" not in each]


def _verdict(results: Record) -> str:
    """Name the winner if the tests show one, or else say why there is none."""
    ranked = sorted(_sound(results), key=lambda each: -each["bleu"]["mean"])
    best = ranked[0]
    if not _rivals(results, best, ranked):
        return ""
    for variant in ranked:
        rivals = _rivals(results, variant, ranked)
        if rivals and all(_beats(results, variant, rival) for rival in rivals):
            return _wins(results, variant, rivals)
    if any(tables.is_on_fewer(results, each) for each in ranked):
        # The order of the means is no guide, because sentences that were seen flatter them.
        return "No variant is shown to beat all the others on unseen sentences."

    rivals = _rivals(results, best, ranked)
    rival = next(each for each in rivals if not _beats(results, best, each))
    highest = f"{best['name']} has the highest BLEU, {best['bleu']['mean']:.2f}"
    other = f"{rival['name']} ({rival['bleu']['mean']:.2f})"
    if not _comparison(results, best, rival):
        return f"{highest}, but was not tested against {other}."
    # The test against the baseline is corrected for fewer comparisons, so it can pass alone.
    alone = _against_baseline(results, best, rival).get("differences", {}).get("bleu", {})
    correction = " after correcting for all pairs" if alone.get("significant") else ""
    if rival is not rivals[0]:
        return f"{highest}, but can't be told apart from {other}{correction}."
    leader = f"{best['name']} ({best['bleu']['mean']:.2f} BLEU)"
    both = "The best two" if len(ranked) > 2 else "The two"
    return f"{both}, {leader} and {other}, can't be told apart{correction}."


def _wins(results: Record, winner: Record, rivals: list[Record]) -> str:
    """Say that a variant beat all its rivals, with any limit to that claim."""
    beaten = rivals[0]["name"] if len(rivals) == 1 else f"each of the other {len(rivals)}"
    if len(rivals) > 1 and len(_sound(results)) < len(results["variants"]):
        beaten += " that finished"
    tested_on = min(_comparison(results, winner, rival)["sentences"] for rival in rivals)
    if tested_on < results["test_sentences"]:
        beaten += " on unseen sentences"
    score = f"{winner['bleu']['mean']:.2f}"
    return f"{winner['name']} wins, with {score} BLEU: it is significantly better than {beaten}."


def _rivals(results: Record, variant: Record, variants: list[Record]) -> list[Record]:
    """Return the other variants, without any that is the same experiment under another name."""
    rivals = []
    for other in variants:
        comparison = _comparison(results, variant, other)
        is_same = comparison.get("sentences") and not comparison["differences"]
        if other is not variant and not is_same:
            rivals.append(other)
    return rivals


def _beats(results: Record, variant: Record, rival: Record) -> bool:
    """Return whether the variant's BLEU is significantly higher than the rival's."""
    comparison = _comparison(results, variant, rival)
    bleu = comparison.get("differences", {}).get("bleu")
    if not bleu or not bleu["significant"]:
        return False
    first, second = comparison["variants"]
    return variant["name"] == (second if bleu["difference"] > 0 else first)


def _comparison(results: Record, one: Record, other: Record) -> Record:
    """Return two variants' entry in `pairs`, or an empty record if they were not compared."""
    for pair in results["pairs"]:
        if set(pair["variants"]) == {one["name"], other["name"]}:
            return pair
    return _against_baseline(results, one, other)  # a study may have no pairs


def _against_baseline(results: Record, one: Record, other: Record) -> Record:
    """Return two variants' test in the form of a pair if one is the baseline, or an empty record."""
    for baseline, variant in (one, other), (other, one):
        if baseline["name"] == results["baseline"] and variant is not baseline:
            return {
                "variants": [baseline["name"], variant["name"]],
                "sentences": variant.get("compared_on", results["test_sentences"]),
                "differences": variant["versus_baseline"],
            }
    return {}


def _perplexity(results: Record, variants: list[Record]) -> str:
    """Say whose perplexity is significantly better than the baseline's, and whose is worse."""
    names: dict[str, list[str]] = {"better": [], "worse": []}
    for variant in variants:
        for key in "perplexity", "character_perplexity":
            versus = variant["versus_baseline"].get(key)
            if versus and versus["significant"]:
                names["better" if versus["difference"] < 0 else "worse"].append(variant["name"])
                break
    clauses = [f"{side} for {_listed(each)}" for side, each in names.items() if each]
    if not clauses:
        return ""
    return f"Against {results['baseline']}, perplexity is {', and '.join(clauses)}."


def _found(results: Record, variants: list[Record]) -> str:
    def gap(variant: Record) -> str:
        difference, unseen = (
            _bleu(variant)["difference"],
            " on unseen sentences" * tables.is_on_fewer(results, variant),
        )
        return f"{variant['name']} is {'better' if difference > 0 else 'worse'} by {abs(difference):.2f} BLEU{unseen}"

    gaps = [gap(each) for each in variants]
    rest = [f"{len(gaps) - MOST_NAMED} more differ by less"] if len(gaps) > MOST_NAMED else []
    return f"Against {results['baseline']}, {_listed([*gaps[:MOST_NAMED], *rest])}."


def _cannot_tell(results: Record, variants: list[Record], others_differ: bool) -> str:
    """`variants` come with the widest gap first."""
    reachable = [each for each in variants if _bleu(each).get("seeds_needed")]
    nearest = min(reachable, key=lambda each: _bleu(each)["seeds_needed"], default=variants[0])
    versus, many = (
        _bleu(nearest),
        f"the other {len(variants)}" if others_differ else f"any of the {len(variants)}",
    )
    who, size = nearest["name"] if len(variants) == 1 else many, tables.signed(versus["difference"])
    size += " on unseen sentences" * tables.is_on_fewer(results, nearest)
    gap = f"its {size}" if len(variants) == 1 else f"the {size} of {nearest['name']}"
    if versus["low"] is None:
        remedy = f"at least {FEWEST_SENTENCES} distinct test sentences would be needed"
    elif not versus["covers_seeds"]:
        remedy = f"one seed can't settle {gap}, and about 3 seeds would be a start"
    elif versus["seeds_needed"]:
        remedy = f"about {versus['seeds_needed']} seeds would settle {gap}"
    else:
        remedy = f"more seeds alone would not settle {gap}, which takes a larger test set"
    return f"BLEU can't tell {who} from {results['baseline']}; {remedy}."


def caveats(results: Record) -> list[str]:
    """What could mislead. No form of the table is without these."""
    done = [run for run in results["runs"] if run["status"] == "done"]
    compared = [
        versus for variant in results["variants"] for versus in variant["versus_baseline"].values()
    ]
    lines = [*_exposure(results)]
    if results["scored_on"] == "valid":
        lines.append(
            "These are validation scores, for choosing. The same sentences chose each run's checkpoint."
        )
    if any(versus["low"] is None for versus in compared):
        lines.append(
            f"With fewer than {FEWEST_SENTENCES} distinct test sentences, there is no interval or p-value."
        )
    if any(versus["low"] is not None and not versus["covers_seeds"] for versus in compared):
        lines.append(
            "† With one seed, seed variation is unknown: these figures leave it out and can't settle a difference."
        )
    for variant in results["variants"]:
        lines += _edges(variant)
        if "diverged" in variant:
            lines.append(
                f"{variant['name']} diverged with {variant['diverged']} of {len(results['seeds'])} seeds, so it is "
                "not tested. Lower its learning rate."
            )
        if variant.get("compared_on") and not variant["versus_baseline"]:
            lines.append(
                f"{variant['name']} is the same experiment as the baseline, so there is nothing to test."
            )
    if len({run["tokenizer_sha256"] for run in done}) > 1:
        lines.append(
            "The variants' tokenizers differ, so perplexity compares only per character, and tokens not at all."
        )
    if len({run["precision"] for run in done}) > 1:
        by_precision = {
            x: dict.fromkeys(run["variant"] for run in done if run["precision"] == x)
            for x in ("float32", "bfloat16")
        }
        lines.append(
            f"Precision differs: {'; '.join(f'{x} for {_listed([*names])}' for x, names in by_precision.items())}."
        )
    if len({json.dumps(run["environment"], sort_keys=True) for run in done}) > 1:
        lines.append(
            "The runs were made with different hardware, versions or code: see `environment` in results.json."
        )
    earlier = sum("earlier_search" in run for run in done)
    if earlier:
        lines.append(
            f"{earlier} runs were translated by an earlier release's search, and their weights are deleted. "
            "To train and translate them again, delete their seed-N.json."
        )
    if missing := len(results["runs"]) - len(done):
        lines.append(
            f"{missing} of {len(results['runs'])} runs failed, are unfinished or repeat another, and are left out."
        )
    return lines


def _edges(variant: Record) -> Iterator[str]:
    """Say which way to widen each tuned range whose lowest or highest value was chosen."""
    tuning = variant.get("tuning", {})
    for key in tuning.get("at_edge", []):
        chosen = tuning["chosen"][key]
        highest = max(trial["settings"][key] for trial in tuning["trials"])
        way = "higher" if chosen == highest else "lower"
        choice = f"{variant['name']} chose {key}: {chosen}"
        yield f"{choice}, at the edge of the range tried. Widen it with {way} values."


def _exposure(results: Record) -> Iterator[str]:
    variants, size = results["variants"], results["test_sentences"]
    seen = {each["name"]: each.get("seen_sentences", 0) for each in variants}
    fewer = [each for each in variants if tables.is_on_fewer(results, each)]
    if fewer or len({*seen.values()}) > 1:
        counts = "; ".join(
            f"{name} {count:,}"
            for name, count in seen.items()
            if count or name == results["baseline"]
        )
        left = "; ".join(f"{each['name']} {each['compared_on']:,}" for each in fewer)
        yield (
            f"‡ The variants had seen different test sentences, in training, in validation or through a parent run. Of "
            f"the {size:,}: {counts}. That flatters their scores, which are on all sentences. Marked differences are "
            f"tested only on those that neither side had seen{left and ': '}{left}."
        )
    elif count := max(seen.values()):
        yield f"Every variant had seen {count:,} of the {size:,} test sentences, which flatters all their scores."
    for variant in (each for each in variants if each.get("parent_data_unknown")):
        yield f"The data behind the parent of {variant['name']} is unknown, so it may have seen more test sentences."


def notes(results: Record) -> list[str]:
    """How the figures were made."""
    done = [run for run in results["runs"] if run["status"] == "done"]
    lines = [f"Mean ± standard deviation over seeds, on {results['test_sentences']:,} sentences."]
    if any(variant["versus_baseline"] for variant in results["variants"]):
        comparisons = (len(results["variants"]) - 1) * (1 + len(results["tests"]))
        lines[0] += (
            f" Differences are from the baseline, {results['baseline']}. Bold means significant: p < 0.05, after "
            f"correcting for {comparisons} comparison(s), as the intervals are. Detectable is the "
            "smallest true difference in BLEU that would be found four times in five."
        )
    if any("tuning" in variant for variant in results["variants"]):
        lines.append(
            f"Tuned settings were chosen on the validation set, with seed {results['seeds'][0]}."
        )
    split = max((run.get("split_lines", 0) for run in done), default=0)
    if split:
        lines.append(
            f"Up to {split:,} lines were translated one sentence at a time: see decode.split_sentences."
        )
    if given := [run for run in done if "as_given" in run]:
        names = dict.fromkeys(run["variant"] for run in given)
        means = {
            name: statistics.mean(r["as_given"]["bleu"] for r in given if r["variant"] == name)
            for name in names
        }
        listed = "; ".join(f"{name} {mean:.2f}" for name, mean in means.items())
        lines.append(
            f"The references were normalised, as the signatures show. BLEU against them as given: {listed}."
        )
    signatures = ("BLEU", "signature"), ("chrF", "chrf_signature")
    return lines + [f"{name}: {done[0][key]}" for name, key in signatures if done]
