import json
import shutil
from itertools import product

import numpy as np
import pytest
from sacrebleu.metrics import BLEU
from scipy import stats
from support.project import cli, short_pairs, write_lines

import jaxmt
from experiments import significance as simulation
from jaxmt.evaluation.groups import Scores, compare_groups, group_scores
from jaxmt.evaluation.metrics import Scorer
from jaxmt.evaluation.registry import find_metric
from jaxmt.evaluation.sentences import perplexities
from jaxmt.evaluation.significance import bootstrap_weights
from jaxmt.evaluation.variance import Seeds, Variance
from jaxmt.studies.tuning import best_trial

METRIC = BLEU()
MEASURE = find_metric("bleu").from_totals


def simulated_set(rng, variants, sentence_sd):
    """A fresh set of 100 sentences, as a function from a variant and a quality to BLEU counts.

    Quality is in log-odds of matching a word. Each variant suits each sentence differently by
    `sentence_sd`, which averages to nothing.
    """
    lengths = rng.integers(5, 30, 100)
    totals, suits = (
        lengths[:, None] - np.arange(4),
        rng.normal(0.7, 0.6, 100) + rng.normal(0, sentence_sd, (variants, 100)),
    )

    def counts(variant, quality):
        rate = 1 / (1 + np.exp(-suits[variant] - quality - rng.normal(0, 0.2, 100)))
        return np.column_stack(
            [lengths, lengths, rng.binomial(totals, rate[:, None] ** [1, 2, 3, 4]), totals]
        )

    return counts


def simulated_study(rng, effect, seed_sd, sentence_sd, variants=2, tuning=None):
    """Three seeds of each variant. `effect` is the others' true advantage.

    `tuning` lists, for each variant, the true quality of the settings that it tries.
    The first seed's run is the chosen trial, with all the luck that made it win.
    """
    test, valid = (simulated_set(rng, variants, sentence_sd) for _ in range(2))
    weights, groups = bootstrap_weights(100, 60), []
    for variant in range(variants):
        settings = np.array(tuning[variant] if tuning else [0.0]) + effect * bool(variant)
        trials = settings + rng.normal(0, seed_sd, len(settings))
        scores = [
            {"bleu": MEASURE(valid(variant, x).sum(0)[None])[0], "character_perplexity": 1}
            for x in trials
            if tuning
        ]
        chosen = best_trial(scores, "bleu") or 0
        runs = [
            test(variant, x) for x in (trials[chosen], *rng.normal(settings[chosen], seed_sd, 2))
        ]
        groups.append(group_scores(MEASURE, runs, weights))
    return [compare_groups(groups[0], group, variants - 1) for group in groups[1:]]


@pytest.mark.parametrize(
    "tuning",
    [[[0] * 4] * 2, [[0], [0] * 8], [[-0.4, -0.1, 0, -0.1], [-0.1, 0, -0.1, -0.4]]],
    ids=["all settings equal", "only one side has a choice", "each has its own best"],
)
def test_choosing_does_not_inflate_false_positives(tuning):
    rng = np.random.default_rng(0)
    rate = np.mean(
        [simulated_study(rng, 0, 0.15, 0.2, tuning=tuning)[0].significant for _ in range(600)]
    )
    print(f"false positives: {rate:.1%}")
    assert 0 < rate <= 0.07


def test_the_test_of_perplexity_is_calibrated_too():
    rng, weights = np.random.default_rng(0), bootstrap_weights(100, 60)

    def significant():
        tokens, loss = rng.integers(5, 30, 100), rng.gamma(4, 0.5, 100)
        variants = (loss + rng.normal(0, 0.1, 100) + rng.normal(0, 0.02, (3, 1)) for _ in range(2))
        sides = ([np.column_stack([-run * tokens, tokens]) for run in runs] for runs in variants)
        return compare_groups(
            *(group_scores(perplexities, runs, weights) for runs in sides), widest=np.inf
        ).significant

    rate = np.mean([significant() for _ in range(600)])
    print(f"false positives: {rate:.1%}")
    assert 0 < rate <= 0.07


@pytest.mark.parametrize(
    ("seed_sd", "sentence_sd"), [(0.3, 0), (0, 0.8), (0.08, 0.5)], ids=["seeds", "test", "both"]
)
def test_without_a_true_difference_at_most_7_percent_are_significant(seed_sd, sentence_sd):
    rng = np.random.default_rng(0)
    rate = np.mean(
        [simulated_study(rng, 0, seed_sd, sentence_sd)[0].significant for _ in range(600)]
    )
    print(f"false positives: {rate:.1%}")
    assert 0 < rate <= 0.07


def test_the_correction_keeps_a_whole_table_honest():
    rng = np.random.default_rng(0)
    rate = np.mean(
        [
            any(d.significant for d in simulated_study(rng, 0, 0.08, 0.5, variants=6))
            for _ in range(200)
        ]
    )
    print(f"tables with a false positive: {rate:.1%}")
    assert rate <= 0.07


def test_a_large_planted_difference_is_found():
    rng = np.random.default_rng(0)
    found = [simulated_study(rng, 0.6, 0.08, 0.5)[0] for _ in range(100)]
    print(f"found: {np.mean([each.significant for each in found]):.0%}")
    assert np.mean([each.significant and each.low > 0 for each in found]) >= 0.95


def fixed(scores):
    """A group whose scores don't depend on the test set."""
    return Scores(np.array(scores), np.repeat(np.array(scores)[:, None], 10, axis=1))


def test_with_seed_variation_alone_it_is_welchs_test_or_the_noisier_sides_own():
    first, second = np.arange(10.0), np.arange(10.0) * 1.1 + 2
    ours, welch = (
        compare_groups(fixed(first), fixed(second)),
        stats.ttest_ind(second, first, equal_var=False),
    )
    assert (ours.p_value, ours.low, ours.high) == pytest.approx(
        (welch.pvalue, *welch.confidence_interval())
    )
    first, second = [30.1, 30.3, 29.9], [31.5, 32.9, 31.0]
    ours, student = (
        compare_groups(fixed(first), fixed(second)),
        stats.ttest_1samp(np.subtract(second, 30.1), 0),
    )
    assert (ours.p_value, ours.low, ours.high) == pytest.approx(
        (student.pvalue, *student.confidence_interval())
    )


@pytest.mark.parametrize(
    ("seeds", "comparisons"), list(product(simulation.SEEDS, simulation.COMPARISONS))
)
def test_no_design_finds_a_false_difference_in_over_7_percent_of_studies(seeds, comparisons):
    rng = np.random.default_rng(0)
    for design, noise in product(simulation.DESIGNS, simulation.TEST_NOISES):
        studies = simulation.simulate(rng, 5000, seeds, comparisons, design, noise)
        assert simulation.by_jaxmt(*studies).any(axis=1).mean() <= 0.07, (design, noise)


def test_two_paired_seeds_that_agree_by_chance_are_not_taken_for_certain():
    rng = np.random.default_rng(0)

    def is_significant():
        gains = rng.normal(0, 1, 2)
        variant = Scores(gains, gains[:, None] + rng.normal(0, 0.1, 200))
        return compare_groups(
            Scores(np.zeros(2), np.zeros((2, 200))), variant, 29, paired=True
        ).significant

    assert sum(is_significant() for _ in range(200)) <= 2  # each has a 29th of the level


def test_variants_of_the_same_runs_get_the_paired_test():
    first, second = [30.1, 33.9, 29.8], [30.5, 34.4, 30.1]
    ours, paired = (
        compare_groups(fixed(first), fixed(second), paired=True),
        stats.ttest_rel(second, first),
    )
    assert (ours.p_value, ours.low, ours.high) == pytest.approx(
        (paired.pvalue, *paired.confidence_interval())
    )


def test_the_seeds_needed_are_those_of_a_power_table():
    """For an effect of one standard deviation, 80% power and the 5% level, tables give 17 each."""
    assert compare_groups(fixed([29.0, 30, 31]), fixed([30.0, 31, 32])).seeds_needed == 17


@pytest.mark.parametrize(("seeds", "comparisons"), [(2, 1), (3, 5), (5, 1)])
def test_the_smallest_detectable_difference_is_found_about_four_times_in_five(seeds, comparisons):
    size = Variance(
        [Seeds(1, seeds)] * 2, 0.3**2, simulation.TEST_FREEDOM, comparisons
    ).detectable()
    studies = simulation.simulate(
        np.random.default_rng(0), 4000, seeds, comparisons, "equal", 0.3, size
    )
    assert simulation.by_jaxmt(*studies).mean() == pytest.approx(0.8, abs=0.03)


def test_no_interval_reaches_past_what_a_difference_can_be():
    difference = compare_groups(fixed([7.0, 7.2]), fixed([87.0, 94.0]))
    assert difference.low < difference.difference < difference.high == 100
    unknown = compare_groups(fixed([7.0, 7.2]), fixed([87.0, 94.0]), resamples=False)
    assert (unknown.low, unknown.p_value, unknown.significant) == (None, None, None)


@pytest.mark.parametrize(
    ("sentences", "changed", "has_interval"), [(1, 1, False), (100, 5, False), (100, 9, True)]
)
def test_compare_gives_no_interval_that_its_sentences_cannot_support(
    tmp_path, sentences, changed, has_interval
):
    references = [target for _, target in short_pairs(sentences)]
    paths = (
        write_lines(tmp_path / "a", references),
        write_lines(tmp_path / "b", ["Non."] * changed + references[changed:]),
    )
    other = jaxmt.compare(paths[:1], paths)["systems"][1]
    assert (other["interval"] is not None) == (other["p_value"] < 0.05) == has_interval
    assert (
        "too little data" in cli("compare", "--reference", paths[0], *paths).stdout
    ) != has_interval


def test_one_seed_settles_nothing():
    difference = compare_groups(fixed([30.0]), fixed([40.0]))
    assert (difference.covers_seeds, difference.significant) == (False, None)


def test_randomization_matches_trying_every_swap():
    references = [target for _, target in short_pairs(7)]
    systems = [
        [" ".join(line.split()[: 7 - cut]) for line, cut in zip(references, cuts, strict=True)]
        for cuts in ([0, 0, 3, 0, 1, 0, 2], [3, 2, 0, 3, 3, 1, 2])
    ]

    def gap(swaps):
        scores = [
            METRIC.corpus_score([systems[s ^ side][i] for i, s in enumerate(swaps)], [references])
            for side in (0, 1)
        ]
        return abs(scores[0].score - scores[1].score)

    exact = np.mean([gap(swaps) >= gap([0] * 7) - 1e-9 for swaps in product([0, 1], repeat=7)])
    scorer = Scorer([references])
    counts = [scorer.counts(system)["bleu"] for system in systems]
    assert 0.05 < exact < 0.9 and scorer.lines.p_value(MEASURE, *counts) == pytest.approx(
        exact, abs=0.015
    )


def test_a_file_compared_with_its_copy_gets_p_1(files, trained, tmp_path):
    output = trained() / "test/translation.txt"
    command = "compare", "--reference", files / "test.fr", output, shutil.copy(output, tmp_path)
    first, second, third = json.loads(cli(*command, files / "test.fr", "--json").stdout)["systems"]
    assert "p_value" not in first and (second["p_value"], second["interval"]) == (1, [0, 0])
    assert third["bleu"] == pytest.approx(100) and third["p_value"] < 0.01
    assert "has 1 lines" in cli(*command, write_lines(tmp_path / "short", ["a"]), status=1).stderr


def test_the_published_wmt22_scores(corpora):
    outputs = [corpora / f"wmt22/hyp.{name}.de.gz" for name in ("OpenNMT", "PROMT", "Online-W")]
    references = [corpora / f"wmt22/ref.{name}.de.gz" for name in "AB"]
    one, both = (jaxmt.compare(references[:count], outputs)["systems"] for count in (1, 2))
    assert [system["bleu"] for system in one] == pytest.approx(
        [35.6851, 36.1167, 36.5837], abs=1e-4
    )
    assert [system["chrf"] for system in one] == pytest.approx(
        [62.1349, 62.8456, 64.1300], abs=1e-4
    )
    assert [system["bleu"] for system in both] == pytest.approx(
        [48.3994, 48.9722, 48.8621], abs=1e-4
    )
