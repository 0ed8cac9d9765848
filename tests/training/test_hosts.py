"""Promise 2, with real processes on the loopback interface."""

import json
import shutil
import signal

import pytest
from support.project import cli_process, copy, finish, lines_of, losses, two_hosts, wait_for

import jaxmt


def assert_same_experiment(run, reference):
    assert losses(run) == pytest.approx(losses(reference), rel=2e-3)
    assert losses(run)[0] == pytest.approx(losses(reference)[0], rel=1e-5)
    ours, theirs = jaxmt.Run(run), jaxmt.Run(reference)
    assert [row.get("tokens") for row in ours.metrics()] == [
        row.get("tokens") for row in theirs.metrics()
    ]
    # The 7 validation sentences don't divide among 4 devices; one device must find the same scores.
    valid = ours.config.data.valid[0]
    alone = jaxmt.evaluate(run, valid.source, valid.target, weights="latest", beam=1)
    assert ours.metrics()[-1]["valid_perplexity"] == pytest.approx(alone["perplexity"], rel=1e-5)
    assert ours.metrics()[-1]["valid_bleu"] == alone["bleu"]
    assert lines_of(run / "test/translation.txt") == jaxmt.translate(run, run / "test/source.txt")


@pytest.mark.slow
def test_four_devices(files, trained, tmp_path, kind):
    cli_process(
        "train", files / f"{kind}.yaml", "--out", tmp_path, env={"JAX_NUM_CPU_DEVICES": "4"}
    )
    assert_same_experiment(tmp_path, trained(kind))


def test_accumulation_can_begin_on_resume_and_a_replay_follows(files, trained, tmp_path):
    run = copy(trained(), tmp_path)
    shutil.rmtree(run / "checkpoints/120")
    jaxmt.train(files / "transformer.yaml", run, ["train.accumulation=4"])
    assert_same_experiment(run, trained())
    assert losses(run) != losses(trained()) and jaxmt.verify(run, full=True).problems == []


@pytest.mark.slow
def test_two_hosts_stop_together_on_one_signal_resume_and_replay(files, trained, tmp_path):
    command = "train", files / "transformer.yaml", "--out", tmp_path
    hosts = two_hosts(*command)
    wait_for(
        lambda: (
            (tmp_path / "metrics.jsonl").exists() and (tmp_path / "metrics.jsonl").stat().st_size
        ),
        hosts[1],
    )
    hosts[1].send_signal(signal.SIGTERM)
    for host in hosts:
        finish(host, status=128 + signal.SIGTERM)
    assert 7 <= jaxmt.info(tmp_path)["step"] < 120

    main, other = map(finish, two_hosts(*command))
    assert "BLEU" in main.stdout and "BLEU" not in other.stdout and "step" not in other.stderr
    assert_same_experiment(tmp_path, trained())
    main, _ = map(finish, two_hosts("verify", tmp_path, "--json"))
    assert json.loads(main.stdout)["reproduces"]


@pytest.mark.slow
def test_a_run_resumes_on_another_layout(files, trained, tmp_path):
    run = copy(trained(), tmp_path)
    shutil.rmtree(run / "checkpoints/120")
    for host in two_hosts("train", files / "transformer.yaml", "--out", run):
        finish(host)
    assert_same_experiment(run, trained())
    launches = jaxmt.Run(run).manifest.launches
    assert [(each.after_step, each.environment["devices"]["count"]) for each in launches] == [
        (0, 1),
        (80, 4),
    ]
    verification = jaxmt.verify(run)
    assert verification.first_differing_step == 81
    assert "devices.count was 4 and is 1" in verification.differences


@pytest.mark.slow
def test_a_refusal_reaches_every_host(files, tmp_path):
    (tmp_path / "mine").touch()
    for host in two_hosts("train", files / "transformer.yaml", "--out", tmp_path):
        assert "not a jaxmt run" in finish(host, status=1).stderr
