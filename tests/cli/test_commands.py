import json
import os
import pty
import select
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support.project import cli, cli_process, lines_of, start, write_lines

import jaxmt


def test_help_imports_nothing_heavy():
    heavy = "('jax', 'numpy', 'pydantic')"
    code = f"import sys, jaxmt.cli; print([name for name in {heavy} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
    assert "translate" in cli("--help").stdout


def test_version_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert cli("--version").stdout == f"jaxmt {project['version']}\n"


@pytest.mark.slow
def test_translate_keeps_lines_in_step(trained):
    """Promise 5."""
    lines = ["A cat sees a book.", "", "My dog\rhides\u2028a bag.", " \t", "Two kings want a car."]
    result = cli_process(
        "translate",
        trained(),
        text="\ufeff" + "\r\n".join(lines),
        env={"LC_ALL": "C", "PYTHONUTF8": "0"},
    )
    assert result.stdout.split("\n") == [*jaxmt.translate(trained(), lines), ""]
    assert [bool(line) for line in result.stdout.splitlines()] == [True, False, True, False, True]


def test_a_failure_leaves_the_output_file_as_it_was(trained, tmp_path):
    source, output = tmp_path / "in", write_lines(tmp_path / "out", ["earlier work"])
    source.write_bytes(b"A cat.\nA caf\xe9.\n")
    command = "translate", trained(), "--input", source, "--output", output, "--batch-size", 1
    assert "line 2" in cli(*command, status=1).stderr
    assert lines_of(output) == ["earlier work"] and sorted(tmp_path.iterdir()) == [source, output]
    cli(*command, "--encoding", "cp1252", "--n-best", 2)
    assert [line.split("\t")[0] for line in lines_of(output)] == ["1", "1", "2", "2"]
    assert (
        "also an input"
        in cli("translate", trained(), "--input", source, "--output", source, status=1).stderr
    )
    with source.open() as redirected:
        assert (
            "also an input"
            in cli("translate", trained(), "--output", source, stdin=redirected, status=1).stderr
        )


@pytest.mark.slow
def test_a_terminal_is_answered_line_by_line(trained):
    keyboard, terminal = pty.openpty()
    with start("translate", trained(), stdin=terminal) as process:
        os.write(keyboard, b"A cat sees a book.\n")
        answered = select.select([process.stdout], [], [], 120)[0]
        os.write(keyboard, b"\x04")
        assert answered and process.stdout.read().splitlines() == jaxmt.translate(
            trained(), ["A cat sees a book."]
        )


@pytest.mark.slow
def test_a_terminal_shows_a_progress_bar(files, tmp_path):
    screen, terminal = pty.openpty()
    shown = b""
    with start(
        "train",
        files / "transformer.yaml",
        "--out",
        tmp_path,
        stderr=terminal,
        env={"TERM": "xterm"},
    ) as process:
        while process.poll() is None:
            shown += os.read(screen, 65536) if select.select([screen], [], [], 0.1)[0] else b""
    assert process.returncode == 0
    assert (
        all(
            part.encode() in shown
            for part in (
                "━",
                "tokens/s",
                "left",
                "epoch",
                "compiling",
                "validating",
                "Testing",
                "will take",
            )
        )
        and b"step 7/120" not in shown
    )


def test_evaluate_gives_what_sacrebleus_own_command_gives(files, trained, kind):
    """Promise 6."""
    source, reference = files / "test.en", files / "test.fr"
    ours = json.loads(
        cli(
            "evaluate", trained(kind), "--source", source, "--reference", reference, "--json"
        ).stdout
    )
    command = [
        sys.executable,
        "-m",
        "sacrebleu",
        reference,
        "-i",
        trained(kind) / "test/translation.txt",
    ]
    bleu, chrf = json.loads(subprocess.check_output([*command, "-m", "bleu", "chrf", "-w", "6"]))
    assert (ours["bleu"], ours["chrf"]) == pytest.approx((bleu["score"], chrf["score"]), abs=1e-6)
    assert ours["signature"] == bleu["signature"] and ours["bleu"] > 0
    assert jaxmt.info(trained(kind))["test"]["bleu"] == ours["bleu"]


def test_score_and_info(files, trained):
    pair = files / "valid.en", files / "valid.fr"
    printed = cli("score", trained(), "--source", pair[0], "--target", pair[1]).stdout.split()
    assert list(map(float, printed)) == pytest.approx(
        [each.log_prob for each in jaxmt.score(trained(), *pair)]
    )
    info = json.loads(cli("info", trained(), "--json").stdout)
    assert (info["step"], len(info["params_sha256"])) == (120, 64)
    assert (
        info["parameters"]
        == 3 * (4 * 32 * 32 + 4 * 32) + 2 * (2 * 32 * 128 + 128 + 32) + 10 * 32 + 700 * 32
    )


def test_mistakes_get_one_line_and_no_traceback(files, trained, tmp_path):
    result = cli("train", "demo", "--out", tmp_path, "--set", "train.step=3", status=1)
    assert (result.stdout, result.stderr) == (
        "",
        "error: Unknown key 'train.step'. Did you mean 'steps'?\n",
    )
    result = cli(
        "score", trained(), "--source", files / "test.en", "--target", files / "valid.fr", status=1
    )
    assert "test.en has 23 lines" in result.stderr and "valid.fr has 7 lines" in result.stderr


@pytest.mark.slow
def test_output_to_a_redirected_standard_output_keeps_what_is_there(trained, tmp_path):
    with write_lines(tmp_path / "log", ["earlier"]).open("a") as log:
        cli_process("translate", trained(), "--output", "/dev/stdout", text="\n", stdout=log)
    assert lines_of(tmp_path / "log") == ["earlier", ""]


def test_an_ensemble_writes_json_lines_with_n_best_lists_and_alignments(trained):
    runs, lines = (
        [trained("recurrent"), trained()],
        ["A cat sees a book.", "", 'My "dog" hides\ta bag.'],
    )
    output = cli("translate", *runs, "--alignments", "--n-best", 2, text="\n".join(lines)).stdout
    records, translator = list(map(json.loads, output.splitlines())), jaxmt.Translator.load(runs)
    assert [(record["line"], record["source"]) for record in records] == list(enumerate(lines, 1))
    for record, expected in zip(records, translator.search(lines, n_best=2), strict=True):
        assert [(each["text"], each["score"], each["log_prob"]) for each in record["n_best"]] == [
            (each.text, pytest.approx(each.score), pytest.approx(each.log_prob))
            for each in expected
        ]
        assert record["n_best"][0].items() <= record.items()
        for each in record["n_best"]:
            links = [tuple(map(int, link.split("-"))) for link in each["alignment"].split()]
            assert sorted(j for _, j in links) == list(range(len(each["text"].split())))
            assert all(i < len(record["source"].split()) for i, _ in links)


@pytest.mark.slow
def test_sampling_repeats_in_another_process_line_by_line(files, trained):
    options = (
        "--temperature",
        0.9,
        "--top-k",
        50,
        "--top-p",
        0.95,
        "--seed",
        7,
        "--mbr",
        3,
        "--batch-size",
        1,
    )
    printed = cli_process(
        "translate", trained(), "--input", files / "valid.en", *options
    ).stdout.splitlines()
    assert printed == jaxmt.translate(
        trained(), files / "valid.en", temperature=0.9, top_k=50, top_p=0.95, seed=7, mbr=3
    )


def test_the_coverage_penalty_reaches_the_search(files, trained):
    source = files / "valid.en"
    command = "translate", trained(), "--input", source, "--jsonl"
    printed = cli(*command, "--coverage-penalty", 2).stdout
    expected = jaxmt.Translator.load(trained()).search(lines_of(source), coverage_penalty=2)
    scores = [json.loads(line)["score"] for line in printed.splitlines()]
    assert scores == pytest.approx([hypotheses[0].score for hypotheses in expected])
    assert printed != cli(*command).stdout

    command = "evaluate", trained(), "--source", source, "--reference", files / "valid.fr"
    assert "coverage_penalty" in cli(*command, "--coverage-penalty", 99, status=1).stderr
