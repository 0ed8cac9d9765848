"""Promise 9: a finished result is never lost."""

import json
import signal
import stat
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from support import studies
from support.project import cli, copy, flip_bit, lines_of, outcome, snapshot, write_lines

import jaxmt
from jaxmt import JaxmtError
from jaxmt.errors import Interrupted
from jaxmt.lifecycle.display import Display

AVERAGING = {
    "train.steps": 30,
    "train.checkpoint_every": 10,
    "train.validate_every": 50,
    "train.average_last": 5,
}


@contextmanager
def interrupted_at(last):
    def update(display, step, *rest):
        if step == last:
            signal.raise_signal(signal.SIGTERM)

    with patch.object(Display, "update", update), pytest.raises(Interrupted):
        yield


def test_a_mistaken_raise_of_steps_leaves_the_finished_model_and_its_scores(files, tmp_path):
    config, pair = files / "transformer.yaml", (files / "test.en", files / "test.fr")
    run = jaxmt.train(config, tmp_path, AVERAGING)
    scores, test = run.test_scores(), snapshot(tmp_path / "test")
    assert "steps 10, 20, 30 (train.average_last is 5, but the run has only 3" in scores["weights"]

    with interrupted_at(95):  # far enough for all three to have been pruned
        jaxmt.train(config, tmp_path, {**AVERAGING, "train.steps": 600_000})
    step, evaluated = jaxmt.info(tmp_path)["step"], jaxmt.evaluate(tmp_path, *pair)
    assert snapshot(tmp_path / "test") == test and evaluated["perplexity"] == scores["perplexity"]
    assert (
        f"finished at step 30, since further training is unfinished, at step {step} of"
        in evaluated["weights"]
    )
    with pytest.raises(JaxmtError, match=f"Set it to {step} to finish there"):
        jaxmt.train(config, tmp_path, AVERAGING)

    run = jaxmt.train(config, tmp_path, {**AVERAGING, "train.steps": step})
    assert run.info()["finished"] and run.test_scores()["checkpoints"] == [60, 70, 80, 90, step]
    assert snapshot(tmp_path / "earlier/1") == test and run.info()["finished_before"] == [
        {"step": 30, "final": [10, 20, 30]}
    ]
    assert jaxmt.evaluate(run, *pair, weights="10,20,30")["perplexity"] == scores["perplexity"]
    assert jaxmt.verify(run, full=True).problems == []


def test_a_raise_waits_until_the_finished_model_is_whole(files, trained, tmp_path):
    run = copy(trained(), tmp_path)
    (run / "checkpoints/120/Thumbs.db").touch()
    assert jaxmt.info(run)["step"] == 120  # a file browser's leftovers are no damage
    flip_bit(run / "checkpoints/120")
    before = snapshot(run)
    with pytest.raises(
        JaxmtError, match=r"120 is damaged.*rebuild it by training with train.steps: 120"
    ):
        jaxmt.train(files / "transformer.yaml", run, ["train.steps=250"])
    assert snapshot(run) == before


def test_a_raise_that_made_no_step_can_be_taken_back(files, trained, tmp_path):
    run = copy(trained(), tmp_path)
    with (
        patch("jaxmt.lifecycle.train._train", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        jaxmt.train(files / "transformer.yaml", run, ["train.steps=600000"])
    jaxmt.train(files / "transformer.yaml", run)
    assert outcome(run) == outcome(trained()) and not (run / "earlier").exists()


def test_an_unfinished_run_says_which_weights_it_lends_and_may_change_its_decoding(
    files, trained, tmp_path
):
    with interrupted_at(50):
        jaxmt.train(files / "transformer.yaml", tmp_path)
    printed = cli(
        "evaluate", tmp_path, "--source", files / "valid.en", "--reference", files / "valid.fr"
    )
    assert (
        "Weights: step 40 (training is unfinished" in printed.stdout
        and "Using step 40" in printed.stderr
    )
    jaxmt.train(files / "transformer.yaml", tmp_path, ["decode.bleu_tokenizer=char"])
    assert (
        outcome(tmp_path)["metrics"] == outcome(trained())["metrics"]
    )  # validation goes on as it began
    assert "tok:char" in jaxmt.info(tmp_path)["test"]["signature"]


def test_new_decode_settings_score_the_test_set_again_without_training(files, trained, tmp_path):
    run = copy(trained(), tmp_path)
    scores = jaxmt.train(files / "transformer.yaml", run, ["decode.beam=1"]).test_scores()
    assert (
        scores["bleu"]
        == jaxmt.evaluate(trained(), files / "test.en", files / "test.fr", beam=1)["bleu"]
    )
    assert scores["made_with"]["decode"]["beam"] == jaxmt.Run(run).config.decode.beam == 1
    assert snapshot(run / "checkpoints") == snapshot(trained() / "checkpoints")
    assert snapshot(run / "earlier/1") == snapshot(trained() / "test")


def test_a_run_with_no_checkpoint_yet_may_be_started_afresh(files, trained, tmp_path):
    with pytest.raises(JaxmtError, match=r"Out of memory: training [\d,]+ parameters"):
        jaxmt.train(
            files / "transformer.yaml",
            tmp_path,
            ["model.width=65536", "model.feed_forward=262144", "seed=3"],
        )
    assert (tmp_path / "config.yaml").exists()
    jaxmt.train(files / "transformer.yaml", tmp_path)
    assert outcome(tmp_path) == outcome(trained())


def test_a_child_counts_the_test_sentences_that_its_ancestors_were_trained_on(
    files, trained, tmp_path
):
    def child(name, parent, lines):
        sides = {
            key: lines_of(files / f"train.{code}")[lines]
            for key, code in (("source", "en"), ("target", "fr"))
        }
        train = {
            key: str(write_lines(tmp_path / f"{name}.{key}", side)) for key, side in sides.items()
        }
        data = json.dumps({"train": train, "valid": [], "test": []})
        settings = "--set", f"data={data}", "--set", f"train={{init_from: {parent}, steps: 2}}"
        return cli("train", files / "transformer.yaml", "--out", tmp_path / name, *settings)

    assert (
        "Overlap: 20 of the 20 pairs share a sentence with the training data behind"
        in child("a", trained(), slice(400)).stdout
    )
    assert "Overlap: 10 of the 10 test pairs" in child("b", tmp_path / "a", slice(400, 600)).stderr


def test_no_output_lands_inside_a_run_or_over_a_study(files, trained, shared, tmp_path):
    run, study = (
        copy(trained(), tmp_path),
        copy(studies.finished(shared, files), tmp_path / "study"),
    )
    (run / "checkpoints").symlink_to((run / "checkpoints").rename(tmp_path / "other-disk"))
    (tmp_path / "link").symlink_to(run / "tokenizer.model")
    (tmp_path / "study.yaml").write_text(json.dumps(studies.spec(files)))
    before, pair = (
        snapshot(tmp_path),
        ("--source", files / "valid.en", "--target", files / "valid.fr"),
    )
    for *command, message in [
        ("translate", run, "--output", run / "tokenizer.model", "inside the run"),
        ("translate", trained(), "--output", tmp_path / "link", "inside the run"),
        ("align", run, *pair, "--output", run / "test/../new.txt", "inside the run"),
        (
            "export",
            run,
            "--format",
            "safetensors",
            "--out",
            run / "checkpoints/120/x",
            "inside the run",
        ),
        ("inspect", run, "A cat.", "--out", run / "checkpoints/120/x.html", "inside the run"),
        ("train", files / "transformer.yaml", "--out", run / "checkpoints/7", "inside the run"),
        ("study", tmp_path / "study.yaml", "--out", run / "study", "inside the run"),
        ("study", tmp_path / "study.yaml", "--out", run, "not a jaxmt study"),
        ("translate", run, "--output", study / "results.json", "belongs to the study"),
        ("inspect", run, "A cat.", "--out", study / "report.html", "belongs to the study"),
        (
            "translate",
            run,
            "--output",
            next(study.glob("runs/*/seed-1.json")),
            "belongs to the study",
        ),
    ]:
        assert message in cli(*command, text="A cat.\n", status=1).stderr
    assert snapshot(tmp_path) == before


def test_a_protected_file_is_refused_and_any_other_keeps_its_mode(trained, tmp_path):
    (output := write_lines(tmp_path / "out", ["earlier"])).chmod(0o444)
    assert (
        "write-protected"
        in cli("translate", trained(), "--output", output, text="\n", status=1).stderr
    )
    assert lines_of(output) == ["earlier"]
    output.chmod(0o660)
    cli("translate", trained(), "--output", output, text="\n")
    assert (lines_of(output), stat.S_IMODE(output.stat().st_mode)) == ([""], 0o660)


def test_a_url_never_becomes_a_local_folder(files, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in [
        ("study", "demo", "--out"),
        ("translate", trained(), "--output"),
        ("export", trained(), "--format", "safetensors", "--out"),
    ]:
        assert "is a URL" in cli(*command, "gs://bucket/run", status=1).stderr
    monkeypatch.setenv("JAXMT_CACHE", "s3://bucket/cache")
    with pytest.raises(JaxmtError, match="is a URL"):
        jaxmt.train(files / "transformer.yaml", "run")
    assert not list(Path().iterdir())


def test_output_appended_to_the_input_is_refused(trained, tmp_path):
    path = write_lines(tmp_path / "text", ["A cat."])
    with path.open("a") as appended, path.open() as redirected:
        command = "translate", trained(), "--batch-size", 1
        assert "also an input" in cli(*command, "--input", path, stdout=appended, status=1).stderr
        assert "also an input" in cli(*command, stdin=redirected, stdout=appended, status=1).stderr
    assert lines_of(path) == ["A cat."]
