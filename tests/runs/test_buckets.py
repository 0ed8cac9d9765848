"""Runs at a URL: in memory, and on an S3 server on the loopback interface."""

import os
import re
import signal
import threading
import uuid
from itertools import count
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from support.project import cli, finish, outcome, start, two_hosts, wait_for

import jaxmt
from jaxmt import JaxmtError
from jaxmt.runs.bucket import Bucket


@pytest.fixture
def url():
    return f"memory://{uuid.uuid4().hex}/run"


@pytest.fixture(autouse=True)
def move(tmp_path, monkeypatch):
    """`move()` goes to a machine that has none of the run. Compiled programs stay where they are."""
    machines, cache = count(), Path(os.environ["JAXMT_CACHE"])

    def fresh():
        (folder := tmp_path / f"machine-{next(machines)}").mkdir()
        monkeypatch.setenv("JAXMT_CACHE", str(folder))
        if (cache / "compiled").exists():
            (folder / "compiled").symlink_to(cache / "compiled")

    fresh()
    return fresh


def test_a_run_at_a_url_is_the_run_in_a_folder(files, trained, url, move, tmp_path):
    assert "BLEU" in cli("train", files / "transformer.yaml", "--out", url).stdout
    move()
    assert outcome(url) == outcome(trained())
    assert cli("translate", url, text="A cat.\n").stdout == cli("translate", trained(), text="A cat.\n").stdout
    fsspec.filesystem("memory").get(url, str(tmp_path / "copied"), recursive=True)
    assert jaxmt.Run(tmp_path / "copied").checkpoints.steps() == jaxmt.Run(trained()).checkpoints.steps()
    assert jaxmt.verify(tmp_path / "copied", steps=2).reproduces


def test_a_chain_of_urls_is_not_taken_for_a_folder(files, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(JaxmtError, match="last URL alone"):
        jaxmt.train(files / "transformer.yaml", f"simplecache::{url}")
    assert not list(tmp_path.glob("simplecache*"))


def test_wherever_an_upload_is_cut_the_bucket_holds_a_whole_run(files, trained, url, move, tmp_path, monkeypatch):
    """From a finished run to a longer one, with its new checkpoints, scores and config, and a pruned checkpoint."""
    store, states = fsspec.filesystem("memory"), []
    store.put(str(trained()), url, recursive=True)

    def watched(method):
        def write(self, *arguments, **options):
            method(self, *arguments, **options)
            states.append(store.cat(store.find(url)))

        return write

    with monkeypatch.context() as patched:
        for name in "put_file", "mv", "rm_file":
            patched.setattr(MemoryFileSystem, name, watched(getattr(MemoryFileSystem, name)))
        jaxmt.train(files / "transformer.yaml", url, {"train.steps": 200})
    reached, first_scores = [], jaxmt.Run(trained()).test_scores()
    for state in states:
        store.rm(url, recursive=True)
        store.pipe(state)
        run = jaxmt.Run(url)
        progress = run.progress()
        assert not any(map(run.checkpoints.damage, {*run.checkpoints.steps(), *run.needed_steps(progress), 120}))
        assert all((run.folder / name).stat().st_size >= size for name, size in progress.log_sizes.items())
        assert run.test_scores() == first_scores or (run.folder / "earlier/1/scores.json").exists()
        assert run.test_scores() is None or len(run.test_translations()) == 23
        reached.append(progress.step)
    assert reached == sorted(reached) and (reached[0], reached[-1]) == (120, 200) and len(states) > 40


def test_training_outruns_a_stalled_upload(files, trained, url, move, monkeypatch):
    finished, put_file = threading.Event(), MemoryFileSystem.put_file
    monkeypatch.setattr(MemoryFileSystem, "put_file", lambda *a: finished.wait(200) and put_file(*a))
    jaxmt.train(
        files / "transformer.yaml", url, callbacks=[lambda event: finished.set() if event.step == 120 else None]
    )
    move()
    assert outcome(url) == outcome(trained())


def test_work_that_could_not_be_uploaded_is_kept_and_sent_later(files, trained, url, move, monkeypatch):
    def refuse(*arguments):
        raise PermissionError("The token has expired")

    def expire(event):
        patched.setattr(MemoryFileSystem, "pipe_file", refuse)

    with monkeypatch.context() as patched, pytest.raises(JaxmtError, match="the same command on this machine uploads"):
        jaxmt.train(files / "transformer.yaml", url, callbacks=[expire])
    jaxmt.train(files / "transformer.yaml", url, callbacks=[lambda event: pytest.fail("It trained again.")])
    move()
    assert outcome(url) == outcome(trained())


def test_a_second_writer_stops_the_first(files, url):
    def intrude(event):
        if event.step == 7:
            (other := Bucket(url, "elsewhere")).download()
            (other.folder / "notes.txt").write_text("mine")
            other.upload(other.folder)

    with pytest.raises(JaxmtError, match="Another process has written to"):
        jaxmt.train(files / "transformer.yaml", url, callbacks=[intrude])
    assert jaxmt.Run(url).checkpoints.steps() == []


def test_other_peoples_objects_are_left_alone(files, trained, url):
    store = fsspec.filesystem("memory")
    store.pipe(f"{url}/photos/cat.jpg", b"cat")
    store.put(str(trained()), f"{url}-2", recursive=True)
    before = store.find(url.removesuffix("/run"))
    for out, message in (url, "is not a jaxmt run"), (f"{url}-2/inner", "inside the run"), ("s4://a/b", "s4"):
        assert message in cli("train", files / "transformer.yaml", "--out", out, status=1).stderr
    assert "is not a run" in cli("info", url, status=1).stderr and store.find(url.removesuffix("/run")) == before


@pytest.fixture
def s3(monkeypatch):
    """A server of our own, with explicit dummy keys and every way of discovering credentials turned off."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    serve, stalled, go_on = server._server.app, threading.Event(), threading.Event()

    def stalling(request, respond):
        """Holds the upload of the second checkpoint halfway, until it is told to go on."""
        if request["REQUEST_METHOD"] == "PUT" and re.search("checkpoints/(80|120)/params", request["PATH_INFO"]):
            stalled.set()
            go_on.wait()
        return serve(request, respond)

    server._server.app = stalling
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    settings = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "DEFAULT_REGION": "us-east-1"}
    settings |= {"EC2_METADATA_DISABLED": "true", "CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
    for name, value in (settings | {"ENDPOINT_URL": endpoint}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    store = fsspec.filesystem("s3", endpoint_url=endpoint, use_listings_cache=False, skip_instance_cache=True)
    store.mkdir("runs")
    yield store, stalled, go_on
    go_on.set()
    server.stop()


@pytest.mark.slow
def test_hosts_with_no_shared_disk_are_killed_in_an_upload_and_fresh_ones_resume(files, s3, tmp_path):
    def train(out, machines):
        command = "train", files / "transformer.yaml", "--out", out
        return two_hosts(*command, envs=[{"JAXMT_CACHE": str(tmp_path / name)} for name in machines])

    (s3, stalled, go_on), hosts = s3, train("s3://runs/first", "ab")
    wait_for(stalled.is_set, hosts[0])
    for host in hosts:
        host.kill()
        finish(host, status=-signal.SIGKILL)
    assert s3.glob("runs/first/checkpoints/*/SHA256SUMS") == ["runs/first/checkpoints/40/SHA256SUMS"]
    go_on.set()
    main, _ = map(finish, train("s3://runs/first", "cd"))
    assert "Resuming from step 40" in main.stderr and "BLEU" in main.stdout
    list(map(finish, train(tmp_path / "undisturbed", "ab")))
    s3.get("runs/first", str(tmp_path / "copied"), recursive=True)
    assert outcome(tmp_path / "copied") == outcome(tmp_path / "undisturbed")
    missing = start("train", files / "transformer.yaml", "--out", "s3://rnus/first")
    assert "s3://rnus/first" in finish(missing, status=1).stderr and not s3.exists("rnus")
