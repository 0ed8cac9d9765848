import json
import shutil
import struct

import jax
import numpy as np
import pytest
from support.project import copy, lines_of, losses, outcome, snapshot, write_lines
from tensorboardX.proto import event_pb2

import jaxmt
from jaxmt import JaxmtError
from jaxmt.data.tfrecord import read_records
from jaxmt.runs.logs import EVENTS


def test_a_model_learns_and_logs(trained, kind):
    run = jaxmt.Run(trained(kind))
    rows = [row for row in run.metrics() if "loss" in row]
    assert [row["step"] for row in rows] == [*range(7, 120, 7), 120]
    assert rows[-1]["loss"] < 0.65 * rows[0]["loss"]
    assert (np.diff([[row["tokens"], row["seconds"]] for row in rows], axis=0) > 0).all()
    assert 0.8 * 384 * 120 * 0.8 < rows[-1]["tokens"] <= 384 * 120
    assert [row["step"] for row in run.metrics() if "valid_bleu" in row] == [40, 80, 120]
    events = [event_pb2.Event.FromString(record) for record in read_records(run.folder / EVENTS)]
    logged = [
        value.simple_value
        for event in events
        for value in event.summary.value
        if value.tag == "train/loss"
    ]
    assert logged == [struct.unpack("f", struct.pack("f", row["loss"]))[0] for row in rows]


def test_the_seed_changes_the_run(files, trained, tmp_path):
    jaxmt.train(files / "transformer.yaml", tmp_path, ["seed=2"])
    assert losses(tmp_path)[0] != losses(trained())[0]


def test_a_finished_run_is_left_alone(files, trained, tmp_path):
    run = copy(trained(), tmp_path)
    before = snapshot(run)
    jaxmt.train(files / "transformer.yaml", run)
    assert snapshot(run) == before


def test_auto_precision_is_settled_once(files, tmp_path, monkeypatch):
    settings = ["train.precision=auto", "train.steps=2"]
    monkeypatch.setattr("jaxmt.system.runtime.fastest_precision", lambda: "bfloat16")
    jaxmt.train(files / "transformer.yaml", tmp_path, settings)
    monkeypatch.setattr("jaxmt.system.runtime.fastest_precision", lambda: "float32")
    run = jaxmt.train(files / "transformer.yaml", tmp_path, settings)
    assert run.config.train.precision == "bfloat16"
    assert {leaf.dtype for leaf in jax.tree.leaves(run.params())} == {np.dtype("float32")}


def test_averaging_and_the_best_checkpoint(files, tmp_path):
    settings = ["train.average_last=3", "train.checkpoint_every=20", "train.steps=110"]
    run = jaxmt.train(files / "transformer.yaml", tmp_path, settings)
    assert run.test_scores()["checkpoints"] == [80, 100, 110]
    tables = [run.params(step)["embeddings"]["target"] for step in (80, 100, 110)]
    np.testing.assert_allclose(
        run.params()["embeddings"]["target"], np.mean(tables, axis=0), atol=1e-6
    )
    best = max(
        (row for row in run.metrics() if "valid_bleu" in row),
        key=lambda r: (r["valid_bleu"], -r["valid_loss"]),
    )
    assert run.weight_steps("best") == [best["step"]]
    assert 20 not in run.checkpoints.steps()


def test_early_stopping(files, tmp_path):
    wrong = write_lines(tmp_path / "wrong.fr", ["zzz qqq xxx kkk"] * 7)
    settings = {"data.valid.target": str(wrong), "train.patience": 2, "train.validate_every": 15}
    run = jaxmt.train(files / "transformer.yaml", tmp_path / "run", settings)
    info = run.info()
    assert info["stopped_early"] and info["step"] == info["best"]["step"] + 30 < 120
    assert info["test"]["checkpoints"] == [info["best"]["step"]]
    with pytest.raises(JaxmtError, match="stopped early"):
        jaxmt.train(files / "transformer.yaml", tmp_path / "run", {**settings, "train.steps": 500})


def test_the_test_set_has_no_say_in_training_or_selection(files, trained, tmp_path):
    """Promise 6."""
    other = ["data.test={source: %s, target: %s}" % (files / "valid.en", files / "valid.fr")]  # noqa: UP031
    jaxmt.train(files / "transformer.yaml", tmp_path, other)
    ours, theirs = outcome(tmp_path), outcome(trained())
    assert [ours[key] == theirs[key] for key in ("best", "metrics", "translations")] == [
        True,
        True,
        False,
    ]


def test_validation_and_test_sets_are_never_filtered(files, tmp_path):
    """Promise 5."""
    sources = [*lines_of(files / "valid.en")[:3], "", "the cat " * 10]
    pair = {
        "source": str(write_lines(tmp_path / "en", sources)),
        "target": str(write_lines(tmp_path / "fr", "abcde")),
    }
    settings = {"data.valid": pair, "data.test": pair, "train.steps": 2, "data.max_length": 16}
    run = jaxmt.train(files / "transformer.yaml", tmp_path / "run", settings)
    assert run.manifest.pairs["valid"] == run.test_scores()["sentences"] == 5
    assert lines_of(run.folder / "test/source.txt") == [line.strip() for line in sources]


def test_raising_steps_continues_and_a_replay_follows_the_change(files, trained, tmp_path):
    folder = copy(trained(), tmp_path)
    run = jaxmt.train(files / "transformer.yaml", folder, ["train.steps=150"])
    assert [(launch.after_step, launch.steps) for launch in run.manifest.launches] == [
        (0, 120),
        (120, 150),
    ]
    assert losses(folder)[:18] == losses(trained()) and run.info()["step"] == 150
    assert run.test_scores()["checkpoints"] == run.weight_steps()
    assert jaxmt.verify(folder, full=True).problems == []


@pytest.mark.parametrize(
    "change", ["seed=2", "model.dropout=0.2", "train.steps=100", "train.precision=bfloat16"]
)
def test_a_changed_config_is_refused_by_key(files, trained, tmp_path, change):
    """Promise 7."""
    run = copy(trained(), tmp_path)
    before = snapshot(run)
    with pytest.raises(JaxmtError, match=change.split("=")[0] + " was "):
        jaxmt.train(files / "transformer.yaml", run, [change])
    assert snapshot(run) == before


def test_data_may_move_but_not_change(files, trained, tmp_path):
    run, moved = copy(trained(), tmp_path), shutil.copytree(files, tmp_path / "moved")
    jaxmt.train(moved / "transformer.yaml", run)
    assert outcome(run) == outcome(trained())
    write_lines(moved / "train.fr", ["Autre chose.", *lines_of(files / "train.fr")[1:]])
    with pytest.raises(JaxmtError, match=r"data\.train differs"):
        jaxmt.train(moved / "transformer.yaml", run)
    assert "data.train" in jaxmt.verify(run).problems[0]


def test_fine_tuning_starts_from_the_parents_weights_and_outlives_it(files, trained, tmp_path):
    parent = copy(trained(), tmp_path)
    settings = {"train.init_from": str(parent), "train.steps": 14, "data.max_pairs": 500}
    with pytest.raises(JaxmtError, match=r"don't fit this model"):
        jaxmt.train(files / "transformer.yaml", tmp_path / "run", {**settings, "model.width": 16})
    run = jaxmt.train(files / "transformer.yaml", tmp_path / "run", settings)
    assert run.checkpoints.progress(0).params_sha256 == outcome(parent)["best"]
    assert losses(run.folder)[0] < 0.7 * losses(parent)[0]
    other = parent / "checkpoints" / ("80" if jaxmt.Run(parent).weight_steps() == [120] else "120")
    with pytest.raises(JaxmtError, match=r"train\.init_from was"):
        jaxmt.train(
            files / "transformer.yaml", run.folder, {**settings, "train.init_from": str(other)}
        )
    shutil.rmtree(parent)
    assert jaxmt.verify(run, full=True).problems == []


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "config.yaml"])
def test_a_folder_that_is_not_a_run_is_untouched(files, tmp_path, name):
    (tmp_path / name).write_text(json.dumps({"mine": 1}))
    before = snapshot(tmp_path)
    with pytest.raises(JaxmtError, match="not a jaxmt run"):
        jaxmt.train(files / "transformer.yaml", tmp_path)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("tokenizer.vocab_size=50000", r"too large for this corpus. Set it to \d+ or less"),
        ("tokenizer.vocab_size=100", r"too small.* or more"),
        ("train.batch_tokens=4", "Raise train.batch_tokens"),
        ("data.max_length=2", "No training pair is left"),
        ("model.scoring=additve", "Did you mean 'additive'"),
    ],
)
def test_a_refused_config_leaves_no_run_behind(files, tmp_path, change, message):
    with pytest.raises(JaxmtError, match=message):
        jaxmt.train(files / "transformer.yaml", tmp_path / "run", [change])
    assert not (tmp_path / "run").exists()
