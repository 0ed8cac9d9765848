"""The cleaning of JAX's compilation cache. test_clusters.py has JAX itself use the cache."""

import os
import random
import subprocess
import sys
import time
import zlib

import pytest
from xopen import xopen

from jaxmt.system.compiled import clean_cache

PROGRAM = random.Random(0).randbytes(1000)


def write_entry(folder, name, compression="zlib"):
    path = folder / f"{name}-cache"
    if compression == "zlib":
        path.write_bytes(zlib.compress(PROGRAM))
    else:
        with xopen(path, "wb", format=compression, threads=0) as file:
            file.write(PROGRAM)
    return path


def entries(folder):
    return sorted(path.name.removesuffix("-cache") for path in folder.glob("*-cache"))


@pytest.mark.parametrize("compression", ["zlib", "zst"])
@pytest.mark.parametrize("size", [0, 2, 4, 500, -1])
def test_an_entry_cut_short_since_the_last_check_is_deleted(tmp_path, compression, size):
    clean_cache(tmp_path)
    write_entry(tmp_path, "whole", compression)
    cut = write_entry(tmp_path, "cut", compression)
    cut.write_bytes(cut.read_bytes()[:size])
    clean_cache(tmp_path)
    assert entries(tmp_path) == ["whole"]


def test_the_least_recently_used_entries_go_first(tmp_path):
    days_ago = {"read-today": (0, 9), "new": (1, 1), "old": (5, 5)}
    for name, days in days_ago.items():
        read, written = (time.time() - 86400 * each for each in days)
        os.utime(write_entry(tmp_path, name), (read, written))
    (tmp_path / "notes.txt").write_bytes(bytes(5000))
    clean_cache(tmp_path, max_bytes=2500)
    assert entries(tmp_path) == ["new", "read-today"]
    assert (tmp_path / "notes.txt").exists()


MANY_PROGRAMS = """
import jax
from jaxmt.system import compiled, runtime

def maps():
    return len(open("/proc/self/maps").readlines())

programs = [jax.jit(lambda x, n=n: x * n + 1) for n in range(2, 42)]
programs[0](1.0)
before = maps()
results = [float(program(1.0)) for program in programs]
runtime.configure()
assert maps() > before + 80
compiled.MAX_MEMORY_MAPS = before + 80
runtime.configure()
assert maps() < before + 40
assert float(programs[-1](1.0)) == results[-1] == 42
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The limit on memory maps is Linux's.")
def test_programs_are_unloaded_only_once_they_hold_many_memory_maps():
    subprocess.run([sys.executable, "-c", MANY_PROGRAMS], check=True)
