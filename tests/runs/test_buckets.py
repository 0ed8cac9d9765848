"""Runs at a URL: in a mock store, in a folder, and on an S3 server on the loopback interface."""

import os
import re
import shutil
import signal
import threading
import urllib.request
import uuid
from contextlib import suppress
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem
from support.project import cli, finish, outcome, snapshot, start, two_hosts, wait_for

import jaxmt
from jaxmt import JaxmtError
from jaxmt.runs import selection
from jaxmt.runs.bucket import Bucket, TakenOver
from jaxmt.system import hashing
from jaxmt.system.paths import state_folder


class MockStore(MemoryFileSystem):
    """Stands for a bucket, since jaxmt refuses memory://."""

    protocol = "mock"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("mock://"))


fsspec.register_implementation("mock", MockStore, clobber=True)


@pytest.fixture
def url():
    return f"mock://{uuid.uuid4().hex}/run"


@pytest.fixture(autouse=True)
def move(tmp_path, monkeypatch):
    """`move()` goes to a machine that has none of the run, but has the compiled programs."""
    machines, cache = count(), Path(os.environ["JAXMT_CACHE"])

    def fresh():
        (folder := tmp_path / f"machine-{next(machines)}").mkdir()
        monkeypatch.setenv("JAXMT_CACHE", str(folder))
        monkeypatch.setenv("JAXMT_STATE", f"{folder}-state")
        if (cache / "compiled").exists():
            (folder / "compiled").symlink_to(cache / "compiled")

    fresh()
    return fresh


def test_a_run_at_a_url_is_the_run_in_a_folder(files, trained, url, move, tmp_path):
    assert "BLEU" in cli("train", files / "transformer.yaml", "--out", url).stdout
    move()
    assert outcome(url) == outcome(trained())
    assert (
        cli("translate", url, text="A cat.\n").stdout
        == cli("translate", trained(), text="A cat.\n").stdout
    )
    fsspec.filesystem("mock").get(url, str(tmp_path / "copied"), recursive=True)
    assert (
        jaxmt.Run(tmp_path / "copied").checkpoints.steps()
        == jaxmt.Run(trained()).checkpoints.steps()
    )
    assert jaxmt.verify(tmp_path / "copied", steps=2).reproduces


def test_a_chain_of_urls_is_not_taken_for_a_folder(files, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(JaxmtError, match="last URL alone"):
        jaxmt.train(files / "transformer.yaml", f"simplecache::{url}")
    assert not list(tmp_path.glob("simplecache*"))


def test_wherever_an_upload_is_cut_the_bucket_holds_a_whole_run(
    files, trained, url, move, tmp_path, monkeypatch
):
    """Extending a finished run adds checkpoints, prunes one, and replaces scores and config."""
    store, states = fsspec.filesystem("mock"), []
    store.put(str(trained()), url, recursive=True)

    def watched(method):
        def write(self, *arguments, **options):
            method(self, *arguments, **options)
            states.append(store.cat(store.find(url)))

        return write

    with monkeypatch.context() as patched:
        for name in "put_file", "pipe_file", "rm_file":
            patched.setattr(MemoryFileSystem, name, watched(getattr(MemoryFileSystem, name)))
        jaxmt.train(files / "transformer.yaml", url, {"train.steps": 200})
    reached, first_scores = [], jaxmt.Run(trained()).test_scores()
    for state in states:
        store.rm(url, recursive=True)
        store.pipe(state)
        run = jaxmt.Run(url)
        progress = run.progress()
        assert not any(
            map(
                run.checkpoints.damage,
                {*run.checkpoints.steps(), *selection.needed_steps(run, progress), 120},
            )
        )
        assert all(
            (run.folder / name).stat().st_size >= size for name, size in progress.log_sizes.items()
        )
        assert run.test_scores() == first_scores or (run.folder / "earlier/1/scores.json").exists()
        assert run.test_scores() is None or len(run.test_translations()) == 23
        reached.append(progress.step)
    assert (
        reached == sorted(reached) and (reached[0], reached[-1]) == (120, 200) and len(states) > 40
    )


def test_training_outruns_a_stalled_upload(files, trained, url, move, monkeypatch):
    finished, put_file = threading.Event(), MemoryFileSystem.put_file
    monkeypatch.setattr(
        MemoryFileSystem, "put_file", lambda *a: finished.wait(200) and put_file(*a)
    )
    jaxmt.train(
        files / "transformer.yaml",
        url,
        callbacks=[lambda event: finished.set() if event.step == 120 else None],
    )
    move()
    assert outcome(url) == outcome(trained())


def test_work_that_could_not_be_uploaded_outlives_the_cache_and_is_sent_later(
    files, trained, url, move, monkeypatch
):
    def refuse(*arguments):
        raise PermissionError("The token has expired")

    def expire(event):
        patched.setattr(MemoryFileSystem, "pipe_file", refuse)

    with (
        monkeypatch.context() as patched,
        pytest.raises(JaxmtError, match="the same command on this machine uploads"),
    ):
        jaxmt.train(files / "transformer.yaml", url, callbacks=[expire])
    shutil.rmtree(os.environ["JAXMT_CACHE"])
    jaxmt.train(
        files / "transformer.yaml", url, callbacks=[lambda event: pytest.fail("It trained again.")]
    )
    move()
    assert outcome(url) == outcome(trained())


def test_a_second_writer_stops_the_first(files, url):
    def intrude(event):
        if event.step == 7:
            other = Bucket(url, "elsewhere")
            other.download()
            (other.folder / "metrics.jsonl").write_text('{"step": 1}\n')
            other.upload(other.folder)

    with pytest.raises(JaxmtError, match="Another process has written to"):
        jaxmt.train(files / "transformer.yaml", url, callbacks=[intrude])
    assert jaxmt.Run(url).checkpoints.steps() == []


def test_other_peoples_objects_are_left_alone(files, trained, url):
    store = fsspec.filesystem("mock")
    store.pipe(f"{url}/photos/cat.jpg", b"cat")
    store.put(str(trained()), f"{url}-2", recursive=True)
    before = store.find(url.removesuffix("/run"))
    for out, message in (
        (url, "is not a jaxmt run"),
        (f"{url}-2/inner", "inside the run"),
        ("s4://a/b", "s4"),
    ):
        assert message in cli("train", files / "transformer.yaml", "--out", out, status=1).stderr
    assert (
        "is not a run" in cli("info", url, status=1).stderr
        and store.find(url.removesuffix("/run")) == before
    )


def test_a_run_in_memory_is_refused(files):
    assert (
        "gone when this process ends"
        in cli("train", files / "transformer.yaml", "--out", "memory://m", status=1).stderr
    )


def test_scores_made_in_the_folder_survive_training_at_its_url(files, trained, tmp_path):
    config = files / "transformer.yaml"
    folder = shutil.copytree(trained(), tmp_path / "lr[0.1]")
    jaxmt.train(config, f"file://{folder}", {"decode.beam": 1})
    jaxmt.train(config, folder)
    rescored = snapshot(folder)
    jaxmt.train(config, f"file://{folder}")
    assert snapshot(folder) == rescored
    jaxmt.train(config, f"file://{folder}", {"decode.beam": 1})
    assert (folder / "earlier/3/scores.json").read_bytes() == rescored[Path("test/scores.json")]


def write_files(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def add_checkpoint(folder, step):
    write_files(folder, {f"checkpoints/{step}/params/weights": f"of step {step}"})
    hashing.write_checksums(folder / f"checkpoints/{step}")


def uploaded_run(url):
    """Return a bucket with the skeleton of a scored run, and its working copy."""
    bucket = Bucket(url, "host-0", uploads=True)
    bucket.require_usable()
    bucket.resume()
    texts = {"manifest.json": '{"jaxmt_format": 2}', "config.yaml": "beam: 1", "metrics.jsonl": "1"}
    write_files(bucket.folder, texts | {"test/scores.json": "10", "test/translation.txt": "a"})
    add_checkpoint(bucket.folder, 1)
    bucket.upload(bucket.folder)
    return bucket


OUTSIDE_CHANGES = {
    "new scores": lambda folder: write_files(folder, {"test/scores.json": "20"}),
    "a file beside the scores": lambda folder: write_files(folder, {"test/comet.json": "0.8"}),
    "another test set": lambda folder: write_files(folder, {"tests/news/scores.json": "30"}),
    "an edited config": lambda folder: write_files(folder, {"config.yaml": "beam: 2"}),
    "more training": lambda folder: add_checkpoint(folder, 5),
    "the run deleted": shutil.rmtree,
}


@pytest.mark.parametrize("change", OUTSIDE_CHANGES)
def test_neither_an_outside_change_nor_unsent_work_is_lost(change, tmp_path, caplog):
    folder = tmp_path / "store"
    bucket = uploaded_run(f"file://{folder}")
    add_checkpoint(bucket.folder, 2)
    unsent = snapshot(bucket.folder)
    OUTSIDE_CHANGES[change](folder)
    changed = snapshot(folder)
    with pytest.raises(TakenOver, match="has changed"):
        bucket.upload(bucket.folder)

    later = Bucket(f"file://{folder}", "host-0", uploads=True)
    later.resume()
    later.upload(later.folder)
    assert snapshot(folder) == changed == snapshot(later.folder)
    (kept,) = state_folder().glob("buckets/*/not-uploaded-*")
    assert snapshot(kept) == unsent
    assert str(kept) in caplog.text


def test_a_users_notes_in_the_bucket_stop_nothing_and_stay(tmp_path):
    folder = tmp_path / "store"
    bucket = uploaded_run(f"file://{folder}")
    add_checkpoint(bucket.folder, 2)
    write_files(folder, {"notes.txt": "mine", "tests/ideas/list.txt": "mine"})
    bucket.resume()
    bucket.upload(bucket.folder)
    assert (folder / "checkpoints/2/SHA256SUMS").exists()
    assert (folder / "notes.txt").exists() and (folder / "tests/ideas/list.txt").exists()


def test_notes_that_the_copy_has_downloaded_can_still_be_edited(tmp_path):
    folder = tmp_path / "store"
    bucket = uploaded_run(f"file://{folder}")
    write_files(folder, {"notes.txt": "first"})
    bucket.resume()
    for step, text in enumerate(["second", "third"], 2):
        write_files(folder, {"notes.txt": text})
        add_checkpoint(bucket.folder, step)
        bucket.upload(bucket.folder)
        assert (folder / "notes.txt").read_text() == text and (
            folder / f"checkpoints/{step}/SHA256SUMS"
        ).exists()


def test_an_upload_that_fails_at_any_write_is_not_taken_for_an_outside_change(
    tmp_path, monkeypatch
):
    def failing(method, writes_left):
        def write(*arguments):
            method(*arguments)
            if next(writes_left) <= 0:
                raise ConnectionError("The answer was lost")

        return write

    for successes in count():
        folder = tmp_path / f"store-{successes}"
        bucket = uploaded_run(f"file://{folder}")
        write_files(
            bucket.folder,
            {"metrics.jsonl": "12", "config.yaml": "beam: 2", "test/scores.json": "20"},
        )
        add_checkpoint(bucket.folder, 2)
        wanted = snapshot(bucket.folder)
        writes_left = count(successes, -1)
        with monkeypatch.context() as patched, suppress(JaxmtError):
            for name in "put_file", "mv", "rm_file":
                patched.setattr(
                    LocalFileSystem, name, failing(getattr(LocalFileSystem, name), writes_left)
                )
            bucket.upload(bucket.folder)
            break
        later = Bucket(f"file://{folder}", "host-0", uploads=True)
        later.resume()
        later.upload(later.folder)
        assert snapshot(folder) == wanted
    assert successes > 6
    assert not list(state_folder().glob("buckets/*/not-uploaded-*"))


def test_a_file_system_never_holds_half_a_file(tmp_path, monkeypatch):
    def write_half(store, path, data):
        Path(path).write_bytes(data[: len(data) // 2])
        raise ConnectionError("The mount has gone")

    bucket = uploaded_run(f"file://{tmp_path}/store")
    write_files(bucket.folder, {"config.yaml": "beam: 2"})
    monkeypatch.setattr(LocalFileSystem, "pipe_file", write_half)
    with pytest.raises(JaxmtError, match="The mount has gone"):
        bucket.upload(bucket.folder)
    assert (tmp_path / "store/config.yaml").read_text() == "beam: 1"


@pytest.mark.parametrize("protocol", ["mock", "file", "s3"])
def test_brackets_in_a_url_are_a_name(protocol, tmp_path, request):
    if protocol == "s3":
        request.getfixturevalue("s3")
    parent = "s3://runs" if protocol == "s3" else f"{protocol}://{tmp_path}"
    neighbour = uploaded_run(f"{parent}/lr1")  # the pattern lr[0.1] would match it
    bucket = uploaded_run(f"{parent}/lr[0.1]")
    shutil.rmtree(bucket.folder / "checkpoints/1")
    add_checkpoint(bucket.folder, 2)
    bucket.upload(bucket.folder)
    for each in bucket, neighbour:
        assert snapshot(Bucket(each.name).opened()) == snapshot(each.folder)
    assert not bucket.remote.store.exists(f"{bucket.remote.root}/checkpoints/1")


def test_s3_gets_one_put_for_each_file_and_a_console_folder_is_empty(s3):
    s3.store.call_s3("put_object", Bucket="runs", Key="first/", Body=b"")
    s3.writes.clear()
    bucket = uploaded_run("s3://runs/first")
    bucket.upload(bucket.folder)
    assert sorted(s3.writes) == sorted(
        f"PUT /runs/first/{name}" for name in snapshot(bucket.folder)
    )
    assert snapshot(Bucket("s3://runs/first").opened()) == snapshot(bucket.folder)

    s3.store.pipe_file("runs/a-file", b"mine")
    with pytest.raises(JaxmtError, match="is not a jaxmt run"):
        Bucket("s3://runs/a-file").require_usable()


@pytest.fixture
def s3(monkeypatch):
    """Start a server of our own, with dummy keys and all discovery of credentials turned off."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    serve = server._server.app
    stalled = threading.Event()
    go_on = threading.Event()
    writes = []

    def stalling(request, respond):
        """Holds the upload of the second checkpoint halfway, until it is told to go on."""
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            writes.append(f"{request['REQUEST_METHOD']} {request['PATH_INFO']}")
        if request["REQUEST_METHOD"] == "PUT" and re.search(
            "checkpoints/(80|120)/params", request["PATH_INFO"]
        ):
            stalled.set()
            go_on.wait()
        return serve(request, respond)

    server._server.app = stalling
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    for name in [
        name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")
    ]:
        monkeypatch.delenv(name)
    settings = {
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "dummy",
        "DEFAULT_REGION": "us-east-1",
    }
    settings |= {
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
    }
    for name, value in (settings | {"ENDPOINT_URL": endpoint}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    store = fsspec.filesystem(
        "s3", endpoint_url=endpoint, use_listings_cache=False, skip_instance_cache=True
    )
    # All of moto's servers in one process share their buckets.
    urllib.request.urlopen(f"{endpoint}/moto-api/reset", data=b"").close()
    store.mkdir("runs")
    yield SimpleNamespace(store=store, stalled=stalled, go_on=go_on, writes=writes)
    go_on.set()
    server.stop()


@pytest.mark.slow
def test_hosts_with_no_shared_disk_are_killed_in_an_upload_and_fresh_ones_resume(
    files, s3, tmp_path
):
    def train(out, machines):
        command = "train", files / "transformer.yaml", "--out", out
        envs = [
            dict.fromkeys(["JAXMT_CACHE", "JAXMT_STATE"], str(tmp_path / name)) for name in machines
        ]
        return two_hosts(*command, envs=envs)

    hosts = train("s3://runs/first", "ab")
    wait_for(s3.stalled.is_set, hosts[0])
    for host in hosts:
        host.kill()
        finish(host, status=-signal.SIGKILL)
    assert s3.store.glob("runs/first/checkpoints/*/SHA256SUMS") == [
        "runs/first/checkpoints/40/SHA256SUMS"
    ]
    s3.go_on.set()
    main, _ = map(finish, train("s3://runs/first", "cd"))
    assert "Resuming from step 40" in main.stderr and "BLEU" in main.stdout
    list(map(finish, train(tmp_path / "undisturbed", "ab")))
    s3.store.get("runs/first", str(tmp_path / "copied"), recursive=True)
    assert outcome(tmp_path / "copied") == outcome(tmp_path / "undisturbed")
    missing = start("train", files / "transformer.yaml", "--out", "s3://rnus/first")
    assert "s3://rnus/first" in finish(missing, status=1).stderr and not s3.store.exists("rnus")
