"""Runs and a study that commit c372253 wrote open, score, resume and extend."""

import json
import shutil
import tarfile
import unicodedata
from pathlib import Path

import pytest
from support.project import lines_of, losses, snapshot
from support.studies import keeps_figures

import jaxmt

ARCHIVE = Path(__file__).with_name("format-1.tar.xz")


@pytest.fixture
def old(tmp_path, monkeypatch):
    """What that commit read in each run. The files are in the current folder."""
    monkeypatch.chdir(tmp_path)
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(filter="data")
    return json.loads(Path("expected.json").read_text())


def test_the_fixtures_are_small_and_name_no_machines_path(old, tmp_path):
    assert ARCHIVE.stat().st_size < 300_000
    assert not [
        name
        for name, content in snapshot(tmp_path).items()
        if b"/tmp" in content or b": /" in content
    ]


@pytest.mark.parametrize("name", ["transformer", "recurrent", "words", "interrupted"])
def test_a_run_opens_scores_resumes_and_extends(old, name):
    expected, before = old[name], snapshot(Path(name))
    assert jaxmt.info(name).items() >= expected["info"].items()
    scores = jaxmt.score(name, "valid.en", "valid.fr")
    assert [score.log_prob for score in scores] == pytest.approx(expected["log_probs"], rel=1e-5)
    assert all(jaxmt.translate(name, "valid.en")) and snapshot(Path(name)) == before

    finished = jaxmt.train(f"{name}.yaml", name)
    assert (
        finished.info()["step"] == 40
        and finished.manifest.jaxmt_format == 3
        and finished.manifest.migration.from_format == 1
    )
    final, test = finished.weight_steps(), finished.test_scores()
    if name in ("transformer", "recurrent"):
        earlier = Path(name, "earlier/1/scores.json")  # if today's search finds other translations
        kept = json.loads(earlier.read_text()) if earlier.exists() else test
        then = expected["info"]["test"]
        assert (
            kept.items() >= {**then, "perplexity": kept["perplexity"], "bleu": kept["bleu"]}.items()
        )
        assert kept["bleu"] == pytest.approx(
            then["bleu"], rel=1e-12
        )  # Python 3.12 rounds a sum otherwise than 3.11
        assert kept["perplexity"] == pytest.approx(then["perplexity"], rel=1e-5)
    if name == "words":
        written = lines_of(Path("words/earlier/1/translation.txt"))
        assert (
            finished.test_translations()
            == [line.replace("<unk>", "⁇") for line in written]
            != written
        )

    extended = jaxmt.train(f"{name}.yaml", name, {"train.steps": 50})
    assert losses(extended.folder) == pytest.approx(expected["losses"], rel=1e-4)
    assert set(final) <= set(extended.checkpoints.steps()) and extended.info()["finished"]


def test_verify_checks_an_old_runs_hashes_logs_and_test(old, monkeypatch):
    monkeypatch.setattr(
        "jaxmt.lifecycle.verify._replay_segments", lambda *_: None
    )  # its bits are another machine's
    for name in "transformer", "words":
        verification = jaxmt.verify(name, full=True)
        assert (
            verification.problems == []
            and "the test translations and scores" in verification.checked
        )


def test_an_old_run_past_a_limit_opens_and_can_be_corrected(old):
    config = Path("transformer/config.yaml")
    config.write_text(config.read_text().replace("beam: 2", "beam: 100000"))
    shutil.rmtree("transformer/test")
    assert jaxmt.Run("transformer").config.decode.beam == 100_000
    assert jaxmt.train("transformer.yaml", "transformer").test_scores()["sentences"] == 24


def test_an_old_run_with_decomposed_references_is_scored_again_to_say_so(old):
    Path("test.fr").write_text(
        unicodedata.normalize("NFD", Path("test.fr").read_text("utf-8")), "utf-8"
    )
    assert (
        jaxmt.train("transformer.yaml", "transformer")
        .test_scores()["signature"]
        .endswith("|norm:nfc")
    )


def test_an_old_run_is_a_parent_whose_default_bleu_tokenizer_is_not_inherited(old, caplog):
    child = {
        "extends": "transformer/config.yaml",
        "train": {"init_from": "transformer", "steps": 2},
    }
    run = jaxmt.train(child, "child", {"data.test": {"source": "train.en", "target": "train.fr"}})
    assert (run.config.decode.bleu_tokenizer, run.manifest.pairs["test_in_parent"]) == ("auto", 200)
    Path("train.en").rename("moved.en")
    assert (
        "test_in_parent"
        not in jaxmt.train(child, "orphan", {"data.train.source": "moved.en"}).manifest.pairs
    )
    assert "overlap with these test sets is unknown" in caplog.text


def test_a_study_reports_keeps_its_runs_and_takes_another_seed(old):
    stored, before = (
        json.loads(Path("study/results.json").read_text()),
        snapshot(Path("study/runs")),
    )
    reported = jaxmt.report("study")
    assert reported.page.exists() and all(map(keeps_figures, reported.runs, stored["runs"]))
    # That release's search could write blank lines, so the one run that is left translates again.
    assert [job.status for job in jaxmt.plan_study("study.yaml", "study")] == [
        "unscored",
        "done",
        "done",
        "done",
    ]
    assert snapshot(Path("study/runs")) == before

    report = jaxmt.study(
        {**json.loads(Path("study.yaml").read_text()), "seeds": [1, 2, 3]}, "study"
    )
    runs = report.runs
    assert [run["params_sha256"] for run in runs[:4]] == [
        run["params_sha256"] for run in stored["runs"]
    ]
    assert all(map(keeps_figures, runs[1:4], stored["runs"][1:]))
    for new, then in zip(report.results.runs[1:4], stored["runs"][1:], strict=True):
        assert new.training.model_dump(include={"curves"})["curves"] == then["curves"]
    assert [run.earlier_search for run in report.results.runs] == [
        False,
        True,
        True,
        True,
        False,
        False,
    ]
    assert sorted(path.name for path in Path("study/runs").glob("*/seed-?")) == [
        "seed-1",
        "seed-3",
        "seed-3",
    ]
    assert "3 runs were translated by an earlier release" in Path("study/table.md").read_text()


def test_the_python_names_of_that_commits_manual_remain():
    names = """Config JaxmtError Run Translator align bench compare connect evaluate export
    info inspect load_config keep_freed_memory plan_study records
    register_attention register_model report score study study_job train
    translate verify"""
    assert all(callable(getattr(jaxmt, name)) for name in names.split())
