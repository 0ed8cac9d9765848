"""Promises 1 and 7, with real processes."""

import shutil
import signal

import jax
import numpy as np
import pytest
from support.project import cli_process, copy, finish, flip_bit, outcome, start, wait_for

import jaxmt
from jaxmt import JaxmtError
from jaxmt.errors import Interrupted
from jaxmt.inference.translator import Translator


def logged(run, step):
    path = run / "metrics.jsonl"
    return lambda: path.exists() and f'"step": {step},' in path.read_text()


@pytest.mark.slow
def test_killed_again_and_again_it_ends_as_if_undisturbed(files, trained, tmp_path, kind):
    expected, run, cache = outcome(trained(kind)), tmp_path / "run", tmp_path / "cache"
    command = "train", files / f"{kind}.yaml", "--out", run
    moments = [
        (lambda: any(cache.glob("tokenizers/*/.partial-*")), {"JAXMT_CACHE": str(cache)}),
        (logged(run, 56), None),
        (lambda: logged(run, 80)() and any(run.glob("checkpoints/.partial-*/params*")), None),
    ]
    for moment, env in moments:
        process = start(*command, env=env)
        wait_for(moment, process)
        process.kill()
        process.communicate()
    assert "Resuming from step" in cli_process(*command).stderr
    assert outcome(run) == expected
    assert not list(run.rglob(".partial-*"))


@pytest.mark.slow
def test_with_the_xla_flags_that_users_get_a_killed_run_repeats_bit_for_bit(files, tmp_path):
    """The other tests hurry XLA's code generator, which gives other machine code."""
    command, users = (
        ("train", files / "transformer.yaml", "--set", "train.precision=auto", "--out"),
        {"XLA_FLAGS": ""},
    )
    cli_process(*command, tmp_path / "undisturbed", env=users)
    users["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # so that this run compiles for itself
    process = start(*command, tmp_path / "killed", env=users)
    wait_for(logged(tmp_path / "killed", 56), process)
    process.kill()
    process.communicate()
    assert (
        "Resuming from step"
        in cli_process(*command, tmp_path / "killed", env={"XLA_FLAGS": ""}).stderr
    )
    assert outcome(tmp_path / "killed") == outcome(tmp_path / "undisturbed")
    assert jaxmt.Run(tmp_path / "killed").manifest.launches[0].environment["xla_flags"] == ""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.slow
def test_a_signal_saves_and_exits_and_meanwhile_the_run_is_locked(files, trained, tmp_path, number):
    process = start("train", files / "transformer.yaml", "--out", tmp_path)
    wait_for(logged(tmp_path, 7), process)
    process.send_signal(signal.SIGSTOP)
    with pytest.raises(JaxmtError, match="Another process"):
        jaxmt.train(files / "transformer.yaml", tmp_path)
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    errors = finish(process, status=128 + number).stderr
    step = jaxmt.info(tmp_path)["step"]
    assert 7 <= step < 120 and f"Saved step {step}" in errors
    jaxmt.train(files / "transformer.yaml", tmp_path)
    assert outcome(tmp_path) == outcome(trained())


def test_a_signal_cuts_validation_short_and_resuming_makes_it_up(
    files, trained, tmp_path, monkeypatch
):
    score = Translator.force
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(
            Translator, "force", lambda *a: (signal.raise_signal(signal.SIGTERM), score(*a))[1]
        )
        jaxmt.train(files / "transformer.yaml", tmp_path)
    assert (jaxmt.info(tmp_path)["step"], jaxmt.info(tmp_path)["best"]) == (40, None)
    jaxmt.train(files / "transformer.yaml", tmp_path)
    assert outcome(tmp_path) == outcome(trained())


def truncate(checkpoint):
    path = flip_bit(checkpoint)
    path.write_bytes(path.read_bytes()[:100])


@pytest.mark.parametrize(
    "harm", [flip_bit, truncate, lambda checkpoint: shutil.rmtree(checkpoint / "optimizer")]
)
def test_a_damaged_checkpoint_is_never_used(files, trained, tmp_path, caplog, harm):
    run = copy(trained(), tmp_path)
    harm(run / "checkpoints/120")
    with pytest.raises(JaxmtError, match="120 is damaged"):
        jaxmt.translate(run, ["A cat."])
    assert "120 is damaged" in jaxmt.verify(run).problems[0]
    jaxmt.train(files / "transformer.yaml", run)
    assert "Falling back to step 80" in caplog.text
    assert outcome(run) == outcome(trained())


def test_with_nothing_intact_training_stops_and_deletes_nothing(files, trained, tmp_path):
    run = copy(trained(), tmp_path)
    damaged = [flip_bit(checkpoint) for checkpoint in (run / "checkpoints").iterdir()]
    with pytest.raises(JaxmtError, match="no intact one"):
        jaxmt.train(files / "transformer.yaml", run)
    assert all(path.exists() for path in damaged)


@pytest.mark.slow
def test_a_failed_write_keeps_the_last_checkpoint(files, trained, tmp_path):
    run = copy(trained(), tmp_path)
    shutil.rmtree(run / "checkpoints/120")

    small_disk = "sh", "-c", 'ulimit -f 100; exec "$@"', "sh"
    no_cache = {"JAX_ENABLE_COMPILATION_CACHE": "false", "PYTHONDONTWRITEBYTECODE": "1"}
    result = cli_process(
        "train", files / "transformer.yaml", "--out", run, status=1, prefix=small_disk, env=no_cache
    )
    assert "Could not write to disk" in result.stderr
    assert jaxmt.info(run)["step"] == 80
    jaxmt.train(files / "transformer.yaml", run)
    assert outcome(run) == outcome(trained())


def test_a_non_finite_loss_stops_with_finite_weights_saved(files, tmp_path, kind, monkeypatch):
    monkeypatch.setattr(
        "jaxmt.lifecycle.run_updates.RunUpdates.learning_rate",
        lambda _, step: 3e38 if step > 44 else 0.01,
    )
    with pytest.raises(
        JaxmtError, match=r"non-finite .* at step 4\d. The checkpoint of step 40 is intact"
    ):
        jaxmt.train(files / f"{kind}.yaml", tmp_path)
    assert all(
        np.isfinite(leaf).all() for leaf in jax.tree.leaves(jaxmt.Run(tmp_path).params("latest"))
    )
