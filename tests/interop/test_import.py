"""What needs no download. test_transformers.py has T5 and Marian, and test_nllb.py the rest."""

import json
from pathlib import Path

import ctranslate2
import numpy as np
import pytest
import sentencepiece
from support.project import cli, lines_of, snapshot

import jaxmt
from jaxmt import JaxmtError
from jaxmt.assembly.models import build_model
from jaxmt.config.model import TransformerConfig
from jaxmt.interop.m2m_100 import M2M100Config, model_settings
from jaxmt.models.base import count_params, param_shapes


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


def test_the_planned_shape_is_that_of_an_imported_nllb_600m():
    planned = jaxmt.load_config(Path(__file__).parents[2] / "experiments/imported/nllb-600m.yaml")
    # The defaults of transformers are this model's sizes.
    assert planned.model == TransformerConfig(**model_settings(M2M100Config()))
    model = build_model(planned.model, planned.tokenizer.vocab_size)
    assert count_params(param_shapes(model)) == 615_073_792


@pytest.fixture(scope="session")
def multilingual(files, shared):
    """A model that translates into French or copies the English."""

    def build(out):
        data = {
            split: [
                {
                    "source": f"{files}/{split}.en",
                    "target": f"{files}/{split}.{to}",
                    "languages": ["src", to],
                    "as_is": True,
                }
                for to in ("en", "fr")
            ]
            for split in ("train", "valid", "test")
        }
        jaxmt.train(files / "transformer.yaml", out, {"data": data})

    return shared("two-targets", build)


def test_a_multilingual_run_keeps_its_languages_in_both_exports(files, multilingual, tmp_path):
    jaxmt.export(multilingual, "safetensors", tmp_path / "export")
    again = jaxmt.import_model(tmp_path / "export", tmp_path / "again")
    with pytest.raises(JaxmtError, match=r"--to.*en, fr"):
        jaxmt.translate(again, ["A cat."])

    jaxmt.export(again, "ctranslate2", tmp_path / "ct2")
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "ct2/tokenizer.model"))
    theirs = ctranslate2.Translator(str(tmp_path / "ct2"))
    tokens = json.loads((tmp_path / "ct2/languages.json").read_text())
    assert tokens == {"source": {}, "target": {"en": ["▁<2en>"], "fr": ["▁<2fr>"]}}
    sources, targets = lines_of(files / "test.en"), lines_of(files / "test.fr")
    for language, start in tokens["target"].items():
        scores = jaxmt.score(multilingual, sources, targets, to=language)
        assert jaxmt.score(again, sources, targets, to=language) == scores
        marked = [start + each for each in pieces.encode(sources, out_type=str)]
        found = theirs.score_batch(marked, pieces.encode(targets, out_type=str))
        ours = [each.log_prob for each in scores]
        assert [sum(each.log_probs) for each in found] == pytest.approx(ours, abs=1e-3)


def test_a_new_language_starts_as_its_relative(files, multilingual, tmp_path):
    pair = {
        "source": f"{files}/valid.en",
        "target": f"{files}/valid.fr",
        "languages": ["src", "wa"],
    }
    data = {
        "train": {**pair, "source": f"{files}/train.en", "target": f"{files}/train.fr"},
        "valid": pair,
        "test": [],
    }
    settings = {"data": data, "train.init_from": str(multilingual), "train.steps": 1}
    settings["tokenizer.new_languages"] = {"wa": "fr"}
    run = jaxmt.train(multilingual / "config.yaml", tmp_path / "run", settings)
    assert run.tokenizer.languages("target") == ["en", "fr", "wa"]
    french, walloon = run.tokenizer.encode(["<2fr> A cat.", "<2wa> A cat."], "source")
    assert walloon == [run.tokenizer.size - 1, *french[1:]]
    old = jaxmt.Run(multilingual).params()["embeddings"]["target"]
    first = run.checkpoints.params(0)["embeddings"]["target"]
    np.testing.assert_array_equal(first, np.vstack([old, old[french[0]]]))


def test_a_forced_language_needs_languages(files):
    with pytest.raises(JaxmtError, match="needs a token for each target language"):
        jaxmt.plan(files / "transformer.yaml", {"model.decoder_start": "language"})


def test_a_mistyped_path_is_not_sent_to_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jaxmt.interop.huggingface.download", None)
    (tmp_path / "models").mkdir()
    for name in "models/typo", "./typo", "a/b/c":
        with pytest.raises(JaxmtError, match="not a folder"):
            jaxmt.import_model(name, "run")
