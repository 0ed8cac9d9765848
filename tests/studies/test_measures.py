"""A study answers in any metric, and for each direction."""

import numpy as np
import pytest
from sacrebleu.metrics import CHRF
from support import studies
from support.project import copy, lines_of, write_lines

import jaxmt
from jaxmt import JaxmtError
from jaxmt.studies.spec import load_study
from jaxmt.studies.tuning import best_trial


@pytest.mark.parametrize(("select_by", "measure"), [("ter", "ter"), ("loss", "bleu")])
def test_the_measure_is_by_default_the_metric_that_selects(files, select_by, measure):
    study = load_study(studies.spec(files), {"train.select_by": select_by})
    assert study.measure == measure == study.metrics[0]


def test_tuning_takes_the_lowest_of_a_metric_that_counts_errors():
    trials = [{"ter": ter, "character_perplexity": 2} for ter in (50, 40, 60)]
    assert best_trial([None, *trials], "ter") == 2


def test_a_finished_study_answers_in_a_users_metric_without_training(
    shared, files, tmp_path, custom_parts
):
    @jaxmt.register_metric("length_error", higher_is_better=False)
    def length_error(hypotheses, references, sources):
        return [abs(len(h) - len(r)) for h, r in zip(hypotheses, references, strict=True)]

    out = copy(studies.finished(shared, files), tmp_path)
    variants = {"base": {}, "slow": {"train.learning_rate": 0.0005}}
    spec = studies.spec(files, variants=variants, measure="length_error")
    jobs = jaxmt.plan_study(spec, out)
    assert {job.status for job in jobs} == {"done"}
    report = jaxmt.study(spec, out)
    references = lines_of(files / "test.fr")
    errors = [
        np.mean(length_error(jaxmt.Run(job.folder).test_translations(), references, None))
        for job in jobs
    ]
    slow = report.results.tests["test"].variants["slow"]
    assert [run.scores["length_error"] for run in slow.runs] == pytest.approx(errors[1::2])
    found = slow.versus_baseline.differences["length_error"]
    assert found.difference == pytest.approx(np.mean(errors[1::2]) - np.mean(errors[::2]))
    assert found.low < found.difference < found.high and "length_error" in report.answer


@pytest.fixture
def multilingual(files, tmp_path):
    """A study of a bilingual baseline, another bilingual variant, and two of both directions."""

    def source(split, language):
        lines = lines_of(files / f"{split}.fr")
        if language == "xx":
            lines = [" ".join(reversed(line.split())) for line in lines]
        target = write_lines(tmp_path / f"{split}.{language}", lines)
        paths = {"source": str(files / f"{split}.en"), "target": str(target)}
        return {**paths, "languages": ["en", language]}

    data = {x: [source(x, "fr"), source(x, "xx")] for x in ("train", "valid", "test")}
    base = {"extends": str(files / "transformer.yaml"), "data": data, "train": {"steps": 40}}
    variants = {
        "French": {"data.train": data["train"][:1]},
        "other": {"data.train": data["train"][1:]},
        "both": {},
        "greedy": {"decode.beam": 1},
    }
    return {"base": base, "variants": variants, "seeds": [1, 2], "measure": "chrf++"}


@pytest.mark.slow
def test_a_bilingual_baseline_is_scored_and_compared_only_on_its_direction(multilingual, tmp_path):
    results = jaxmt.study(multilingual, tmp_path / "out").results
    test = results.tests["test"]
    assert {name: list(each.variants) for name, each in test.by_direction.items()} == {
        "en-fr": ["French", "both", "greedy"],
        "en-xx": ["other", "both", "greedy"],
    }
    assert list(test.variants) == ["both", "greedy"] and results.comparisons == 2
    assert [pair.variants for pair in test.pairs] == [("both", "greedy")]
    french = test.by_direction["en-fr"]
    assert [pair.variants for pair in french.pairs] == [("French", "both"), ("French", "greedy")]

    expected = {}
    for job in jaxmt.plan_study(multilingual, tmp_path / "out"):
        for language in {"French": ["fr"], "both": ["fr", "xx"]}.get(job.variant, ()):
            sources = multilingual["base"]["data"]["test"][0]["source"]
            written = jaxmt.translate(job.folder, sources, to=language)
            references = [lines_of(tmp_path / f"test.{language}")]
            score = CHRF(word_order=2).corpus_score(written, references).score
            expected.setdefault((job.variant, language), []).append(score)
    mean = test.variants["both"].scores["chrf++"]
    assert mean.mean == pytest.approx(np.mean([expected["both", "fr"], expected["both", "xx"]]))
    assert mean.low < mean.mean < mean.high
    found = french.variants["both"].versus_baseline.differences["chrf++"]
    gain = np.mean(expected["both", "fr"]) - np.mean(expected["French", "fr"])
    assert found.difference == pytest.approx(gain)

    del multilingual["variants"]["both"], multilingual["variants"]["greedy"]
    alone = jaxmt.study(multilingual, tmp_path / "out").results.tests["test"]
    assert not alone.variants and alone.by_direction["en-fr"].variants["French"].scores == (
        french.variants["French"].scores
    )


def test_other_sentences_for_a_direction_are_refused(multilingual, files, tmp_path):
    own = {x: str(files / f"train.{code}") for x, code in (("source", "en"), ("target", "fr"))}
    multilingual["variants"]["French"]["data.test"] = {**own, "languages": ["en", "fr"]}
    with pytest.raises(JaxmtError, match=r"Variant 'French': Its data.test is not that of 'both'"):
        jaxmt.plan_study(multilingual, tmp_path / "out")
