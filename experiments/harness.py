"""What the measuring scripts share.

Run them from the checkout, as in `python -m experiments.trust.kills`.
"""

import os
import subprocess
import sys
import tempfile
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from jaxmt.data.inputs import read_lines
from jaxmt.system import runtime, storage
from jaxmt.system.paths import corpora_folder

JAXMT = [sys.executable, "-m", "jaxmt"]


class Measured(NamedTuple):
    seconds: float
    peak_gb: float
    output: str


# Linux counts a parent's memory towards its child's peak, so a small process starts the command.
LAUNCHER = """
import pathlib, resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[2:])
kilobytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
pathlib.Path(sys.argv[1]).write_text(f"{time.perf_counter() - began} {kilobytes * 1024 / 1e9}")
sys.exit(status)
"""


def measure(*command, env=None, stdin=None):
    """Run a command to its end. The output is standard output and error together."""
    with tempfile.NamedTemporaryFile("r") as figures:
        process = subprocess.run(
            [sys.executable, "-I", "-c", LAUNCHER, figures.name, *map(str, command)],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(env or {})},
            text=True,
        )
        if process.returncode:
            sys.exit(f"{command} failed:\n{process.stdout[-4000:]}")
        seconds, peak_gb = map(float, figures.read().split())
    return Measured(seconds, peak_gb, process.stdout)


def sets(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def file_pair(stem):
    return f"{{source: {stem}.en, target: {stem}.fr}}"


def hansards(split):
    return [
        read_lines(corpora_folder() / f"hansards/{split}.{language}.gz")
        for language in ("en", "fr")
    ]


def write_pair(stem, sides):
    for language, lines in zip(("en", "fr"), sides, strict=True):
        with Path(f"{stem}.{language}").open("w", encoding="utf-8") as file:
            file.writelines(line + "\n" for line in lines)
    return file_pair(stem)


def machine():
    cpu = {"cpu": runtime.cpu_info().get("model name"), "cores": runtime.cpu_threads()}
    return {**cpu, "jax": version("jax"), "precision": runtime.fastest_precision()}


def save(path, results):
    """Writes results with the hardware and versions that they came from."""
    storage.write_json(Path(path), {"date": str(date.today()), "machine": machine(), **results})
    print(Path(path).read_text())
