"""Writes that are killed, or that meet a full disk."""

import errno
import fcntl
import os
import resource
import socket
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.project import cli_process

import jaxmt
from jaxmt import JaxmtError
from jaxmt.system import storage
from jaxmt.system.locks import locked

WRITER = """
import sys
from pathlib import Path
from jaxmt.system import storage
with storage.staged(Path(sys.argv[1])) as scratch:
    scratch.mkdir()
    (scratch / "weights").write_text("half")
    print(flush=True)
    sys.stdin.read()
"""
needs_dev_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")


def start_writing(path):
    """Return a process that is halfway through writing a folder, until its input is closed."""
    writer = subprocess.Popen(
        [sys.executable, "-c", WRITER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert writer.stdout.readline()
    return writer


def kill_while_writing(path):
    writer = start_writing(path)
    writer.kill()
    writer.communicate()


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_an_export_cleans_up_after_a_killed_writer_and_not_a_live_one(trained, tmp_path):
    live = start_writing(tmp_path / "live")
    kill_while_writing(tmp_path / "killed")
    assert len(list(tmp_path.glob(".partial-*/weights"))) == 2
    jaxmt.export(trained(), "safetensors", tmp_path / "exported")
    live.communicate()
    assert names_in(tmp_path) == ["exported", "live"]
    assert (tmp_path / "live/weights").read_text() == "half"


def test_another_hosts_scratch_is_removed_only_by_a_writer_of_the_same_path(tmp_path, monkeypatch):
    kill_while_writing(tmp_path / "model")
    monkeypatch.setattr(socket, "gethostname", lambda: "another-host")
    storage.write_text(tmp_path / "other", "")
    assert list(tmp_path.glob(".partial-*/weights"))
    storage.write_text(tmp_path / "model", "")
    assert names_in(tmp_path) == ["model", "other"]


def test_without_locks_writes_work_and_nothing_is_removed(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with storage.staged(tmp_path / "first") as scratch:
        scratch.write_text("whole")
        storage.write_text(tmp_path / "second", "")
    assert names_in(tmp_path) == ["first", "second"]


@contextmanager
def files_of_at_most(size):
    """Make larger writes fail for real, as they do on a full disk."""
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


def test_a_failed_write_names_the_path_and_keeps_the_old_file(tmp_path):
    page = tmp_path / "report.html"
    page.write_text("old")
    with (
        pytest.raises(JaxmtError, match=f"{page}: File too large. Raise the limit"),
        files_of_at_most(100),
    ):
        storage.write_text(page, "new" * 100)
    assert names_in(tmp_path) == ["report.html"]
    assert page.read_text() == "old"


def test_a_failed_write_inside_a_folder_names_the_folder(tmp_path):
    failure = pytest.raises(JaxmtError, match=f"{tmp_path}/run: File too large")
    with failure, files_of_at_most(100), storage.staged(tmp_path / "run") as scratch:
        storage.write_bytes(scratch / "weights", bytes(200))


@pytest.mark.parametrize("file_format", ["safetensors", "ctranslate2"])
def test_a_failed_export_names_the_path(trained, tmp_path, file_format):
    run = jaxmt.Run(trained())
    with (
        pytest.raises(JaxmtError, match=f"{tmp_path}/out: File too large"),
        files_of_at_most(50_000),
    ):
        jaxmt.export(run, file_format, tmp_path / "out")
    assert not names_in(tmp_path)


def test_a_file_in_a_folders_place_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(JaxmtError, match="Move the file"):
        storage.write_text(tmp_path / "file/inner.txt", "")
    with pytest.raises(JaxmtError, match="Move the file"), locked(tmp_path / "file/lock"):
        pass


@needs_dev_full
def test_a_full_disk_names_the_path_and_the_remedy():
    with pytest.raises(JaxmtError, match=r"/dev/full: No space left on device. Free some space"):
        storage.write_text(Path("/dev/full"), "text")


@needs_dev_full
def test_output_redirected_to_a_full_disk_gets_the_remedy(files):
    with Path("/dev/full").open("w") as full:
        command = "compare", "--reference", files / "test.fr", files / "test.fr", files / "test.en"
        result = cli_process(*command, status=1, stdout=full, env={"PYTHONUNBUFFERED": ""})
    assert result.stderr.endswith("the output: No space left on device. Free some space there.\n")


@pytest.mark.parametrize("umask", [0o022, 0o007])
def test_exported_files_have_the_umasks_mode(trained, tmp_path, umask):
    run = trained()
    before = os.umask(umask)
    try:
        jaxmt.export(run, "safetensors", tmp_path / "out")
    finally:
        os.umask(before)
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "out").iterdir()}
    assert modes == {0o666 & ~umask}
