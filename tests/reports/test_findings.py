"""What a report says in words, from results that are made up for the test."""

import pytest
from support.results import difference, view_of
from support.results import made_up as study

from jaxmt.reports import findings, footnotes


def answer(results):
    return findings.answer(view_of(results))


def verdict(results):
    return answer(results).split(". ")[0]


def pairs(results):
    return results["tests"]["test"]["pairs"]


def versus_baseline(results, name):
    return results["tests"]["test"]["variants"][name]["versus_baseline"]


def without_pairs(results):
    pairs(results).clear()
    return results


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
            study(SCORES, unclear=[("deep", "wide")]),
            "The best two, deep (25.00 BLEU) and wide (24.00), can't be told apart",
        ),
        (
            study(SCORES, one_seed=True),
            "The best two, deep (25.00 BLEU) and wide (24.00), can't be told apart",
        ),
        (
            study(SCORES, unclear=[("deep", "base")]),
            "deep has the highest BLEU, 25.00, but can't be told apart from base (20.00)",
        ),
        (
            without_pairs(study(SCORES)),
            "deep has the highest BLEU, 25.00, but was not tested against wide (24.00)",
        ),
        (
            without_pairs(study({"base": 20, "thin": 15, "flat": 12})),
            "base wins, with 20.00 BLEU: it is significantly better than each of the other 2",
        ),
        (
            study(SCORES, "ter"),
            "base wins, with 20.00 TER: it is significantly better than each of the other 2",
        ),
        (
            study({"base": 30, "deep": 25, "wide": 26}, "ter", unclear=[("deep", "base")]),
            "deep has the lowest TER, 25.00, but can't be told apart from base (30.00)",
        ),
    ],
)
def test_the_first_sentence_names_a_winner_only_if_it_beats_every_other(results, expected):
    assert verdict(results) == expected


def test_a_gap_that_only_the_baselines_test_finds_is_no_win():
    results = study({"base": 20, "deep": 22, "thin": 10})
    pairs(results)[0]["differences"] = {"bleu": difference(2, False)}
    assert verdict(results).endswith("can't be told apart after correcting for all pairs")
    assert "deep is better by 2.00 BLEU" in answer(results)


def test_a_score_that_seen_sentences_flatter_does_not_win():
    results = study({"base": 20, "leaky": 40})
    versus_baseline(results, "leaky")["sentences"] = 60
    (pair,) = pairs(results)
    pair |= {"sentences": 60, "differences": {"bleu": difference(0.5, False)}}
    assert verdict(results) == "No variant is shown to beat all the others on unseen sentences"
    pair["differences"] = {"bleu": difference(-3, True)}
    assert (
        verdict(results)
        == "base wins, with 20.00 BLEU: it is significantly better than leaky on unseen sentences"
    )


def test_a_win_leaves_out_twins_and_says_that_some_did_not_finish():
    results = study({"base": 20, "again": 20, "thin": 15, "flat": 12})
    versus_baseline(results, "again")["differences"] = {}
    pairs(results)[0]["differences"] = {}
    results["variants"].append({"name": "broken", "runs": 0, "changes": {}})
    results["tests"]["test"]["variants"]["broken"] = {}
    assert verdict(results).endswith("better than each of the other 2 that finished")


def test_perplexity_is_said_to_be_better_for_some_and_worse_for_others():
    results = study(
        {"base": 20, "a": 25, "b": 20.4, "c": 20.3, "d": 20.2}, unclear=[("base", x) for x in "bcd"]
    )
    assert "perplexity" not in answer(results)
    a, b, c, d = (versus_baseline(results, name)["differences"] for name in "abcd")
    a["perplexity"] = difference(-2, True)
    a["character_perplexity"] = difference(-0.2, True)
    b["character_perplexity"] = difference(0.3, True)
    c["perplexity"] = difference(-1.5, True)
    d["perplexity"] = difference(4, False)
    assert answer(results).endswith(
        "Against base, perplexity is better for a and c, and worse for b."
    )


def test_each_range_is_to_be_widened_in_its_own_direction():
    results = study({"base": 20})
    trials = [
        {"settings": {"rate": rate, "layers": layers}, "status": "done"}
        for rate in (0.3, 0.1)
        for layers in (4, 2)
    ]
    chosen = {"rate": 0.1, "layers": 4}
    results["variants"][0]["tuning"] = {
        "measure": "bleu",
        "trials": trials,
        "chosen": chosen,
        "at_edge": list(chosen),
    }
    assert footnotes.caveats(view_of(results)) == [
        "base chose rate: 0.1, at the edge of the range tried. Widen it with lower values.",
        "base chose layers: 4, at the edge of the range tried. Widen it with higher values.",
    ]


def test_more_seeds_are_no_remedy_for_an_ensemble():
    facts = {"together": {"needs": [{"role": "ensemble", "variant": "base"}]}}
    results = study({"base": 20, "together": 22}, facts=facts, one_seed=True)
    assert answer(results).endswith("so no test can settle its +2.00.")
