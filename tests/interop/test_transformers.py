"""Imported models against transformers itself.

These tests download two models, and install transformers with PyTorch.
"""

import io
import json
import shutil

import ctranslate2
import numpy as np
import pytest
import sentencepiece
from support.checkpoints import changed, with_tensor
from support.project import cli, lines_of, short_pairs, write_lines

import jaxmt
from experiments.imported.reference import compare, in_transformers, t5_orders
from jaxmt.interop.huggingface import download

pytestmark = pytest.mark.slow

PREFIX = "translate English to German: "
AWKWARD = ["The  ﬁrst “café” costs ½ €… 猫!", "Ｔwo\u00a0dogs\tsee <b>it</b>."]
SOURCES = [*(pair[0] for pair in short_pairs(4)), *AWKWARD]
TARGETS = [*(pair[1] for pair in short_pairs(4)), *AWKWARD]
SMALL = {
    "d_model": 16,
    "encoder_layers": 2,
    "decoder_layers": 1,
    "encoder_ffn_dim": 24,
    "decoder_ffn_dim": 24,
}
SMALL |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
MARIANS = {
    "opus-mt": {"activation_function": "swish", "scale_embedding": True},
    "two-vocabularies": {"share_encoder_decoder_embeddings": False},
    "untied-bfloat16": {"activation_function": "relu", "tie_word_embeddings": False},
}
T5S = {"t5-1.0": {}, "t5-1.1": {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}}
REAL = "google-t5/t5-small", "google/flan-t5-small"


def prefix_of(name):
    return ">>fr<<" if name in MARIANS else PREFIX


def marian_files(folder, separate):
    """Numbered as opus-mt is: the end token first, and padding last."""
    folder.mkdir()
    lists = []
    for side, (name, size) in enumerate({"source": 90, "target": 70}.items()):
        model, lines = io.BytesIO(), (pair[side] for pair in short_pairs(500))
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=lines, model_writer=model, vocab_size=size, minloglevel=2
        )
        (folder / f"{name}.spm").write_bytes(model.getvalue())
        lists.append(
            sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).id_to_piece(
                [*range(3, size)]
            )
        )
    lists = (
        [[*lists[0], ">>fr<<"], lists[1]]
        if separate
        else [[*dict.fromkeys(lists[0] + lists[1]), ">>fr<<"]]
    )
    for name, pieces in zip(("vocab", "target_vocab"), lists, strict=False):
        ordered = (
            ["</s>", "<unk>", "<pad>", *pieces] if separate else ["</s>", "<unk>", *pieces, "<pad>"]
        )
        (folder / f"{name}.json").write_text(
            json.dumps({piece: i for i, piece in enumerate(ordered)})
        )
    pad = ordered.index("<pad>")
    sizes = {"vocab_size": len(lists[0]) + 3, "decoder_vocab_size": len(lists[-1]) + 3}
    return {**sizes, "pad_token_id": pad, "decoder_start_token_id": pad}


@pytest.fixture(scope="session")
def saved(shared):
    """Folders that transformers saved, and its outputs for each."""

    def build(folder):
        folder.mkdir()
        jobs, models = (
            [],
            {name: folder / name for name in (*MARIANS, *T5S)}
            | {name: download(name) for name in REAL},
        )
        for name, settings in MARIANS.items():
            settings = SMALL | settings | marian_files(folder / name, name == "two-vocabularies")
            dtype = "bfloat16" if "bfloat16" in name else "float32"
            jobs.append(
                ("random_marian", {"out": folder / name, "settings": settings, "dtype": dtype})
            )
        for name, settings in T5S.items():
            settings = {
                "d_model": 16,
                "d_kv": 6,
                "d_ff": 24,
                "num_layers": 2,
                "num_decoder_layers": 1,
            } | settings
            settings |= {
                "num_heads": 2,
                "decoder_start_token_id": 0,
                "relative_attention_max_distance": 20,
            }
            jobs.append(
                (
                    "random_t5",
                    {"out": folder / name, "settings": settings, "tokenizer": models[REAL[0]]},
                )
            )
        for name, model in models.items():
            sources = [f"{prefix_of(name).strip()} {line}" for line in SOURCES]
            pairs = {
                "sources": sources,
                "targets": TARGETS,
                "forced": len(SOURCES),
                "extra": 50 * (name in REAL),
            }
            jobs.append(
                ("outputs", {"model": model, "out": folder / name.replace("/", "-"), **pairs})
            )
        in_transformers(*jobs)

    return shared("transformers", build)


def orders_of(folder):
    if not (folder / "vocab.json").exists():
        return t5_orders()
    names = (
        "vocab.json",
        "target_vocab.json" if (folder / "target_vocab.json").exists() else "vocab.json",
    )
    lists = (json.loads((folder / name).read_text()) for name in names)
    return [
        [*{piece: ids[piece] for piece in ("<pad>", "<unk>", "</s>", *ids)}.values()]
        for ids in lists
    ]


@pytest.mark.parametrize("name", [*MARIANS, *T5S, *REAL])
def test_ids_logits_and_greedy_output_are_those_of_transformers(saved, tmp_path, name):
    cli(
        "import",
        name if name in REAL else saved / name,
        "--out",
        tmp_path / "run",
        "--prefix",
        prefix_of(name),
    )
    translator = jaxmt.Translator.load(tmp_path / "run")
    found = compare(
        translator, saved / name.replace("/", "-"), SOURCES, TARGETS, orders_of(saved / name)
    )
    assert found["same_ids"] == len(SOURCES)
    assert found["largest_logit_difference"] < 1e-4 * max(1, found["largest_logit"] / 20)
    if name in REAL:
        assert all(ours == theirs for ours, theirs in found["greedy"])
        assert all(
            ours.replace(" ⁇ ", "").split() == theirs.split() for ours, theirs in found["texts"][:4]
        )
    else:  # a random model never ends, and the two have other limits
        assert sum(ours[:8] == theirs[:8] for ours, theirs in found["greedy"]) >= len(SOURCES) - 1

    jaxmt.export(tmp_path / "run", "ctranslate2", tmp_path / "ct2")
    models = (
        sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / f"ct2/{x}.spm"))
        for x in ("source", "target")
    )
    source, target = models
    start = [">>fr<<"] if name in MARIANS else source.encode(PREFIX, out_type=str)
    spellable = TARGETS[:4] + TARGETS[:2]  # `score` refuses targets with many unknown characters.
    pieces = (
        [start + each for each in source.encode(SOURCES, out_type=str)],
        target.encode(spellable, out_type=str),
    )
    scores = ctranslate2.Translator(str(tmp_path / "ct2")).score_batch(*pieces)
    ours = [each.log_prob for each in translator.score(SOURCES, spellable)]
    assert [sum(each.log_probs) for each in scores] == pytest.approx(ours, rel=1e-4, abs=1e-3)


def test_an_imported_model_is_fine_tuned_verified_and_studied(saved, files, tmp_path):
    parent = jaxmt.import_model(
        saved / "two-vocabularies", tmp_path / "first", ">>fr<<"
    ).folder.rename(tmp_path / "moved")
    data = {
        split: {"source": f"{files}/{split}.en", "target": f"{files}/{split}.fr"}
        for split in ("train", "valid", "test")
    }
    train = {"steps": 20, "batch_tokens": 256, "learning_rate": 1e-2, "precision": "float32"}
    base = {
        "extends": str(parent / "config.yaml"),
        "data": data,
        "train": train,
        "decode": {"beam": 1},
    }
    variants = {
        "before": {"train.steps": 0},
        "after": {},
        "masked": {"decode.mask_heads": "cross:1:1"},
    }
    study = {"base": base, "variants": variants, "seeds": [1, 2], "tune": {"train.warmup": [2]}}
    report = jaxmt.study(study, tmp_path / "study", workers=1)
    assert (
        all(run["status"] == "done" for run in report.runs) and "tuning" not in report.variants[0]
    )
    before, after, masked = report.runs[:3]
    pair = lines_of(files / "test.en"), lines_of(files / "test.fr")
    assert before["perplexity"] == pytest.approx(
        jaxmt.evaluate(parent, *pair, beam=1)["perplexity"], rel=1e-5
    )
    assert after["perplexity"] < before["perplexity"] / 2
    assert (
        masked["params_sha256"] == after["params_sha256"]
        and masked["perplexity"] != after["perplexity"]
    )
    assert all(
        jaxmt.verify(run).reproduces for run in (parent, *tmp_path.glob("study/runs/*/seed-1"))
    )

    seen = jaxmt.inspect(parent, "A cat.", "Un chat.").views[0]
    assert seen.source.words == [">>fr<<", "A", "cat.", "</s>"]
    assert {
        i
        for links in jaxmt.align(parent, ["A cat."] * 2, ["Un chat.", "Un chat"]).links
        for i, _ in links
    } <= {
        0,
        1,
    }


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda x: (x / "model.safetensors").write_text("version https://git-lfs"), "Cannot read"),
        (lambda x: (x / "target.spm").unlink(), r"no target\.spm"),
        (lambda x: (x / "target.spm").write_text("text"), "damaged"),
        (
            lambda x: (x / "added_tokens.json").write_text('{"<2de>": 200}'),
            "such as <2de> were added",
        ),
        (lambda x: changed(x / "vocab.json", extra=9999), "don't fit"),
        (
            lambda x: changed(x / "config.json", decoder_layers=2),
            r"no weights model\.decoder\.layers\.1",
        ),
        (lambda x: changed(x / "config.json", encoder_layers=1), r"no place for.*layers\.1"),
        (lambda x: changed(x / "config.json", d_model=32), "but the settings say"),
        (
            lambda x: changed(x / "config.json", activation_function="mish"),
            "activation_function is mish",
        ),
        (lambda x: changed(x / "config.json", decoder_attention_heads=4), "differ"),
        (
            lambda x: with_tensor(x, "model.encoder.embed_positions.weight", np.ones((9, 16), "f")),
            "embed_positions",
        ),
        (lambda x: with_tensor(x, "final_logits_bias", np.full(3, np.nan, "f")), "not all finite"),
    ],
)
def test_a_checkpoint_that_would_be_misread_is_refused(saved, tmp_path, damage, message):
    damage(shutil.copytree(saved / "opus-mt", tmp_path / "model"))
    with pytest.raises(jaxmt.JaxmtError, match=message):
        jaxmt.import_model(tmp_path / "model", tmp_path / "run")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_model_that_needs_a_prefix_says_so(saved, tmp_path):
    assert ">>fr<<" in cli("import", saved / "opus-mt", "--out", tmp_path / "run").stderr
    assert (
        "Did you mean '>>fr<<'"
        in cli(
            "import", saved / "opus-mt", "--out", tmp_path / "x", "--prefix", ">>fra<<", status=1
        ).stderr
    )
    config = tmp_path / "run/config.yaml"
    config.write_text(config.read_text().replace("prefix: ''", "prefix: other"))
    assert "import again" in cli("translate", tmp_path / "run", text="A cat.", status=1).stderr


def test_a_prefix_is_not_doubled_and_a_script_that_the_model_lacks_is_refused(
    saved, files, tmp_path
):
    run = jaxmt.import_model(saved / "t5-1.0", tmp_path / "run", PREFIX)
    plain, prefixed = run.tokenizer.encode(["A cat.", PREFIX + "A cat."], "source")
    assert plain == prefixed
    arabic = write_lines(
        tmp_path / "ar",
        [f"قطة ترى {'كتابا ' * (1 + i % 10)}{'ب' * (1 + i // 10)}" for i in range(1000)],
    )
    data = {"train": {"source": str(files / "train.en"), "target": str(arabic)}}
    with pytest.raises(jaxmt.JaxmtError, match=r"data\.valid: The model's vocabulary lacks 'ق'"):
        jaxmt.plan(run.folder / "config.yaml", {"data": data})
    with pytest.raises(jaxmt.JaxmtError, match=r"Set tokenizer\.prefix to that"):
        jaxmt.plan({"data": data, "tokenizer": {"kind": "imported", "pinned": str(run.folder)}})
