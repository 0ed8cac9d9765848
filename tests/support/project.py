"""A tiny project on disk, and the command line: in this process, or as a real one."""

import io
import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import time
from unittest.mock import patch

from jaxmt.cli import main
from jaxmt.data import generated

COMMAND = [sys.executable, "-m", "jaxmt"]
CONFIG = """\
data:
  train: {source: train.en, target: train.fr}
  valid: {source: valid.en, target: valid.fr}
  test: {source: test.en, target: test.fr}
tokenizer: {vocab_size: 700}
train: {steps: 120, batch_tokens: 384, checkpoint_every: 40, log_every: 7, precision: float32, \
learning_rate: 0.01}
decode: {beam: 2}
"""
MODELS = {
    "transformer": "{kind: transformer, layers: 1, width: 32, heads: 2, dropout: 0.1}",
    "recurrent": "{kind: recurrent, width: 32, dropout: 0.1, init: glorot}",
}


def short_pairs(count):
    """Pairs of 5 to 7 words, which need few compiled shapes."""
    return [pair for pair in generated.pairs("train", "en", "fr") if len(pair[0].split()) <= 7][
        :count
    ]


def write_lines(path, lines):
    path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return path


def lines_of(path):
    return path.read_text(encoding="utf-8").split("\n")[:-1]


def pair_file(path, pairs, **keys):
    """Writes the pairs as a TSV, and returns it as a config's source."""
    return {"tsv": str(write_lines(path, map("\t".join, pairs))), "source": 1, "target": 2, **keys}


def overlap(corpus):
    """How many pairs of each set share a sentence with training, by comparing the text itself."""

    def forms(pair):
        return {"".join(sentence.casefold().split()) for sentence in pair} - {""}

    def untagged(source):
        tag, _, rest = source.partition(" ")
        return rest if tag in corpus.tags else source

    trained = set().union(*(forms(example[:2]) for example in corpus.examples()))
    return {
        name: sum(
            bool(forms((untagged(source), target)) & trained) for source, target in held.pairs
        )
        for name, held in corpus.eval_sets.items()
    }


def write(folder):
    folder.mkdir()
    pairs = short_pairs(1030)
    for split, part in ("train", pairs[30:]), ("valid", pairs[:7]), ("test", pairs[7:30]):
        for side, language in enumerate(("en", "fr")):
            write_lines(folder / f"{split}.{language}", [pair[side] for pair in part])
    for kind, model in MODELS.items():
        (folder / f"{kind}.yaml").write_text(f"{CONFIG}model: {model}\n")


def start(*arguments, env=None, prefix=(), **options):
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "encoding": "utf-8",
    }
    return subprocess.Popen(
        [*prefix, *COMMAND, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        **pipes | options,
    )


def two_hosts(*command, envs=({}, {})):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        options = "--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--hosts", 2, "--host-id"
    return [
        start(*command, *options, host, env={"JAX_NUM_CPU_DEVICES": "2", **env})
        for host, env in enumerate(envs)
    ]


def finish(running, text=None, status=0):
    try:
        output, errors = running.communicate(text, timeout=400)
    finally:
        running.kill()
    assert running.returncode == status, errors[-2000:]
    assert "Traceback" not in errors, errors[-2000:]
    return subprocess.CompletedProcess(running.args, status, output, errors)


def cli_process(*arguments, text=None, status=0, **options):
    return finish(start(*arguments, **options), text, status)


def cli(*arguments, text="", status=0, **streams):
    """Call the command's `main` in this process, which saves starting up and compiling again."""
    given = {"stdin": text.encode(), "stdout": b"", "stderr": b""}
    files = {
        name: io.TextIOWrapper(io.BytesIO(content), "utf-8") for name, content in given.items()
    } | streams
    log = logging.getLogger("jaxmt")
    with (
        patch.multiple(sys, argv=["jaxmt", *map(str, arguments)], **files),
        patch.multiple(log, handlers=[], propagate=True),
        patch("jaxmt.cli.process.signal"),
        patch("jaxmt.system.runtime.keep_freed_memory"),
    ):
        try:
            main()
        except SystemExit as end:
            code = end.code or 0
        finally:
            log.setLevel(logging.NOTSET)
    if isinstance(code, str):
        print(code, file=files["stderr"])
        code = 1
    output, errors = (
        "" if name in streams else _written(files[name]) for name in ("stdout", "stderr")
    )
    assert code == status, errors[-2000:]
    return subprocess.CompletedProcess(arguments, code, output, errors)


def _written(file):
    file.seek(0)
    return file.buffer.read().decode()


def wait_for(condition, running):
    deadline = time.monotonic() + 300
    while not condition():
        assert running.poll() is None, running.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.001)


def copy(run, folder):
    return shutil.copytree(run, folder / "copy")


def snapshot(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def losses(run):
    return [
        row["loss"] for row in map(json.loads, lines_of(run / "metrics.jsonl")) if "loss" in row
    ]


def outcome(run):
    """Everything about a finished run that must not depend on how it got there."""
    import jaxmt

    run = jaxmt.Run(run)
    return {
        "info": {
            key: value for key, value in run.info().items() if key not in ("seconds", "checkpoints")
        },
        "best": run.checkpoints.progress(run.progress().best.step).params_sha256,
        "metrics": [
            {key: value for key, value in row.items() if key != "seconds"} for row in run.metrics()
        ],
        "steps": (run.folder / "steps.bin").read_bytes(),
        "translations": (run.folder / "test/translation.txt").read_bytes(),
    }


def flip_bit(checkpoint):
    path = max(
        (path for path in (checkpoint / "params").rglob("*") if path.is_file()),
        key=lambda p: p.stat().st_size,
    )
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    return path
