"""What may change on resume, and runs that are read while they train or from a read-only disk."""

import os

import pytest
from support.project import cli, copy, snapshot

import jaxmt
from jaxmt import JaxmtError
from jaxmt.runs.logs import read_steps


class Stop(Exception):
    pass


def test_rematerializing_and_logging_may_change_on_resume_and_the_run_still_verifies(
    files, trained, tmp_path
):
    def stop(event):
        if event.step == 49:
            raise Stop

    with pytest.raises(Stop):
        jaxmt.train(files / "transformer.yaml", tmp_path, callbacks=[stop])
    run = jaxmt.train(
        files / "transformer.yaml", tmp_path, {"train.rematerialize": True, "train.log_every": 30}
    )
    assert [row["step"] for row in run.metrics() if "loss" in row] == [
        *range(7, 50, 7),
        60,
        90,
        120,
    ]
    assert read_steps(tmp_path)["loss_sum"][:55] == pytest.approx(
        read_steps(trained())["loss_sum"][:55], rel=1e-3
    )
    assert jaxmt.verify(run, full=True).reproduces


def test_a_finished_run_on_a_read_only_disk_gives_its_scores(files, trained, tmp_path, monkeypatch):
    run, access = copy(trained(), tmp_path), os.access
    (run / ".lock").unlink(missing_ok=True)
    before = snapshot(run)
    # Modes don't stop root, so this stands in for the mount.
    monkeypatch.setattr(
        os,
        "access",
        lambda path, mode, **more: str(path) != str(run) and access(path, mode, **more),
    )
    bleu = jaxmt.Run(run).test_scores()["bleu"]
    assert f"BLEU {bleu:.2f}" in cli("train", files / "transformer.yaml", "--out", run).stdout
    for change, message in (
        ({"train.steps": 130}, "read-only"),
        ({"decode.beam": 3}, "read-only"),
        ({"seed": 2}, "seed"),
    ):
        with pytest.raises(JaxmtError, match=message):
            jaxmt.train(files / "transformer.yaml", run, change)
    assert snapshot(run) == before


def test_info_shows_a_training_runs_progress_and_its_small_numbers(files, tmp_path):
    shown = {}

    def look(event):
        shown[event.step] = dict(
            line.split(maxsplit=1)
            for line in cli("info", tmp_path).stdout.splitlines()
            if " " in line.strip()
        )

    settings = {
        "train.steps": 14,
        "train.checkpoint_every": 10,
        "train.learning_rate": 0.00433,
        "data.test": [],
    }
    jaxmt.train(files / "transformer.yaml", tmp_path, settings, callbacks=[look])
    assert [each["state"] for each in shown.values()] == [
        "unfinished, at step 7 of 14; not saved yet",
        "unfinished, at step 14 of 14; saved at step 10",
    ]
    assert shown[7]["settings"] == "learning_rate 0.00433, warmup 1"
