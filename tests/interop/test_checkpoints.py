"""How T5's and Marian's checkpoints are read, on tiny ones that need no download."""

import json
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import checkpoints
from support.checkpoints import PIECES, WIDTH, changed, random_weights, with_tensor
from support.project import cli

import jaxmt
from jaxmt import JaxmtError
from jaxmt.config.languages import Direction
from jaxmt.data.tags import Tags
from jaxmt.data.tokenizing.growing import with_languages
from jaxmt.tokens import UNK

LM_HEAD = random_weights(PIECES, WIDTH)


def weights_of(run):
    return jaxmt.info(run)["params_sha256"]


@pytest.mark.parametrize("write", [checkpoints.marian, checkpoints.t5])
def test_a_tied_model_leaves_out_a_stray_output_matrix_and_says_so(tmp_path, write):
    model = write(tmp_path / "model")
    plain = jaxmt.import_model(model, tmp_path / "plain")

    tensors = load_file(model / "model.safetensors")
    shared = next(tensor for name, tensor in tensors.items() if name.endswith("shared.weight"))
    with_tensor(model, "lm_head.weight", shared)
    assert "lm_head" not in cli("import", model, "--out", tmp_path / "copy").stderr

    with_tensor(model, "lm_head.weight", LM_HEAD)
    warning = cli("import", model, "--out", tmp_path / "stray").stderr
    assert "lm_head.weight, which differs from them, is left out" in warning
    assert weights_of(tmp_path / "stray") == weights_of(tmp_path / "copy") == weights_of(plain)

    remedy = warning.split("that matrix, set ")[1].split(" in config.json")[0]
    changed(model / "config.json", **json.loads("{" + remedy.replace(" and ", ", ") + "}"))
    untied = jaxmt.import_model(model, tmp_path / "untied")
    assert untied.config.model == plain.config.model.model_copy(update={"tie_embeddings": "inputs"})


@pytest.mark.parametrize(
    "settings",
    [{"tie_word_embeddings": False}, {"tie_word_embeddings": True, "scale_decoder_outputs": False}],
    ids=["transformers 4", "transformers 5"],
)
def test_t5_1_1_keeps_its_output_matrix(tmp_path, caplog, settings):
    model = checkpoints.t5(tmp_path / "model")
    changed(model / "config.json", **settings)
    with_tensor(model, "lm_head.weight", LM_HEAD)
    run = jaxmt.import_model(model, tmp_path / "run")
    assert np.array_equal(run.params()["embeddings"]["output"][3:], LM_HEAD[3:])
    assert "lm_head" not in caplog.text


def test_without_pytorch_its_files_are_refused_with_both_remedies(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    model = checkpoints.marian(tmp_path / "model")
    (model / "pytorch_model.bin").write_text("never opened")
    jaxmt.import_model(model, tmp_path / "both")

    (model / "model.safetensors").unlink()
    with pytest.raises(JaxmtError, match=r"--revision refs/pr/NUMBER.*install PyTorch 2\.6"):
        jaxmt.import_model(model, tmp_path / "run")
    (model / "pytorch_model.bin").unlink()
    with pytest.raises(JaxmtError, match=r"neither model\.safetensors nor pytorch_model\.bin"):
        jaxmt.import_model(model, tmp_path / "run")


def test_a_folder_has_no_revision(tmp_path):
    model = checkpoints.marian(tmp_path / "model")
    result = cli("import", model, "--revision", "main", "--out", tmp_path / "run", status=1)
    assert "only a model on the hub has revisions" in result.stderr
    assert not (tmp_path / "run").exists()


def test_madlad_starts_from_the_unknown_token_and_has_language_codes(tmp_path):
    model = checkpoints.madlad(tmp_path / "model")
    assert "'<2de>', '<2fr>'" in cli("import", model, "--out", tmp_path / "bare").stderr
    with pytest.raises(JaxmtError, match=r"no language code <2fra>\. Did you mean '<2fr>'"):
        jaxmt.import_model(model, tmp_path / "run", "<2fra>")

    run = jaxmt.import_model(model, tmp_path / "run", "<2fr>")
    assert run.config.model.decoder_start == "unknown"
    (ids,) = run.tokenizer.encode(["A cat."], "source")
    assert run.tokenizer.pieces(ids[:2], "source") == ["▁", "<2fr>"]
    assert UNK in run.tokenizer.encode(["猫"], "source")[0]
    jaxmt.export(run, "ctranslate2", tmp_path / "ct2")
    assert json.loads((tmp_path / "ct2/config.json").read_text())["decoder_start_token"] == "<unk>"

    changed(model / "config.json", decoder_start_token_id=7)
    with pytest.raises(JaxmtError, match="decoder_start_token_id is 7"):
        jaxmt.import_model(model, tmp_path / "other")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tokenizer.json", {"added_tokens": [{"id": 3}]}),
        ("tokenizer_config.json", {"added_tokens_decoder": ["<x>"]}),
        ("added_tokens.json", ["<x>"]),
    ],
)
def test_a_malformed_list_of_added_tokens_is_reported_as_damage(tmp_path, name, content):
    model = checkpoints.marian(tmp_path / "model")
    (model / name).write_text(json.dumps(content))
    with pytest.raises(JaxmtError, match=f"{name} is damaged"):
        jaxmt.import_model(model, tmp_path / "run")


@pytest.mark.parametrize("name", ["config.json", "tokenizer_config.json"])
def test_byt5_is_refused_by_name(tmp_path, name):
    (tmp_path / "config.json").write_text('{"model_type": "t5"}')
    (tmp_path / "tokenizer_config.json").write_text("{}")
    changed(tmp_path / name, tokenizer_class="ByT5Tokenizer")
    with pytest.raises(JaxmtError, match="This model is ByT5"):
        jaxmt.import_model(tmp_path, tmp_path / "run")


def test_a_corpus_gets_its_languages_code_unless_the_prefix_or_a_tag_is_one(tmp_path):
    model = checkpoints.madlad(tmp_path / "model")
    plain = jaxmt.import_model(model, tmp_path / "plain").tokenizer
    prefixed = jaxmt.import_model(model, tmp_path / "prefixed", "<2de>").tokenizer
    direction = Direction("en", "fr")
    trained = Tags(directions=(direction,))
    assert plain.with_tags(trained).start_for(direction) == "<2fr>"
    assert prefixed.with_tags(trained).start_for(direction) == "<2de>"
    tagged = Tags(known=("<2de>",), directions=(direction,))
    assert plain.with_tags(tagged).start_for(direction) == ""

    grown, relatives = with_languages(plain, {"wa": "fr"})
    assert relatives == {"<2wa>": "<2fr>"}
    french, walloon = (grown.encode(grown.mark(["A"], to), "source")[0] for to in ("fr", "wa"))
    assert walloon == [french[0], plain.size, *french[2:]]
    with pytest.raises(JaxmtError, match="without `prefix`"):
        with_languages(prefixed, {"wa": "fr"})
