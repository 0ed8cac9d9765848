"""Named test sets, several references, and choosing weights after training."""

import subprocess
import sys

import pytest
from support.project import cli, copy, lines_of, outcome, write_lines

import jaxmt
from jaxmt import JaxmtError


def test_a_finished_run_scores_a_new_set_as_sacrebleu_does(files, trained, tmp_path, monkeypatch):
    run, config = copy(trained(), tmp_path), tmp_path / "more.yaml"
    other = write_lines(
        tmp_path / "other.fr",
        jaxmt.Run(run).test_translations()[:9] + lines_of(files / "test.fr")[9:],
    )
    tests = f"{{2016: {{source: {files}/test.en, target: [{files}/test.fr, other.fr]}}}}"
    config.write_text(f"extends: {files}/transformer.yaml\ndata: {{tests: {tests}}}")
    assert "2016:\nBLEU" in cli("train", config, "--out", run).stdout
    scores, folder = jaxmt.info(run)["tests"]["2016"], run / "tests/2016"
    command = (
        sys.executable,
        "-m",
        "sacrebleu",
        files / "test.fr",
        other,
        "-i",
        folder / "translation.txt",
        "-b",
        "-w",
        "4",
    )
    assert scores["bleu"] == pytest.approx(float(subprocess.check_output(command)), abs=1e-4)
    assert scores["bleu"] > jaxmt.info(run)["test"]["bleu"] and lines_of(
        folder / "reference-2.txt"
    ) == lines_of(other)
    jaxmt.train(files / "transformer.yaml", run)
    assert outcome(run) == outcome(trained()) and folder.exists() and not (run / "earlier").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data.tests": {"../up": {"source": "a", "target": "b"}}}, "a test set's name"),
        (
            {"data.tests.news": {"source": "a", "targt": "b"}},
            "Unknown key 'data.tests.news.targt'. Did you mean",
        ),
        (
            {"data.valid": {"source": "a", "target": ["b", "c"]}},
            "only a test set can have several references",
        ),
        (
            {"data.tests.x": {"sacrebleu": "wmt14/ful", "source": "en", "target": "de"}},
            "Did you mean 'wmt14/full'",
        ),
        (
            {"data.tests.x": {"sacrebleu": "wmt14", "source": "en", "target": "ja"}},
            "has no en-ja. It has",
        ),
        ({"decode.weights": "lats-2"}, "names no weights"),
        ({"train.keep": [50]}, "step 50 is never saved"),
    ],
)
def test_mistakes_are_named(files, tmp_path, settings, message):
    with pytest.raises(JaxmtError, match=message):
        jaxmt.train(files / "transformer.yaml", tmp_path / "run", settings)


def test_kept_checkpoints_are_averaged_afterwards(files, tmp_path):
    config, settings = (
        files / "transformer.yaml",
        {"train.checkpoint_every": 20, "train.validate_every": 120},
    )
    run = jaxmt.train(config, tmp_path, settings | {"train.keep": ["last-3", 20]})
    assert run.checkpoints.steps() == [20, 60, 80, 100, 120]
    run = jaxmt.train(config, tmp_path, settings | {"decode.weights": [20, 120]})
    assert (
        run.test_scores()["checkpoints"] == [20, 120] == run.weight_steps()
        and (tmp_path / "earlier/1").exists()
    )
    with pytest.raises(JaxmtError, match=r"needs step 40, and .* has kept only \[20, 60"):
        jaxmt.train(config, tmp_path, settings | {"decode.weights": "last-5"})
    assert jaxmt.Run(tmp_path).config == run.config
