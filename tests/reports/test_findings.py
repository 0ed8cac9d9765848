"""What a report says in words, from results that are made up for the test."""

from itertools import combinations

import pytest

from jaxmt.reports import findings, footnotes


def difference(size, significant):
    return {
        "difference": size,
        "low": size - 1,
        "high": size + 1,
        "covers_seeds": significant is not None,
        "significant": significant,
        "seeds_needed": None,
    }


def study(scores, unclear=(), one_seed=False):
    """Return results in which every gap in BLEU is significant, but for the `unclear` pairs."""

    def compared(first, second):
        significant = None if one_seed else {first, second} not in map(set, unclear)
        return {"bleu": difference(scores[second] - scores[first], significant)}

    baseline = next(iter(scores))
    variants = []
    for name, mean in scores.items():
        variant = {
            "name": name,
            "runs": 3,
            "bleu": {"mean": mean, "sd": 0.1},
            "versus_baseline": {},
        }
        if name != baseline:
            variant |= {"versus_baseline": compared(baseline, name), "compared_on": 100}
        variants.append(variant)
    pairs = [
        {"variants": list(names), "sentences": 100, "differences": compared(*names)}
        for names in combinations(scores, 2)
    ]
    results = {"baseline": baseline, "variants": variants, "pairs": pairs, "runs": []}
    return results | {"scored_on": "test", "test_sentences": 100}


def verdict(results):
    return findings.answer(results).split(". ")[0]


SCORES = {"base": 20, "deep": 25, "wide": 24}


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        (
            study(SCORES),
            "deep wins, with 25.00 BLEU: it is significantly better than each of the other 2",
        ),
        (
            study({"base": 20, "thin": 15}),
            "base wins, with 20.00 BLEU: it is significantly better than thin",
        ),
        (
            study(SCORES, [("deep", "wide")]),
            "The best two, deep (25.00 BLEU) and wide (24.00), can't be told apart",
        ),
        (
            study(SCORES, one_seed=True),
            "The best two, deep (25.00 BLEU) and wide (24.00), can't be told apart",
        ),
        (
            study(SCORES, [("deep", "base")]),
            "deep has the highest BLEU, 25.00, but can't be told apart from base (20.00)",
        ),
        (
            study(SCORES) | {"pairs": []},
            "deep has the highest BLEU, 25.00, but was not tested against wide (24.00)",
        ),
        (
            study({"base": 20, "thin": 15, "flat": 12}) | {"pairs": []},
            "base wins, with 20.00 BLEU: it is significantly better than each of the other 2",
        ),
    ],
)
def test_the_first_sentence_names_a_winner_only_if_it_beats_every_other(results, expected):
    assert verdict(results) == expected


def test_a_gap_that_only_the_baselines_test_finds_is_no_win():
    results = study({"base": 20, "deep": 22, "thin": 10})
    results["pairs"][0]["differences"]["bleu"]["significant"] = False
    assert verdict(results).endswith("can't be told apart after correcting for all pairs")
    assert "deep is better by 2.00 BLEU" in findings.answer(results)


def test_a_score_that_seen_sentences_flatter_does_not_win():
    results = study({"base": 20, "leaky": 40})
    results["variants"][1]["compared_on"] = 60
    (pair,) = results["pairs"]
    pair |= {"sentences": 60, "differences": {"bleu": difference(0.5, False)}}
    assert verdict(results) == "No variant is shown to beat all the others on unseen sentences"
    pair["differences"] = {"bleu": difference(-3, True)}
    assert (
        verdict(results)
        == "base wins, with 20.00 BLEU: it is significantly better than leaky on unseen sentences"
    )


def test_a_win_leaves_out_twins_and_says_that_some_did_not_finish():
    results = study({"base": 20, "again": 20, "thin": 15, "flat": 12})
    results["variants"][1]["versus_baseline"] = {}
    results["pairs"][0]["differences"] = {}
    results["variants"].append({"name": "broken", "runs": 0, "versus_baseline": {}})
    assert verdict(results).endswith("better than each of the other 2 that finished")


def test_perplexity_is_said_to_be_better_for_some_and_worse_for_others():
    results = study(
        {"base": 20, "a": 25, "b": 20.4, "c": 20.3, "d": 20.2}, [("base", x) for x in "bcd"]
    )
    assert "perplexity" not in findings.answer(results)
    a, b, c, d = (variant["versus_baseline"] for variant in results["variants"][1:])
    a["perplexity"] = difference(-2, True)
    a["character_perplexity"] = difference(-0.2, True)
    b["character_perplexity"] = difference(0.3, True)
    c["perplexity"] = difference(-1.5, True)
    d["perplexity"] = difference(4, False)
    assert findings.answer(results).endswith(
        "Against base, perplexity is better for a and c, and worse for b."
    )


def test_each_range_is_to_be_widened_in_its_own_direction():
    results = study({"base": 20})
    trials = [
        {"settings": {"rate": rate, "layers": layers}} for rate in (0.3, 0.1) for layers in (4, 2)
    ]
    chosen = {"rate": 0.1, "layers": 4}
    results["variants"][0]["tuning"] = {"trials": trials, "chosen": chosen, "at_edge": list(chosen)}
    assert footnotes.caveats(results) == [
        "base chose rate: 0.1, at the edge of the range tried. Widen it with lower values.",
        "base chose layers: 4, at the edge of the range tried. Widen it with higher values.",
    ]
