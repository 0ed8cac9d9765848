"""Input past a limit is refused at once, and running out of memory gives advice."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.project import cli, short_pairs, write_lines

import jaxmt
from jaxmt import JaxmtError

DEEP = "[" * 2000 + "]" * 2000


def refusals(folder, files, run, megabytes):
    """List commands with parts of their messages. `megabytes` sizes a compressed long line."""

    def file(name, content):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    def train(*settings):
        return (
            "train",
            files / "transformer.yaml",
            "--out",
            folder / "run",
            *(x for s in settings for x in ("--set", s)),
        )

    def config(name, text):
        return "train", file(name, f"extends: demo\n{text}"), "--out", folder / "run"

    def study(name, **keys):
        return "study", file(name, json.dumps({"base": "demo", **keys})), "--out", folder / "study"

    (folder / "loop").symlink_to(folder / "loop")
    aliases = "a0: &a0 [x, x]\n" + "".join(
        f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12)
    )
    huge = file("huge.gz", gzip.compress(b"a" * 10**6) * megabytes)
    return [
        (
            ("translate", run, "--input", file("long", "a " * 25 * megabytes * 333)),
            "limit of 1,000,000 characters",
        ),
        (("translate", run, "--input", huge), "limit of 1,000,000 characters"),
        (
            train(f"data.train={{csv: {huge}, source: 1, target: 2}}"),
            "limit of 1,000,000 characters",
        ),
        (("translate", run, "--beam", 2500), "limit is 1,024"),
        (("translate", run, "--mbr", 100_000), "limit is 1,024"),
        (("translate", run, "--sample", "--n-best", 100_000), "limit is 1,024"),
        (("translate", run, "--batch-size", 10**12), "limit is 65,536"),
        (train("model.layers=100000"), "model.layers is 100000, and the limit is 256"),
        (train("model.width=1000000000001"), "not divisible"),
        (train("model.width=1000000000000"), "limit is 65,536"),
        *(
            (train(f"{key}={10**12}"), f"{key} is")
            for key in ("train.batch_tokens", "train.accumulation", "data.held_out")
        ),
        (train(f"decode.max_extra_length={10**12}"), "limit is 4,096"),
        (train("seed=" + "9" * 5000), "cannot be read"),
        (train("seed=2026-13-45"), "valid integer"),
        (train("data.train.source=~nosuchuser/x"), "unknown user"),
        (
            train(f"data.train={{jsonl: {file('deep.jsonl', DEEP)}, source: a, target: b}}"),
            "nested too deeply",
        ),
        (
            train(
                f"data.train={{jsonl: {file('number.jsonl', '9' * 5000)}, source: a, target: b}}"
            ),
            "huge number",
        ),
        (config("deep.yaml", f"seed: {DEEP}"), "nested more than 32 deep"),
        (config("circle.yaml", "seed: &a [*a]"), "nested more than 32 deep"),
        (config("aliases.yaml", aliases), "over 100,000 values"),
        (("train", huge.with_name("long"), "--out", folder / "run"), "Is it the right file"),
        (
            study(
                "grid.yaml",
                grid={f"model.{key}": [*range(100)] for key in ("width", "heads", "layers")},
            ),
            "limit is 256",
        ),
        (study("seeds.yaml", variants={"a": {}}, seeds=[*range(300)]), "limit is 256"),
        (("translate", run, "--output", folder / "loop"), "symbolic links"),
        (("train", folder / "loop", "--out", folder / "run"), "symbolic links"),
        (("info", folder / "loop"), "symbolic links"),
        (("report", file("results.json", '{"jaxmt_results": 1}').parent), "is damaged"),
    ]


def check_refusals(*arguments):
    for command, message in refusals(*arguments):
        assert message in cli(*command, text="A cat.\n", status=1).stderr, command


def test_input_past_a_limit_gets_a_message(files, trained, tmp_path):
    check_refusals(tmp_path, files, trained(), 70)


def peak_megabytes(code, *arguments):
    """Measure a process that may map only 4 GB, so that a fault can't take all the memory."""
    cap = "import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9,) * 2)"
    report = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}
    command = [sys.executable, "-c", f"{cap}\n{code}\n{report}", *map(str, arguments)]
    return int(subprocess.check_output(command, env=env, timeout=300).split()[-1]) / 1000


@pytest.mark.slow
def test_at_full_size_every_refusal_takes_under_a_gigabyte(files, trained, tmp_path):
    code = "from pathlib import Path; import test_limits\n"
    code += "test_limits.check_refusals(*map(Path, sys.argv[1:]), 3000)"
    assert peak_megabytes(code, tmp_path, files, trained()) < 1000


@pytest.mark.slow
def test_a_wide_beam_and_a_large_batch_size_take_under_a_gigabyte(files, trained):
    code = "import jaxmt; lines = open(sys.argv[2]).readlines()[:64]\n"
    code += "jaxmt.translate(sys.argv[1], lines, beam=400)\n"
    code += "jaxmt.translate(sys.argv[1], lines[:16], batch_size=20000)"
    assert peak_megabytes(code, trained(), files / "train.en") < 1000


@pytest.mark.slow
def test_comparing_20_000_lines_takes_little_memory(tmp_path):
    pairs = short_pairs(5000) * 4
    sides = (
        [f"{n} {pair[side]} {pairs[n - 7][side]} {pairs[n - 1][1]}" for n, pair in enumerate(pairs)]
        for side in (0, 1)
    )
    paths = [write_lines(tmp_path / name, lines) for name, lines in zip("ab", sides, strict=True)]
    assert peak_megabytes("import jaxmt; jaxmt.compare(sys.argv[1], sys.argv[1:])", *paths) < 200


@pytest.mark.slow
def test_a_batch_that_does_not_fit_gives_advice(files, tmp_path):
    code = "from support.project import cli\n"
    code += "huge = '--set', 'train.batch_tokens=4000000'\n"
    code += "errors = cli('train', *sys.argv[1:], *huge, status=1).stderr\n"
    code += "assert 'Out of memory. Raise train.accumulation' in errors, errors"
    assert peak_megabytes(code, files / "transformer.yaml", "--out", tmp_path) < 4000


def test_a_search_that_does_not_fit_gives_advice(trained, monkeypatch):
    monkeypatch.setattr("jaxmt.inference.runner.run_batches", lambda *_: bytearray(2**60))
    with pytest.raises(JaxmtError, match=r"Out of memory\. Lower `batch_size`"):
        jaxmt.translate(trained(), ["A cat."])
