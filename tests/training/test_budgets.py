"""`train.epochs` and `train.flops`, in place of `train.steps`."""

import pytest
from support.project import lines_of, snapshot

import jaxmt
from jaxmt import JaxmtError
from jaxmt.runs.logs import read_steps


def test_a_later_layer_replaces_the_length_and_one_layer_has_only_one(files):
    by_epochs = jaxmt.load_config(files / "transformer.yaml", {"train.epochs": 2})
    assert by_epochs.train.budget == {"epochs": 2} and jaxmt.load_config(by_epochs) == by_epochs
    assert jaxmt.load_config(by_epochs, ["train.flops=1e9"]).train.budget == {"flops": 1e9}
    assert jaxmt.load_config(by_epochs, ["train.steps=null"]) == by_epochs
    by_steps = jaxmt.load_config(by_epochs, {"train.steps": 5}).train
    assert (by_steps.steps, by_steps.budget) == (5, {})
    with pytest.raises(JaxmtError, match="steps and epochs each say how long to train"):
        jaxmt.load_config(files / "transformer.yaml", {"train.epochs": 2, "train.steps": 10_000})


@pytest.mark.parametrize(("key", "budget"), [("epochs", 2.5), ("flops", 1e10)])
def test_the_steps_are_the_fewest_that_reach_the_budget(files, kind, key, budget):
    config = files / f"{kind}.yaml"
    plan = jaxmt.plan(config, {f"train.{key}": budget})
    assert plan == jaxmt.plan(config, {"train.steps": plan["steps"]})
    shorter = jaxmt.plan(config, {"train.steps": plan["steps"] - 1})
    assert shorter[key] < budget <= plan[key] * (1 + 1e-4)
    with pytest.raises(JaxmtError, match=f"train.{key} is .* the limit is 1,000,000,000"):
        jaxmt.plan(config, {f"train.{key}": 1e308})


def test_a_run_records_its_budget_and_is_extended_and_verified(files, tmp_path):
    config = files / "transformer.yaml"
    quick = {"data.test": []}
    run = jaxmt.train(config, tmp_path, {**quick, "train.epochs": 1})
    first = run.steps
    targets = run.tokenizer.encode(lines_of(files / "train.fr"), "target")
    assert read_steps(tmp_path)["tokens"].sum() == pytest.approx(sum(map(len, targets)), rel=0.05)
    assert run.config.train.budget == {} and run.info()["in_force"]["budget"] == {"epochs": 1}

    before = snapshot(tmp_path)
    jaxmt.train(config, tmp_path, {**quick, "train.epochs": 1})
    jaxmt.train(tmp_path / "config.yaml", tmp_path)
    with pytest.raises(JaxmtError, match=f"already at step {first}"):
        jaxmt.train(config, tmp_path, {**quick, "train.epochs": 0.5})
    assert snapshot(tmp_path) == before

    run = jaxmt.train(config, tmp_path, {**quick, "train.epochs": 1.5})
    assert run.progress().step == jaxmt.plan(config, {"train.epochs": 1.5})["steps"] > first
    recorded = [(each.steps, each.in_force["budget"]) for each in run.manifest.launches]
    assert recorded == [(first, {"epochs": 1}), (run.steps, {"epochs": 1.5})]
    assert jaxmt.verify(run, full=True).reproduces
