"""A small random model in MADLAD-400's layout, against transformers and CTranslate2."""

import json
import shutil

import ctranslate2
import pytest
import sentencepiece
from safetensors.numpy import load_file, save_file
from support import checkpoints
from support.checkpoints import MADLAD_IDS, PIECES
from support.project import short_pairs

import jaxmt
from experiments.imported.reference import compare, in_transformers

pytestmark = pytest.mark.slow

SETTINGS = {
    **MADLAD_IDS,
    "vocab_size": PIECES,
    "d_model": 16,
    "d_kv": 6,
    "d_ff": 24,
    "num_layers": 2,
    "num_heads": 2,
    "feed_forward_proj": "gated-gelu",
    "tie_word_embeddings": False,
}
SOURCES = [source for source, _ in short_pairs(6)]
TARGETS = [target for _, target in short_pairs(6)]
TAGGED = [f"<2fr> {line}" for line in SOURCES]
ORDER = [1, 0, 2, *range(3, PIECES)]
"""transformers' id for each of jaxmt's."""


def as_published(model, folder):
    """Copy a model to the published form, in which only the decoder has the embeddings."""
    shutil.copytree(model, folder)
    tensors = load_file(folder / "model.safetensors")
    tensors["decoder.embed_tokens.weight"] = tensors.pop("shared.weight")
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": "t5", **SETTINGS}))


@pytest.fixture(scope="session")
def madlad(shared):
    """The model as published and as transformers saves it again, and transformers' outputs."""

    def build(folder):
        model = folder / "model"
        model.mkdir(parents=True)
        checkpoints.madlad_tokenizer(model)
        pairs = {"sources": TAGGED, "targets": TARGETS, "forced": len(SOURCES), "extra": 0}
        in_transformers(
            (
                "random_madlad",
                {"out": model, "settings": SETTINGS, "saved_again": folder / "saved-again"},
            ),
            ("outputs", {"model": model, "out": folder / "outputs", **pairs}),
        )
        as_published(model, folder / "published")

    return shared("madlad", build)


@pytest.mark.parametrize("form", ["published", "saved-again"])
def test_madlad_agrees_with_transformers_and_ctranslate2(madlad, tmp_path, form):
    run = jaxmt.import_model(madlad / form, tmp_path / "run", "<2fr>")
    assert run.config.model.tie_embeddings == "inputs"
    translator = jaxmt.Translator.load(run.folder)
    found = compare(translator, madlad / "outputs", SOURCES, TARGETS, [ORDER, ORDER])
    assert found["same_ids"] == len(SOURCES)
    assert found["largest_logit_difference"] < 1e-4
    # A random model never ends, and the two have other limits.
    assert all(ours[:8] == theirs[:8] for ours, theirs in found["greedy"])

    unprefixed = jaxmt.import_model(madlad / form, tmp_path / "unprefixed")
    for each in run, unprefixed:  # `to` takes the place of the code, and of the prefix.
        asked = jaxmt.score(each, SOURCES, TARGETS, to="de")
        assert asked == jaxmt.score(run, [f"<2de> {line}" for line in SOURCES], TARGETS)

    jaxmt.export(run, "ctranslate2", tmp_path / "ct2")
    model = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "ct2/source.spm"))
    pieces = [model.encode(lines, out_type=str) for lines in (TAGGED, TARGETS)]
    scores = ctranslate2.Translator(str(tmp_path / "ct2")).score_batch(*pieces)
    ours = [each.log_prob for each in translator.score(SOURCES, TARGETS)]
    assert [sum(each.log_probs) for each in scores] == pytest.approx(ours, rel=1e-4)
