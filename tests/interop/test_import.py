"""What needs no download. test_transformers.py has T5 and Marian."""

import json

import pytest
from support.project import cli, lines_of, snapshot

import jaxmt
from jaxmt import JaxmtError


@pytest.fixture
def exported(trained, tmp_path, kind):
    jaxmt.export(trained(kind), "safetensors", tmp_path / "export")
    return tmp_path / "export"


def test_our_own_export_comes_back_as_the_same_model(files, trained, exported, tmp_path, kind):
    cli("import", exported, "--out", tmp_path / "run")
    run, pair = (
        (tmp_path / "run").rename(tmp_path / "moved"),
        (files / "test.en", files / "test.fr"),
    )
    assert jaxmt.score(run, *pair) == jaxmt.score(trained(kind), *pair)
    assert jaxmt.translate(run, pair[0]) == lines_of(trained(kind) / "test/translation.txt")
    assert jaxmt.info(run)["finished"] and jaxmt.verify(run, full=True).reproduces
    assert not any(
        str(tmp_path) in (run / name).read_text() for name in ("config.yaml", "manifest.json")
    )
    jaxmt.export(run, "safetensors", tmp_path / "again")
    assert snapshot(tmp_path / "again") == snapshot(exported)


@pytest.mark.parametrize("kind", ["transformer"])
def test_an_imported_run_is_fine_tuned_elsewhere_and_never_replaced(files, exported, tmp_path):
    run = jaxmt.import_model(exported, tmp_path / "run").folder
    before, config = snapshot(run), run / "config.yaml"
    data = {
        f"data.{x}": {"source": f"{files}/{x}.en", "target": f"{files}/{x}.fr"}
        for x in ("train", "valid")
    }
    for attempt, message in (
        (lambda: jaxmt.import_model(exported, run), "not empty"),
        (lambda: jaxmt.train(config, run, data), "imported model"),
        (lambda: jaxmt.train(config, tmp_path / "child"), r"data\.train names no data"),
        (lambda: jaxmt.import_model(run, tmp_path / "child"), "a run already"),
        (lambda: jaxmt.import_model(exported, tmp_path / "child", "Hello"), "Leave out `prefix`"),
    ):
        with pytest.raises(JaxmtError, match=message):
            attempt()
    assert before.items() <= snapshot(run).items()
    child = jaxmt.train(config, tmp_path / "child", {**data, "train.steps": 0})
    assert (
        child.info()["params_sha256"] == jaxmt.info(run)["params_sha256"]
        and jaxmt.verify(child).reproduces
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_type": "bart"}, "architecture is 'bart'. jaxmt imports t5, mt5, marian, m2m_100"),
        ({"model_type": "t5", "auto_map": {"AutoModel": "mine.Model"}}, "code of its own"),
        ([], "damaged"),
    ],
)
def test_other_models_are_refused_by_name(tmp_path, settings, message):
    (tmp_path / "config.json").write_text(json.dumps(settings))
    with pytest.raises(JaxmtError, match=message):
        jaxmt.import_model(tmp_path, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_mistyped_path_is_not_sent_to_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jaxmt.interop.huggingface.download", None)
    (tmp_path / "models").mkdir()
    for name in "models/typo", "./typo", "a/b/c":
        with pytest.raises(JaxmtError, match="not a folder"):
            jaxmt.import_model(name, "run")
