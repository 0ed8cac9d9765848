"""Small random NLLB, M2M-100 and mT5 models, against transformers and CTranslate2."""

import shutil

import ctranslate2
import numpy as np
import pytest
import sentencepiece
from support import checkpoints
from support.checkpoints import PIECES, changed
from support.project import cli, lines_of, short_pairs, write_lines

import jaxmt
from experiments.imported.reference import compare, in_transformers, t5_orders
from jaxmt import JaxmtError

pytestmark = pytest.mark.slow

SOURCES = [*(source for source, _ in short_pairs(5)), "The  ﬁrst ｃat sees 猫犬."]
TARGETS = [target for _, target in short_pairs(6)]
LANGUAGES = {"nllb": ("eng_Latn", "fra_Latn"), "m2m-100": ("en", "fr")}
SIZES = {"nllb": PIECES + 8, "m2m-100": PIECES + 109, "mt5": PIECES + 262}
"""As in the published models, each has a few more embeddings than tokens."""
M2M_100 = {
    "d_model": 16,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "encoder_ffn_dim": 24,
    "decoder_ffn_dim": 24,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
}
MT5 = {"d_model": 16, "d_kv": 6, "d_ff": 24, "num_layers": 2, "num_heads": 2}


@pytest.fixture(scope="session")
def saved(shared):
    """Each model beside its SentencePiece file, and as transformers saves it, with its outputs."""

    def build(folder):
        for name in SIZES:
            (folder / name).mkdir(parents=True)
        checkpoints.nllb_tokenizer(folder / "nllb")
        checkpoints.m2m_100_tokenizer(folder / "m2m-100")
        checkpoints.mt5_tokenizer(folder / "mt5")
        jobs = []
        for name, size in SIZES.items():
            paths = {"out": folder / name, "saved_again": folder / f"{name}-saved-again"}
            outputs = {"model": folder / name, "out": folder / f"{name}-outputs", "extra": 0}
            outputs |= {"sources": SOURCES, "targets": TARGETS, "forced": len(SOURCES)}
            if name == "mt5":
                # Only jaxmt's search keeps bytes valid, and avoids sentinels.
                unlikely = [*range(2, 259), *range(PIECES + 256, size)]
                settings = {**MT5, "vocab_size": size}
                jobs.append(("random_mt5", {**paths, "settings": settings, "unlikely": unlikely}))
                # transformers 5 reads unknown characters as UNK, where mT5 has bytes for them.
                outputs |= {"sources": SOURCES[:5], "targets": TARGETS[:5], "forced": 5}
            else:
                settings = {**M2M_100, "vocab_size": size}
                jobs.append(("random_m2m_100", {**paths, "settings": settings}))
                outputs |= dict(zip(("src_lang", "tgt_lang"), LANGUAGES[name], strict=True))
                outputs["never"] = [0, *range(PIECES + 1, size)]
            jobs.append(("outputs", outputs))
        in_transformers(*jobs)

    return shared("nllb", build)


@pytest.fixture(scope="session")
def nllb(saved, shared):
    return shared("nllb-run", lambda out: jaxmt.import_model(saved / "nllb", out))


def ctranslate2_scores(folder, start, language):
    """Return the log-probabilities that an export gives, without that of the forced language."""
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(folder / "source.spm"))
    sources = [[start, *each] for each in pieces.encode(SOURCES, out_type=str)]
    targets = [[language, *each] for each in pieces.encode(TARGETS, out_type=str)]
    scores = ctranslate2.Translator(str(folder)).score_batch(sources, targets)
    return [sum(each.log_probs[1:]) for each in scores]


@pytest.mark.parametrize("form", ["", "-saved-again"])
@pytest.mark.parametrize("name", LANGUAGES)
def test_ids_logits_and_greedy_output_are_those_of_transformers(saved, tmp_path, name, form):
    run = jaxmt.import_model(saved / f"{name}{form}", tmp_path / "run")
    translator = jaxmt.Translator.load(run.folder)
    order = [1, 3, 2, 0, *range(4, SIZES[name])]
    from_, to = LANGUAGES[name]
    stem = saved / f"{name}-outputs"
    found = compare(translator, stem, SOURCES, TARGETS, [order, order], to=to, from_=from_)
    assert found["same_ids"] == len(SOURCES)
    assert found["largest_logit_difference"] < 1e-4
    # A random model never ends, and the two have other limits.
    assert all(ours[:8] == theirs[:8] for ours, theirs in found["greedy"])

    jaxmt.export(run, "ctranslate2", tmp_path / "ct2")
    tokens = run.tokenizer.language_tokens("target")
    ours = [each.log_prob for each in translator.score(SOURCES, TARGETS, to=to, from_=from_)]
    theirs = ctranslate2_scores(tmp_path / "ct2", tokens[from_], tokens[to])
    assert theirs == pytest.approx(ours, rel=1e-4)


@pytest.mark.parametrize("form", ["", "-saved-again"])
def test_mt5_agrees_with_transformers_and_spells_any_text(saved, tmp_path, form):
    run = jaxmt.import_model(saved / f"mt5{form}", tmp_path / "run")
    assert run.config.model.tie_embeddings == "inputs"
    translator = jaxmt.Translator.load(run.folder)
    orders = t5_orders(SIZES["mt5"])
    found = compare(translator, saved / "mt5-outputs", SOURCES[:5], TARGETS[:5], orders)
    assert found["same_ids"] == 5
    assert found["largest_logit_difference"] < 1e-4
    assert all(ours[:8] == theirs[:8] for ours, theirs in found["greedy"])
    assert run.tokenizer.decode(run.tokenizer.encode(["Un 猫."], "target")[0]) == "Un 猫."


def test_commands_need_both_languages_and_know_them(nllb):
    both = ["--from", "eng_Latn", "--to", "fra_Latn"]
    assert len(cli("translate", nllb, *both, text="A cat.\n\nA dog.\n").stdout.splitlines()) == 3
    assert "--from" in cli("translate", nllb, *both[2:], text="A cat.", status=1).stderr
    assert "fra_Latn" in cli("translate", nllb, "--to", "fr", text="A cat.", status=1).stderr
    view = jaxmt.inspect(nllb, "A cat.", "Un chat.", to="fra_Latn", from_="eng_Latn").views[0]
    assert view.source.words == ["fra_Latn", "eng_Latn", "A", "cat.", "</s>"]
    assert not view.weights["cross"][..., 0].any()


def test_fine_tuning_adds_a_language_and_its_characters(nllb, files, tmp_path):
    data = {}
    for split in "train", "valid", "test":
        lines = [line.replace("e", "ɨ’") for line in lines_of(files / f"{split}.fr")]
        data[split] = {
            "source": str(files / f"{split}.en"),
            "target": str(write_lines(tmp_path / split, lines)),
            "languages": ["eng_Latn", "hch_Latn"],
        }
    train = {"steps": 30, "batch_tokens": 512, "learning_rate": 1e-2, "freeze": "encoder_*"}
    base = {"extends": str(nllb / "config.yaml"), "data": data, "train": train}
    base["decode"] = {"beam": 1, "max_extra_length": 0}
    added = {"tokenizer.new_languages": {"hch_Latn": "fra_Latn"}, "tokenizer.new_characters": True}
    for settings, message in (
        ({}, r"no target language 'hch_Latn'.*tokenizer\.new_languages"),
        ({"tokenizer.new_languages": {"hch_Latn": "fr"}}, "'fr', for which .* fra_Latn"),
        ({**added, "tokenizer.new_characters": False}, r"lacks 'ɨ'.*tokenizer\.new_characters"),
        ({**added, "train.freeze": "embeddings"}, "could learn nothing"),
    ):
        with pytest.raises(JaxmtError, match=message):
            jaxmt.plan(base, settings)

    run = jaxmt.train(base, tmp_path / "run", added)
    pieces = run.tokenizer.vocabulary("target")
    assert pieces[SIZES["nllb"] :] == ["hch_Latn", "ɨ", "’"]
    assert run.tokenizer.decode(run.tokenizer.encode(["Lɨ’ɨɨ chat"], "target")[0]) == "Lɨ’ɨɨ chat"
    old = jaxmt.Run(nllb).params()["embeddings"]["target"]
    relatives = [pieces.index(piece) for piece in ("fra_Latn", "<unk>", "'")]
    first = run.checkpoints.params(0)["embeddings"]["target"]
    np.testing.assert_array_equal(first, np.vstack([old, old[relatives]]))
    before = jaxmt.train(base, tmp_path / "before", {**added, "train.steps": 0})
    assert run.test_scores()["perplexity"] < before.test_scores()["perplexity"] / 2
    assert jaxmt.verify(run).reproduces

    jaxmt.export(run, "safetensors", tmp_path / "export")
    again = jaxmt.import_model(tmp_path / "export", tmp_path / "again")
    languages = {"from_": "eng_Latn", "to": "hch_Latn"}
    scores = jaxmt.score(run, SOURCES, TARGETS, **languages)
    assert jaxmt.score(again, SOURCES, TARGETS, **languages) == scores
    jaxmt.export(run, "ctranslate2", tmp_path / "ct2")
    theirs = ctranslate2_scores(tmp_path / "ct2", "eng_Latn", "hch_Latn")
    assert theirs == pytest.approx([each.log_prob for each in scores], rel=1e-4)


@pytest.mark.parametrize(
    ("file", "settings", "message"),
    [
        ("config.json", {"decoder_start_token_id": 0}, "decoder_start_token_id is 0"),
        ("config.json", {"pad_token_id": 0}, "pad_token_id is 0"),
        ("tokenizer_config.json", {"legacy_behaviour": True}, "language after a sentence"),
        ("tokenizer.json", {"added_tokens": []}, "lists its languages"),
        ("tokenizer.json", {"added_tokens": [{"id": 9, "content": "fra_Latn"}]}, "the same id"),
    ],
)
def test_a_checkpoint_that_would_be_misread_is_refused(saved, tmp_path, file, settings, message):
    model = shutil.copytree(saved / "nllb", tmp_path / "model")
    changed(model / file, **settings)
    with pytest.raises(JaxmtError, match=message):
        jaxmt.import_model(model, tmp_path / "run")
