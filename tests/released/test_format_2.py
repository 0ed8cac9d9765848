"""Runs and a study that 0.2.0, commit 97ea9e2, wrote open, score, resume and extend."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from released.own_part import SquaredReLU
from scipy import stats
from support.project import lines_of, losses, overlap, snapshot
from support.studies import keeps_figures

import jaxmt
from jaxmt.data.corpus import open_corpus
from jaxmt.inference.provenance import translation_code
from jaxmt.migration.data_rules import changed_batches
from jaxmt.migration.run_files import released_code
from jaxmt.migration.study_results import retested_results
from jaxmt.system.fingerprint import Fingerprint, first_changed

ARCHIVE = Path(__file__).with_name("format-2.tar.xz")
TRAINED = "tagged", "own-part", "interrupted", "both-directions"

NOT_TO_TRAIN = {"done", "unscored", "waiting"}
"""A tuned variant's seeds wait while its trials are translated again."""


@pytest.fixture
def old(tmp_path, monkeypatch, custom_parts):
    """What that commit read in each run. The files are in the current folder."""
    monkeypatch.chdir(tmp_path)
    jaxmt.register_feed_forward("squared")(SquaredReLU)
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(filter="data")
    return json.loads(Path("expected.json").read_text())


def test_the_fixtures_are_small_and_name_no_machines_path(old, tmp_path):
    assert ARCHIVE.stat().st_size < 400_000
    assert not [
        name
        for name, content in snapshot(tmp_path).items()
        if b"/tmp" in content or b": /" in content
    ]


@pytest.mark.parametrize("name", [*TRAINED, "imported"])
def test_a_run_opens_and_translates_without_being_written_to(old, name):
    expected, before = old[name], snapshot(Path(name))
    assert jaxmt.info(name).items() >= expected["info"].items()
    scores = jaxmt.score(name, expected["sources"], "valid.fr")
    assert [score.log_prob for score in scores] == pytest.approx(expected["log_probs"], rel=1e-5)
    assert all(jaxmt.translate(name, expected["sources"])) and snapshot(Path(name)) == before


@pytest.mark.parametrize("name", TRAINED)
def test_a_run_goes_on_with_its_tokenizer_and_sets_and_its_manifest_says_how(old, name):
    expected, tokenizer = old[name], Path(name, "tokenizer.model").read_bytes()
    finished = jaxmt.train(f"{name}.yaml", name)
    assert finished.test_lines("source") == [source for source, _ in expected["test"]]
    assert not Path(name, "earlier").exists()
    extended = jaxmt.train(f"{name}.yaml", name, {"train.steps": 50})
    assert extended.info()["finished"] and extended.tokenizer.data == tokenizer
    migration = json.loads(Path(name, "manifest.json").read_text())["migration"]
    assert (migration["from_format"], migration["after_step"]) == (2, expected["info"]["step"])
    rules = " ".join(migration["changed_rules"])
    assert ("sampling rate" in rules, "held-out" in rules) == (
        name == "tagged",
        name == "both-directions",
    )
    assert (losses(extended.folder) == pytest.approx(expected["losses"], rel=1e-4)) == (not rules)


def test_a_run_that_leaked_stops_leaking_and_owns_up_to_it(old):
    run = jaxmt.train("both-directions.yaml", "both-directions")
    corpus = open_corpus(run.config.data, run.manifest.migration.held_out)
    assert [list(map(list, pairs)) for pairs in (corpus.valid, corpus.test)] == [
        old["both-directions"][split] for split in ("valid", "test")
    ]
    assert (
        overlap(corpus) == {"valid": 0, "test": 0}
        and run.manifest.pairs["kept"] == corpus.size < 360
    )
    assert run.test_scores()["sources_in_train"] == run.manifest.pairs["test_in_train"] == 18
    assert (
        json.loads(Path("both-directions/manifest.original.json").read_text())["jaxmt_format"] == 2
    )
    assert "can't be replayed" in jaxmt.verify(run).problems[0]
    with pytest.raises(jaxmt.JaxmtError, match="<2en>, <2fr>"):
        jaxmt.translate(run, "valid.en")


def test_an_old_count_of_overlap_is_corrected_beside_scores_that_stand(old):
    path = Path("own-part/test/scores.json")
    scores = json.loads(path.read_text())
    path.write_text(json.dumps({**scores, "sources_in_train": 7}))
    assert jaxmt.train("own-part.yaml", "own-part").test_scores()["sources_in_train"] == 0


def test_an_old_trial_that_met_a_non_finite_loss_has_lost(old):
    jaxmt.study("study.yaml", "study")  # The other trials are translated with today's search.
    lost = jaxmt.plan_study("study.yaml", "study")[0]
    lost.work.beside(".json").unlink()
    message = "The loss is non-finite (nan) at step 2. No checkpoint was saved."
    lost.work.beside(".error").write_text(message)
    jobs = jaxmt.plan_study("study.yaml", "study")
    assert jobs[0].diverged and all(job.work for job in jobs)


def test_an_imported_models_old_translations_and_batches_are_not_taken_for_todays(old):
    run = jaxmt.Run("imported")
    recorded = {name: Fingerprint(**each) for name, each in released_code(2).items()}
    assert first_changed(recorded, translation_code())
    Path("train.en").write_text(Path("train.en").read_text().replace(".", "…", 1), "utf-8")
    corpus = open_corpus(jaxmt.load_config("base.yaml").data)
    assert "punctuation" in changed_batches(corpus, run.tokenizer, 0)[0]


def test_an_imported_model_is_fine_tuned(old):
    data = {
        f"data.{split}": {"source": f"{split}.en", "target": f"{split}.fr"}
        for split in ("train", "valid")
    }
    child = jaxmt.train(
        "imported/config.yaml", "child", {**data, "train.steps": 2, "train.batch_tokens": 256}
    )
    assert child.info()["finished"] and len(jaxmt.translate(child, "valid.en")) == len(
        lines_of(Path("valid.en"))
    )


def test_a_tuned_study_trains_nothing_again_and_takes_another_seed(old):
    stored, before = (
        json.loads(Path("study/results.json").read_text()),
        snapshot(Path("study/runs")),
    )
    assert all(map(keeps_figures, jaxmt.report("study").runs, stored["runs"]))
    assert {job.status for job in jaxmt.plan_study("study.yaml", "study")} <= NOT_TO_TRAIN
    assert snapshot(Path("study/runs")) == before
    folders = sorted(Path("study/runs").iterdir())
    report = jaxmt.study(
        {**json.loads(Path("study.yaml").read_text()), "seeds": [1, 2, 3]}, "study"
    )
    assert [run["params_sha256"] for run in report.runs[:4]] == [
        run["params_sha256"] for run in stored["runs"]
    ]
    assert sorted(Path("study/runs").iterdir()) == folders and not [
        *Path("study/runs").glob("one-head-*/seed-[12]")
    ]
    chosen = [each.tuning.chosen for each in report.results.variants]
    assert chosen == [each["tuning"]["chosen"] for each in stored["variants"]]
    assert {job.status for job in jaxmt.plan_study("study.yaml", "study")} == {"done"}


def test_upgrading_jax_along_with_jaxmt_trains_nothing_again(old):
    for record in Path("study/runs").glob("*/variant.json"):
        record.write_text(record.read_text().replace("jax 0.10.2", "jax 0.1"))
    assert {job.status for job in jaxmt.plan_study("study.yaml", "study")} <= NOT_TO_TRAIN

    def trainings():
        return {path: path.stat().st_mtime_ns for path in Path("study").rglob("steps.bin")}

    before = trainings()
    jaxmt.study("study.yaml", "study")
    assert trainings() == before != {}


def test_an_old_interval_gives_back_its_test_set_variance(old):
    results = json.loads(Path("study/results.json").read_text())
    scores, test_set = np.array([[30.0, 30.4], [31.0, 31.9]]), 0.09
    for run in results["runs"]:
        run["bleu"] = scores[int(run["variant"] != "base"), run["seed"] - 1]
    # As that release made it: Student's t with Satterthwaite's degrees of freedom.
    parts = np.array([*scores.var(axis=1, ddof=1) / 2, test_set])
    t = stats.t(parts.sum() ** 2 / (parts**2 / [1, 1, 999]).sum(), scale=parts.sum() ** 0.5)
    margin = t.isf(0.025)
    interval = {
        "low": 1.25 - margin,
        "high": 1.25 + margin,
        "smallest_detectable": margin + t.ppf(0.8),
    }
    results["variants"][1]["versus_baseline"]["bleu"] |= {"difference": 1.25, **interval}
    again = retested_results(results)["variants"][1]["versus_baseline"]["bleu"]
    assert again["test_set_variance"] == pytest.approx(test_set, rel=1e-4)
    assert again["high"] - 1.25 == pytest.approx(stats.t.isf(0.025, 1) * parts[1] ** 0.5)
