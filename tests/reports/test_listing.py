"""`jaxmt runs`, on copies of real runs and studies."""

import fcntl
import json
import shutil
import subprocess
import sys
import threading

import pytest
from support import results as made
from support import studies
from support.project import cli, snapshot

import jaxmt
from jaxmt.config import dump_config
from jaxmt.config.loading import read_stored_config
from jaxmt.lifecycle.claim import claim
from jaxmt.runs.quick_run import QuickRun


def copy_with(run, folder, *overrides):
    """Copy a run without its weights, which a list must not need, and edit its config."""
    shutil.copytree(run, folder, ignore=shutil.ignore_patterns("params", "optimizer"))
    if overrides:
        config = read_stored_config(run / "config.yaml", overrides)
        (folder / "config.yaml").write_text(dump_config(config))
    return folder


@pytest.fixture
def runs(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_with(trained(), tmp_path / "runs/a")
    copy_with(trained(), tmp_path / "runs/b", "train.steps=1000")
    better = copy_with(trained(), tmp_path / "runs/deep/c", "train.learning_rate=1e-9")
    scores = json.loads((better / "test/scores.json").read_text())
    (better / "test/scores.json").write_text(json.dumps(scores | {"bleu": 99.0}))
    return tmp_path / "runs"


def test_runs_are_listed_with_their_state_scores_and_the_settings_that_differ(runs):
    before = snapshot(runs)
    a, b, c = json.loads(cli("runs", "runs", "--json").stdout)
    assert [(each["path"], each["state"], each["done"], each["total"]) for each in (a, b, c)] == [
        ("runs/a", "finished", 120, 120),
        ("runs/b", "stopped", 120, 1000),
        ("runs/deep/c", "finished", 120, 120),
    ]
    assert c["settings"] == {"train.steps": 120, "train.learning_rate": 1e-9}
    stored = json.loads((runs / "a/test/scores.json").read_text())
    best = json.loads((runs / "a/checkpoints/120/progress.json").read_text())["best"]
    assert (a["scores"]["chrf"], a["scores"]["valid_loss"]) == (stored["chrf"], best["loss"])

    header, first, second, _, _, usual = cli("runs", "runs").stdout.splitlines()
    assert header.split()[:5] == ["Path", "State", "Progress", "BLEU", "chrF"]
    assert "train." not in first and second.endswith("train.steps: 1000")
    assert usual.endswith("train.steps: 120") and "train.learning_rate: 0.01" in usual
    assert snapshot(runs) == before


def test_the_order_is_best_first_and_those_without_the_key_are_last(runs):
    def order(key):
        return "".join(entry.path[-1] for entry in jaxmt.list_runs("runs", key))

    shutil.rmtree(runs / "a/test")
    for name, ter in ("b", 30.0), ("deep/c", 40.0):
        path = runs / name / "test/scores.json"
        path.write_text(
            json.dumps(json.loads(path.read_text()) | {"ter": ter, "ter_signature": ""})
        )
    assert [order(key) for key in ("bleu", "-bleu", "ter")] == ["cba", "bca", "bca"]
    assert [order(key) for key in ("train.learning_rate", "progress", "seed")] == [
        "cab",
        "acb",
        "abc",
    ]
    assert "Did you mean 'bleu'" in cli("runs", "runs", "--sort", "blue", status=1).stderr


def test_damage_loops_and_strange_files_stop_nothing(runs):
    (runs / "a/config.yaml").write_text("- " * 100_000)
    (runs / "b/checkpoints/120/progress.json").write_text("{")
    (runs / "deep/loop").symlink_to(runs)
    (runs / "other").mkdir()
    (runs / "other/manifest.json").write_text("{}")
    entries = jaxmt.list_runs("runs")
    assert [entry.state for entry in entries] == ["damaged", "damaged", "finished"]
    assert "progress.json is damaged" in cli("runs", "runs").stderr
    assert "no run or study" in cli("runs", "runs/other").stderr
    assert "not a folder" in cli("runs", "nowhere", status=1).stderr


def test_the_quick_reader_follows_yaml_1_2(trained, tmp_path):
    changes = ["data.train.tag=<no>", "train.freeze=[no, '010']", "train.epsilon=1e-9"]
    run = copy_with(trained(), tmp_path / "run", *changes)
    assert QuickRun(run).config == jaxmt.Run(run).config
    assert QuickRun(run).config.train.freeze == ("no", "010")


def test_a_run_is_running_while_it_trains(files, tmp_path):
    seen = []
    jaxmt.train(
        files / "transformer.yaml",
        tmp_path / "run",
        ["train.steps=14"],
        callbacks=[lambda event: seen.extend(jaxmt.list_runs(tmp_path))],
    )
    assert {entry.state for entry in seen} == {"running"}
    assert 0 < seen[0].done <= seen[-1].done == 14
    assert jaxmt.list_runs(tmp_path)[0].state == "finished"


def test_a_study_is_listed_with_its_jobs_and_its_best_variant(shared, files, tmp_path):
    study, *its_runs = jaxmt.list_runs(studies.finished(shared, files))
    assert (study.kind, study.state) == ("study", "failed")
    assert 0 < study.done < study.total
    assert [run.state for run in its_runs].count("finished") == 4

    (tmp_path / "results.json").write_text(json.dumps(made.pipeline_study()))
    (study,) = jaxmt.list_runs(tmp_path)
    assert (study.best_variant, study.scores) == ("back-translated", {"length_error": 1})


def test_a_look_at_the_lock_does_not_keep_a_run_from_being_trained(runs):
    with (runs / "a/.lock").open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        threading.Timer(0.02, fcntl.flock, [file, fcntl.LOCK_UN]).start()
        with claim(runs / "a"):
            assert jaxmt.list_runs("runs/a")[0].state == "running"


@pytest.mark.slow
def test_200_runs_are_listed_without_jax(trained, tmp_path):
    for number in range(200):
        config = copy_with(trained(), tmp_path / str(number)) / "config.yaml"
        config.write_text(config.read_text().replace("seed: 1", f"seed: {number}"))
    (tmp_path / "study").mkdir()
    (tmp_path / "study/results.json").write_text(json.dumps(made.grid_study()))
    script = "import sys; sys.modules['jax'] = None; from jaxmt.cli import main; main()"
    command = [sys.executable, "-c", script, "runs", tmp_path]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.count("finished") == 201
