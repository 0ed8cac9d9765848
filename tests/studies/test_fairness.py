"""Promise 8: studies that once certified a wrong conclusion."""

import json
import shutil

import pytest
from sacrebleu import corpus_bleu
from support import studies
from support.project import copy, lines_of, short_pairs, write_lines

import jaxmt
from jaxmt import JaxmtError
from jaxmt.studies.spec import load_study


def pair_of_files(folder, name, pairs):
    return {
        side: str(write_lines(folder / f"{name}.{side}", lines))
        for side, lines in zip(("source", "target"), zip(*pairs, strict=True), strict=True)
    }


def split(files, name):
    return {"source": f"{files}/{name}.en", "target": f"{files}/{name}.fr"}


def test_a_leak_keeps_its_score_but_is_tested_on_what_neither_saw(files, tmp_path):
    test = short_pairs(1090)[1030:]
    back_translated = [("Un.", target) for _, target in test[20:30]]
    leak = [
        split(files, "train"),
        {
            **pair_of_files(tmp_path, "leak", test[:20] + back_translated),
            "weight": 20,
            "as_is": True,
        },
    ]
    everything = [split(files, "train"), pair_of_files(tmp_path, "test", test)]
    variants = {"clean": {}, "leaky": {"data.train": leak}, "all": {"data.train": everything}}
    spec = studies.spec(files, variants=variants, seeds=[1])
    settings = {
        "data.test": everything[1],
        "tokenizer.pinned": str(jaxmt.train(files / "transformer.yaml", tmp_path / "run").folder),
    }
    report = jaxmt.study(spec, tmp_path / "out", settings)

    outputs = [
        jaxmt.Run(job.folder).test_translations()
        for job in jaxmt.plan_study(spec, tmp_path / "out", settings)
    ]
    whole, unseen = (
        [corpus_bleu(x[start:], [[t for _, t in test[start:]]]).score for x in outputs]
        for start in (0, 30)
    )
    _, leaky, everything = report.variants
    assert (leaky["seen_sentences"], leaky["compared_on"], leaky["bleu"]) == (
        30,
        30,
        pytest.approx(whole[1]),
    )
    assert (
        leaky["bleu_difference"] == pytest.approx(unseen[1] - unseen[0])
        and whole[1] - whole[0] > leaky["bleu_difference"] + 5
    )
    assert everything["compared_on"] == 0 and "bleu_difference" not in everything
    assert "Can't tell for all" in report.answer
    for name in "table.md", "table.tex", "report.html":
        text = (tmp_path / "out" / name).read_text()
        assert "neither side had seen" in text and "1,030" in text and "other text" in text


@pytest.mark.parametrize(
    ("changes", "overrides", "message"),
    [
        (
            {"variants": {"20": {"train.steps": 20}, "2000": {"train.steps": 2000}}},
            ["train.steps=60"],
            "varies train.steps",
        ),
        (
            {"variants": {"a": {}, "b": {"model": {"heads": 1}}}},
            ["model={heads: 4}"],
            "varies model.heads",
        ),
        (
            {"variants": {}, "grid": {"decode.beam": [1, 2]}},
            ["decode.beam=3"],
            "varies decode.beam",
        ),
        (
            {"variants": {"a": {}}, "tune": {"train.warmup": [1, 2]}},
            ["train.warmup=3"],
            "varies train.warmup",
        ),
        (
            {"tune": {"train.learning_rate": [0.1, 0.2]}},
            [],
            "sets train.learning_rate, and `tune` would erase",
        ),
        ({"grid": {"train.learning_rate": [0.1, 0.2]}}, [], "`grid` varies train.learning_rate"),
        ({"tune": {"data.test.source": ["a", "b"]}}, [], "can't choose data.test"),
    ],
)
def test_nothing_erases_what_a_study_varies(files, changes, overrides, message):
    with pytest.raises(JaxmtError, match=message):
        load_study(studies.spec(files, **changes), overrides)


@pytest.mark.parametrize("key", ["data.valid", "data.tests.news"])
def test_validating_on_a_test_set_is_refused(files, tmp_path, key):
    shouted = [(s.upper(), t) for s, t in short_pairs(30)[(7 if key == "data.valid" else 0) :]]
    with pytest.raises(JaxmtError, match=r"validates on its test set.*score_on: valid"):
        jaxmt.plan_study(
            studies.spec(files), tmp_path / "out", {key: pair_of_files(tmp_path, "x", shouted)}
        )


def test_a_vocabulary_ablation_must_train_on_the_same_pairs(files, tmp_path):
    spec = studies.spec(files, variants={"large": {}, "small": {"tokenizer.vocab_size": 400}})
    with pytest.raises(
        JaxmtError, match=r"'large' and 'small' would train on different pairs.* of 1,000"
    ) as refusal:
        jaxmt.plan_study(spec, tmp_path, {"data.max_length": 16, "data.max_dropped": 1})
    enough = str(refusal.value).split("Set data.max_length: ")[1].split()[0]
    assert len(jaxmt.plan_study(spec, tmp_path, [f"data.max_length={enough}"])) == 4
    asked = studies.spec(files, variants={"all": {}, "half": {"data.max_pairs": 500}})
    assert len(jaxmt.plan_study(asked, tmp_path)) == 4


def test_one_run_never_counts_twice(shared, files, tmp_path):
    out, spec = (
        copy(studies.finished(shared, files), tmp_path),
        studies.spec(files, variants={"base": {}, "again": {}}),
    )
    first, _, second, _ = jaxmt.plan_study(spec, out)
    original, duplicate = (job.work.beside(".json") for job in (first, second))
    shutil.copy(original, duplicate)
    with pytest.raises(JaxmtError, match=r"seed-2\.json is a copy"):
        jaxmt.study(spec, out)
    duplicate.write_text(json.dumps(first.record.model_dump() | {"stamp": second.record.stamp}))
    report = jaxmt.study(spec, out)
    assert [run["status"] for run in report.runs] == ["done", "done", "duplicate", "duplicate"]
    assert "bleu_p_value" not in report.variants[1] and "same experiment as again" in report.answer


def test_a_parents_exposure_counts_and_the_study_outlives_its_parents(files, trained, tmp_path):
    clean = copy(trained(), tmp_path / "a")
    seen = {
        "data.train": [split(files, "train"), split(files, "test")],
        "tokenizer.pinned": str(clean),
        "train.steps": 40,
    }
    leaky = jaxmt.train(files / "transformer.yaml", tmp_path / "leaky", seen).folder
    variants = {
        x.name: {"train.init_from": str(x), "tokenizer.pinned": str(clean)} for x in (clean, leaky)
    }
    spec, settings = studies.spec(files, variants=variants, seeds=[1]), {"train.steps": 5}
    before = jaxmt.study(spec, tmp_path / "out", settings)
    assert [row["seen_sentences"] for row in before.variants] == [
        0,
        len(lines_of(files / "test.en")),
    ]
    for folder in clean, leaky:
        shutil.rmtree(folder)
    assert jaxmt.study(spec, tmp_path / "out", settings).results == before.results


def test_defaults_that_follow_another_key_are_shown(files, tmp_path):
    spec = studies.spec(
        files, variants={"short": {"train.steps": 20}, "long": {"train.steps": 40}}, seeds=[1]
    )
    results = jaxmt.study(spec, tmp_path).results
    assert results.baseline_settings == {"train.steps": 20, "train.warmup": 2}
    short, long = results.variants
    assert long.changes == {"train.steps": 40, "train.warmup": 4}
    # Six operations for each weight and token is the usual rule. It leaves out attention, and the
    # source's length.
    assert 0.9 < short.flops.mean / (6 * short.parameters.mean * short.tokens.mean) < 1.15
