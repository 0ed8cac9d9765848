"""Built-in metrics and those of users, in scores, in training and in `compare`."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.project import cli, cli_process, lines_of, short_pairs, write_lines

import jaxmt
from jaxmt.evaluation.metrics import Scorer

EXAMPLE = Path(__file__).parents[2] / "examples/metric_in_a_process.py"
REFERENCES = [target for _, target in short_pairs(40)]
SHORTENED = [line if i % 4 == 0 else line.split(" ", 1)[1] for i, line in enumerate(REFERENCES)]
CHINESE = ["我的朋友昨天买了一辆自行车。", "今天天气很好。"]


def length_error(hypotheses, references, sources):
    return [abs(len(h) - len(r)) for h, r in zip(hypotheses, references, strict=True)]


@pytest.mark.parametrize(
    ("name", "options", "outputs", "references"),
    [
        ("chrf++", "chrf --chrf-word-order 2", SHORTENED, [REFERENCES]),
        # The mean length of these two references is no whole number.
        (
            "ter",
            "ter",
            SHORTENED,
            [REFERENCES, [f"{line} donc" for line in REFERENCES[1:]] + ["x"]],
        ),
        ("ter", "ter --ter-normalized --ter-asian-support", [x[1:] for x in CHINESE], [CHINESE]),
    ],
)
def test_scores_and_signatures_are_sacrebleus(name, options, outputs, references, tmp_path):
    paths = [write_lines(tmp_path / str(i), lines) for i, lines in enumerate(references)]
    output = write_lines(tmp_path / "output", outputs)
    command = [sys.executable, "-m", "sacrebleu", *paths, "-i", output, "-w", "6", "-m"]
    theirs = json.loads(subprocess.check_output([*command, *options.split()]))
    ours = Scorer(references, metrics=[name]).scores(outputs)
    assert 0 < ours[name] == pytest.approx(theirs["score"], abs=1e-6)
    assert ours[f"{name}_signature"] == theirs["signature"]


def test_a_sentence_takes_its_best_reference_and_one_without_any_is_left_out(custom_parts):
    jaxmt.register_metric("length_error", higher_is_better=False)(length_error)
    references = [["ran", "", "went", " "], ["run", "sang", "goes", ""]]
    scorer = Scorer(references, metrics=["exact_match", "length_error", "chrf"])
    outputs = ["run", "", "Went", "anything"]
    scores = scorer.scores(outputs)
    assert scores["exact_match"] == pytest.approx(100 / 3)
    assert scores["length_error"] == pytest.approx(4 / 3)
    assert (scores["sentences"], scores["empty_references"]) == (3, 1)
    without = Scorer([lines[:3] for lines in references]).scores(outputs[:3])
    assert scores["chrf"] == without["chrf"]
    assert scores["chrf_signature"] == without["chrf_signature"] + "|empty:skipped"
    assert set(scores["as_given"]) == {"chrf", "chrf_signature"}


@pytest.mark.parametrize(
    ("returned", "message"),
    [(0.5, "one number for each"), (["a", "b"], "one number for each"), ([1, np.nan], "finite")],
)
def test_a_faulty_metric_is_refused(returned, message, custom_parts):
    jaxmt.register_metric("faulty")(lambda hypotheses, references, sources: returned)
    with pytest.raises(jaxmt.JaxmtError, match=message):
        Scorer([["a", "b"]], metrics=["faulty"]).scores(["a", "b"])


@pytest.mark.parametrize("name", ["bleu", "loss", "perplexity", "a.b", "x_signature", length_error])
def test_a_name_that_would_clash_is_refused(name, custom_parts):
    with pytest.raises(jaxmt.JaxmtError, match="name"):
        jaxmt.register_metric(name)


def test_compare_tests_any_metric(custom_parts):
    jaxmt.register_metric("length_error", higher_is_better=False)(length_error)
    result = jaxmt.compare(REFERENCES, [SHORTENED, REFERENCES], metrics=["length_error", "ter"])
    worse, better = result["systems"]
    errors = np.array(length_error(SHORTENED, REFERENCES, None))
    margin = 1.96 * errors.std() / np.sqrt(len(errors))
    assert worse["length_error"] == errors.mean() and "bleu" not in worse
    assert better["interval"] == better["length_error_interval"]
    assert better["interval"] == pytest.approx(
        -errors.mean() + np.array([-margin, margin]), abs=0.1
    )
    assert better["ter_interval"][1] < 0 and better["ter_p_value"] < 0.001 > better["p_value"]


def test_the_example_scores_in_its_own_process_and_needs_the_sources(tmp_path):
    source = write_lines(tmp_path / "source", ["1 cat, 2 dogs", "3 birds"])
    right = write_lines(tmp_path / "right", ["1 chat, 2 chiens", "3 oiseaux"])
    wrong = write_lines(tmp_path / "wrong", ["1 chat, 7 chiens", "oiseaux"])
    command = "compare", "--reference", right, wrong, right, "--metric", "numbers"
    env = {"JAXMT_PLUGINS": str(EXAMPLE)}
    result = json.loads(cli_process(*command, "--source", source, "--json", env=env).stdout)
    assert [system["numbers"] for system in result["systems"]] == [0.25, 1]
    assert "--source" in cli_process(*command, env=env, status=1).stderr


@pytest.mark.slow
def test_a_users_metric_chooses_the_checkpoint_and_stops_training(files, tmp_path, custom_parts):
    errors = iter([0, 5, 2, 3, 4, 9])  # The first is the trial, and the last is the test set's.
    seen = []

    @jaxmt.register_metric("errors", higher_is_better=False)
    def scripted(hypotheses, references, sources):
        seen.append(sources)
        return [next(errors)] * len(hypotheses)

    settings = {
        "train.select_by": "errors",
        "train.patience": 2,
        "train.validate_every": 5,
        "train.keep": ["best-chrf++"],
        "decode.metrics": ["chrf++"],
    }
    run = jaxmt.train(files / "transformer.yaml", tmp_path / "run", settings)
    rows = [row for row in run.metrics() if "valid_loss" in row]
    assert [row["valid_errors"] for row in rows] == [5, 2, 3, 4] and "valid_bleu" not in rows[0]
    assert run.weight_steps() == run.weight_steps("best-errors") == [10]
    best = max(rows, key=lambda row: (row["valid_chrf++"], -row["valid_loss"]))["step"]
    assert run.weight_steps("best-chrf++") == [best] and best in run.checkpoints.steps()
    assert run.info()["stopped_early"] and run.test_scores()["errors"] == 9
    assert seen[1] == lines_of(files / "valid.en")

    # Training again scores nothing, or else `errors` would run out.
    jaxmt.train(files / "transformer.yaml", tmp_path / "run", settings)
    with pytest.raises(jaxmt.JaxmtError, match="does not measure ter"):
        jaxmt.train(files / "transformer.yaml", tmp_path / "other", {"train.keep": "best-ter"})


def test_compare_takes_runs_and_loads_no_jax_for_their_stored_translations(trained, files):
    runs = [jaxmt.Run(trained(kind)) for kind in ("transformer", "recurrent")]
    folders = [str(run.folder) for run in runs]
    code = (
        f"import jaxmt, json, sys; print(json.dumps(jaxmt.compare(None, {folders!r})));"
        "assert 'jax' not in sys.modules"
    )
    stored = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    expected = jaxmt.compare(files / "test.fr", [run.test_translations() for run in runs])
    for system, folder in zip(expected["systems"], folders, strict=True):
        system["name"] = folder
    assert stored == expected
    assert jaxmt.compare(files / "test.fr", folders, source=files / "test.en") == expected

    mixed = cli("compare", folders[0], files / "test.fr", "--metric", "ter").stdout
    assert "TER (lower is better)" in mixed and "BLEU" not in mixed
    for arguments, message in [
        ([*folders, "--reference", files / "test.en"], "is not the text"),
        ([*folders, "--test", "news"], "Choose from test"),
        ([folders[0], files / "valid.fr"], "has 7 lines"),
        ([folders[0], files], "is not a run"),
    ]:
        assert message in cli("compare", *arguments, status=1).stderr


def test_tokens_of_search_and_of_scoring_agree(trained, files, tmp_path):
    source = write_lines(tmp_path / "source", lines_of(files / "test.en")[:3])
    printed = cli("translate", trained(), "--input", source, "--jsonl").stdout
    found = list(map(json.loads, printed.splitlines()))
    target = write_lines(tmp_path / "target", [record["text"] for record in found])
    printed = cli("score", trained(), "--source", source, "--target", target, "--tokens").stdout
    for record, forced in zip(found, map(json.loads, printed.splitlines()), strict=True):
        assert "".join(record["tokens"]).replace("▁", " ").strip() == record["text"] + "</s>"
        assert forced["tokens"] == record["tokens"]
        assert forced["token_log_probs"] == pytest.approx(record["token_log_probs"], abs=1e-4)
        assert sum(forced["token_log_probs"]) == pytest.approx(forced["log_prob"])

    translator = jaxmt.Translator.load(trained())
    for options in {"split_sentences": "always"}, {"temperature": 2}:
        (two,), (blank,) = translator.search([" ".join(lines_of(source)[:2]), ""], **options)
        assert sum(two.token_log_probs) == pytest.approx(two.log_prob, abs=1e-3)
        assert len(two.tokens) == len(two.token_log_probs) and blank.tokens == []
