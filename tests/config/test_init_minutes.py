"""`init --minutes` sizes a model and its steps. The speeds here are made up, and never measured."""

import pytest
from support.project import cli, short_pairs, write_lines

import jaxmt
from jaxmt import JaxmtError
from jaxmt.assembly.models import build_model
from jaxmt.models.base import count_params, param_shapes
from jaxmt.planning import sizing
from jaxmt.planning.step_timer import StepTimer, Timed

VOCABULARY = 8000


def machine(flops_per_second):
    """Return the updates a second of a machine that needs six FLOPs for a weight and a token."""

    def steps_per_second(trial):
        flops = 6 * trial.size.parameters(VOCABULARY) * trial.size.batch_tokens
        return flops_per_second / flops

    return steps_per_second


@pytest.mark.parametrize("tokens", [2e5, 3.6e6, 1e8])
@pytest.mark.parametrize("speed", [machine(3e11), machine(1e13)], ids=["cpu", "gpu"])
def test_the_steps_fill_the_time_and_more_time_never_gives_a_smaller_model(tokens, speed):
    parameters = []
    for minutes in 0.5, 3, 20, 150, 3000:
        chosen = sizing.size_for_time(tokens, VOCABULARY, minutes, speed)
        parameters.append(chosen.size.parameters(VOCABULARY))
        if "too small" in chosen.sized_for:
            assert chosen.epochs == pytest.approx(sizing.MAX_TIMED_EPOCHS, rel=0.05)
            assert chosen.steps / speed(chosen) < 1.05 * 60 * minutes
        else:
            assert chosen.steps / speed(chosen) == pytest.approx(60 * minutes, rel=0.06)
    assert parameters == sorted(parameters)
    assert (parameters[0] < parameters[-1]) == (tokens > 1e6)


def test_a_larger_models_own_speed_decides_its_steps():
    def slow_when_large(trial):
        return 20 if trial.size == sizing.SMALL else 1

    chosen = sizing.size_for_time(2e6, VOCABULARY, 60, slow_when_large)
    assert chosen.size == sizing.MEDIUM and chosen.steps == 3600


def test_an_instant_still_gives_a_step_and_a_checkpoint():
    chosen = sizing.size_for_time(1e6, VOCABULARY, 1e-9, machine(3e11))
    assert chosen.steps == chosen.checkpoint_every == 1


@pytest.mark.parametrize("size", [sizing.TINY, sizing.MEDIUM, sizing.BASE])
def test_the_count_of_parameters_is_the_models(size):
    model = {"layers": size.layers, "width": size.width, "heads": 4}
    config = jaxmt.load_config("demo", {"model": {"kind": "transformer", **model}})
    counted = count_params(param_shapes(build_model(config.model, VOCABULARY)))
    assert size.parameters(VOCABULARY) == pytest.approx(counted, rel=0.02)


@pytest.mark.parametrize("minutes", [0, -3, float("nan"), float("inf")])
def test_a_time_out_of_range_is_refused_before_the_corpus_is_read(minutes, tmp_path):
    with pytest.raises(JaxmtError, match="--minutes"):
        jaxmt.init("no.en", "no.fr", tmp_path / "mine.yaml", minutes=minutes)


@pytest.mark.slow
def test_the_config_records_steps(tmp_path, monkeypatch):
    run = StepTimer.run
    monkeypatch.setattr(StepTimer, "run", lambda *args: Timed(2.0, run(*args).tokens))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    for side, name in enumerate(["a.en", "a.fr"]):
        write_lines(tmp_path / "mine" / name, [pair[side] for pair in short_pairs(450)])
    files = ["--source", "mine/a.en", "--target", "mine/a.fr"]
    printed = cli("init", *files, "--out", "mine/a.yaml", "--minutes", "1.5").stdout
    assert "1.5 minutes" in printed
    assert jaxmt.load_config("mine/a.yaml").train.steps == 220  # 2.5 a second, to two digits
    assert {path.name for path in tmp_path.rglob("*.*")} == {"a.en", "a.fr", "a.yaml"}
