"""`jaxmt info` fits on a screen."""

import json

from support.project import cli, copy

import jaxmt


def test_info_gives_the_main_facts_and_stays_short_with_many_test_sets(files, trained, tmp_path):
    facts = jaxmt.info(trained())
    shown = dict(line.split(maxsplit=1) for line in cli("info", trained()).stdout.splitlines())
    assert shown["state"] == "finished at step 120"
    assert f"{facts['parameters']:,} parameters" in shown["model"]
    assert shown["pairs"] == "1,000 for training, 7 for validation, 23 for testing"
    assert shown["best"].startswith(f"step {facts['best']['step']}: ")
    assert shown["test"].startswith(f"BLEU {facts['test']['bleu']:.2f}, chrF ")

    source = {"source": str(files / "valid.en"), "target": str(files / "valid.fr")}
    tests = {f"{'long-name-' * 6}{number}": source for number in range(12)}
    run = jaxmt.train(files / "transformer.yaml", copy(trained(), tmp_path), {"data.tests": tests})
    lines = cli("info", run.folder).stdout.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 100
    assert lines[-1].endswith("and 4 more sets, in --json")
    assert json.loads(cli("info", run.folder, "--json").stdout)["tests"].keys() == tests.keys()
