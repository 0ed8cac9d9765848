"""Tuning, grids, and variants that share their training."""

import shutil
from pathlib import Path

import pytest
from support import studies
from support.project import cli, copy, lines_of, outcome, snapshot

import jaxmt
from jaxmt import JaxmtError
from jaxmt.studies.spec import load_study

RATES = [0.0001, 0.003, 0.01, 1e38]


def tuned(files, **changes):
    variants = {
        "base": {},
        "gentle": {"train.clip_norm": 0.5, "tune": {"train.learning_rate": RATES[:2]}},
    }
    return studies.spec(files, variants=variants, tune={"train.learning_rate": RATES}, **changes)


def test_each_variant_chooses_on_validation_and_only_chosen_runs_see_the_test_set(
    files, trained, tmp_path
):
    assert [job.status for job in jaxmt.plan_study(tuned(files), tmp_path)] == ["missing"] * 6 + [
        "waiting"
    ] * 4
    with pytest.raises(JaxmtError, match=r"Job 7 needs other jobs\. Run these first: 4, 5"):
        jaxmt.study_job(tuned(files), tmp_path, 7)
    report, jobs = jaxmt.study(tuned(files), tmp_path), jaxmt.plan_study(tuned(files), tmp_path)

    base, gentle = (variant.tuning for variant in report.results.variants)
    direct = jaxmt.evaluate(jobs[1].folder, files / "valid.en", files / "valid.fr")
    assert base.trials[1].scores["bleu"] == direct["bleu"] and base.trials[3].status == "diverged"
    assert base.trials[1].scores["character_perplexity"] == pytest.approx(
        direct["character_perplexity"]
    )
    assert (base.chosen, base.at_edge) == ({"train.learning_rate": 0.01}, [])
    assert (gentle.chosen, gentle.at_edge) == (
        {"train.learning_rate": 0.003},
        ["train.learning_rate"],
    )
    assert {path.parent for path in tmp_path.glob("runs/*/*/test")} == {
        job.folder for job in jobs[6:]
    }
    assert len(list(tmp_path.glob("runs/*/seed-?"))) == 6 + 2 and outcome(
        jobs[6].folder
    ) == outcome(trained())
    assert [len(job.record.evaluations) if job.record else 0 for job in jobs[:6]] == [
        1,
        1,
        2,
        0,
        1,
        2,
    ]
    assert "at the edge of the range" in (tmp_path / "table.md").read_text()
    assert (tmp_path / "figures/tuning-1.svg").exists()


def test_scoring_on_validation_never_translates_the_test_set(files, tmp_path):
    report = jaxmt.study(
        studies.spec(files, variants={"a": {}}, seeds=[1], score_on="valid"), tmp_path
    )
    assert report.results.tests["valid"].sentences == 7 and not list(tmp_path.glob("runs/*/*/test"))
    assert "These are validation scores" in report.page.read_text()


def test_variants_are_crossed_with_a_grid():
    variants = {"pre": {"model.norm": "pre"}, "post": {"model.norm": "post"}}
    study = load_study(
        {"base": "demo", "variants": variants, "grid": {"model.heads": [1, 2]}, "baseline": "post"}
    )
    assert list(study.variants) == [
        "pre, heads=1",
        "pre, heads=2",
        "post, heads=1",
        "post, heads=2",
    ]
    assert study.baseline == "post, heads=1"
    assert (
        study.variants["post, heads=2"].model.norm,
        study.variants["post, heads=2"].model.heads,
    ) == ("post", 2)


def test_variants_that_only_decode_or_choose_weights_otherwise_share_one_run(files, tmp_path):
    variants = {
        "mean": {"train.average_last": 6},
        "greedy": {"decode.beam": 1},
        "loss": {"train.select_by": "loss"},
    }
    settings = {"train.checkpoint_every": 20, "train.validate_every": 60}
    report = jaxmt.study(studies.spec(files, variants=variants, seeds=[1]), tmp_path, settings)
    (run,) = tmp_path.glob("runs/*/seed-1")
    for row, options in zip(
        report.runs,
        (
            {"weights": "20,40,60,80,100,120"},
            {"weights": "best", "beam": 1},
            {"weights": "best-loss"},
        ),
        strict=True,
    ):
        direct = jaxmt.evaluate(run, files / "test.en", files / "test.fr", **options)
        assert (row["bleu"], row["perplexity"]) == (direct["bleu"], direct["perplexity"])
    assert len({row["chrf"] for row in report.runs}) == 3


def test_a_finished_study_takes_another_test_set_and_decoding_without_training(
    shared, files, tmp_path
):
    out = copy(studies.finished(shared, files), tmp_path)
    before = {path: data for path, data in snapshot(out).items() if "checkpoints" in path.parts}
    news = {"source": f"{files}/test.en", "target": [f"{files}/test.fr", f"{files}/test.en"]}
    spec = studies.spec(files, variants={"last two": {"decode.weights": "last-2"}, "base": {}})
    report = jaxmt.study(spec, out, {"data.tests.news": news})
    assert before == {
        path: data for path, data in snapshot(out).items() if "checkpoints" in path.parts
    }
    job = jaxmt.plan_study(spec, out, {"data.tests.news": news})[0]
    direct = jaxmt.evaluate(
        job.folder, files / "test.en", [*map(Path, news["target"])], weights="80,120"
    )
    assert (
        report.tests["news"].runs[0]["bleu"] == direct["bleu"]
        and "nrefs:2" in (out / "tests/news/table.md").read_text()
    )
    assert "nrefs:1" in report.runs[0]["signature"] and "On news" in cli("report", out).stdout

    pruned = studies.spec(files, variants={"base": {}, "all three": {"train.average_last": 3}})
    assert [job.status for job in jaxmt.plan_study(pruned, out)] == ["done", "missing"] * 2


def test_perplexity_is_tested_and_any_two_variants_compare(shared, files, tmp_path):
    out = copy(studies.finished(shared, files), tmp_path)
    report, job = jaxmt.report(out), jaxmt.plan_study(studies.spec(files), out)[0]
    references = lines_of(files / "test.fr")
    log_prob = sum(each.log_prob for each in jaxmt.score(job.folder, files / "test.en", references))
    assert report.runs[0]["character_perplexity"] == pytest.approx(
        2.718281828 ** (-log_prob / len("\n".join([*references, ""])))
    )
    base, slow, _ = report.variants
    assert slow["perplexity_difference"] == pytest.approx(slow["perplexity"] - base["perplexity"])
    assert 0 < slow["perplexity_low"] < slow["perplexity_difference"] < slow["perplexity_high"]
    turned = report.compare(studies.AWKWARD, "base")["perplexity"]
    assert (
        turned["difference"] == pytest.approx(-slow["perplexity_difference"])
        and turned["low"] < -slow["perplexity_high"]
    )
    assert (
        f"base − {studies.AWKWARD}"
        in cli("report", out, "--compare", studies.AWKWARD, "base").stdout
    )


def test_a_deleted_run_is_trained_again_only_if_a_new_score_needs_it(shared, files, tmp_path):
    out, spec = (
        copy(studies.finished(shared, files), tmp_path),
        studies.spec(files, variants={"a": {}}, seeds=[1]),
    )
    (job,) = jaxmt.plan_study(spec, out)
    kept = job.record.evaluations
    shutil.rmtree(job.folder)
    jaxmt.study(spec, out, ["decode.beam=1"])
    assert job.folder.exists() and job.work.record().evaluations.items() >= kept.items()
